package readthrough

import "context"

// An Observer watches Loaders, for metrics, traces and alarms. Packages otelcache and monitor provide two.
type Observer interface {
	// Attach is called once by each Loader that is made with the Observer. stats is that Loader's Stats method.
	Attach(name string, stats func() Stats) Hooks
}

// Hooks are called by a Loader as it works. Any may be nil. They must be quick, and safe for concurrent use.
type Hooks struct {
	// Read is called for each key of a Get or a GetMany, with how its read ended.
	Read func(ctx context.Context, key string, outcome Outcome)

	// Begin is called at the start of an operation on some number of keys, which is zero if it isn't known.
	// The operation runs under the context that it returns, and calls end with its error.
	Begin func(ctx context.Context, op Op, keys int) (_ context.Context, end func(error))

	// Detach is called when the Loader is closed.
	Detach func()
}

// An Op is a kind of operation.
type Op string

// The operations. Refresh is an invalidation and a warm-up. OpFetch is one call of the fetch or the batch fetch.
const (
	OpGet        Op = "get"
	OpGetMany    Op = "get_many"
	OpWarm       Op = "warm"
	OpFetch      Op = "fetch"
	OpInvalidate Op = "invalidate"
	OpWrite      Op = "write"
)

// An Outcome is how the read of one key ended.
type Outcome uint8

// The outcomes. Each read has exactly one.
const (
	LocalHit Outcome = iota // a value from the local tier
	RedisHit                // a value from Redis
	NullHit                 // a not-found from either tier
	Rejected                // a not-found from the guard
	Blocked                 // ErrBlocked
	Loaded                  // a miss, and the fetch found the row
	Absent                  // a miss, and the fetch found no row
	Stale                   // a miss, the fetch failed, and an expired value was served
	Failed                  // any other error
	Bypassed                // a direct fetch under Bypass

	outcomes
)

// String returns the outcome's name in snake case, as for a metric's label.
func (o Outcome) String() string {
	if o >= outcomes {
		return "unknown"
	}
	return [outcomes]string{
		"local_hit", "redis_hit", "null_hit", "rejected", "blocked", "loaded", "absent", "stale", "failed", "bypassed",
	}[o]
}
