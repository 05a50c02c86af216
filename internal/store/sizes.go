package store

import (
	"hash/maphash"
	"sync/atomic"

	"github.com/readthrough/readthrough/internal/batch"
)

const largeSize = 64 << 10

// sizes guesses how large an entry is before it is read, so that no batch grows into a timeout.
// A wrong guess costs only time.
type sizes struct {
	usual    atomic.Int64 // the recent mean of entries that weren't known to be large
	anyLarge atomic.Bool
	seed     maphash.Seed
	large    [4096]atomic.Uint32 // by a key's hash: 16 more bits of the hash, and the size in KiB
}

func (z *sizes) init() {
	z.seed = maphash.MakeSeed()
	z.usual.Store(batch.MaxBytes / 128)
}

func (z *sizes) slot(key string) (slot *atomic.Uint32, check uint32) {
	h := maphash.String(z.seed, key)
	return &z.large[h%uint64(len(z.large))], uint32(h>>48) << 16
}

func (z *sizes) expect(key string) (bytes int, large bool) {
	if z.anyLarge.Load() {
		slot, check := z.slot(key)
		if known := slot.Load(); known != 0 && known&^0xFFFF == check {
			return int(known&0xFFFF) << 10, true
		}
	}
	return len(key) + int(z.usual.Load()), false
}

// note records the size of one entry, and reports whether it was known to be large.
func (z *sizes) note(key string, bytes int) (known bool) {
	if _, known = z.expect(key); known || bytes >= largeSize {
		z.anyLarge.Store(true)
		if slot, check := z.slot(key); bytes >= largeSize {
			slot.Store(check | uint32(min(bytes>>10, 0xFFFF)))
		} else {
			slot.Store(0)
		}
	}
	return known
}

// learn takes in the replies of one round trip. The usual size rises at once and falls gradually.
func (z *sizes) learn(keys []string, replies []any) {
	var total, n int64
	for i, reply := range replies {
		if content, _ := reply.(string); content != "" && !z.note(keys[i], len(content)) {
			total += int64(len(content))
			n++
		}
	}
	if n > 0 {
		z.usual.Store(max(total/n, (z.usual.Load()+total/n)/2))
	}
}
