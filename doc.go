// Package readthrough caches a repository method in Redis, and is never stale after an invalidation.
//
// A [Loader] wraps a fetch function. A read passes a guard that knows which keys can't exist, an optional
// in-process tier, and Redis. On a miss, one caller in the whole fleet fetches and writes back.
//
// # Promises
//
//   - Fresh. A read that starts after [Loader.Invalidate], [Loader.Write] or [Loader.Refresh] returned nil, on any
//     instance, never returns the older value, nor a not-found for a row that now exists.
//   - One load. Any number of callers on any number of instances that miss one key cause one fetch.
//   - Absent is cheap. A missing row is fetched once per null TTL. A key that [WithBloom] or [WithBitmap] rejects
//     reaches neither Redis nor the database.
//   - Your deadline. Every call returns when its context ends. One caller's cancellation never fails another.
//   - Redis is optional. While it fails, reads come from the database at bounded concurrency, and invalidations are
//     reported and retried.
//   - Same value. A hit equals what the fetch returned, and callers never share mutable memory.
//
// docs/guarantees.md in the repository gives the limits of each.
//
// # Keys
//
// A key is up to 16 KiB of any bytes, and must hold everything that the value depends on, such as the tenant or the
// language. [NewKeyed] takes integers, UUIDs and composite keys.
//
// # Writes
//
// There is no Set. After an insert, an update or a delete, call [Loader.Invalidate], or wrap the write in
// [Loader.Write]. Inside a transaction, read with [Bypass].
package readthrough
