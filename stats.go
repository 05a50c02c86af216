package readthrough

import (
	"context"
	"iter"
	"sync/atomic"
	"time"

	"github.com/puzpuzpuz/xsync/v4"
)

// Stats describes one Loader on this instance. Counts are since New.
type Stats struct {
	// Each key of a Get or a GetMany adds to one of these, by its [Outcome].
	LocalHits, RedisHits, NullHits, Rejected, Blocked, Loaded, Absent, Stale, Failed, Bypassed uint64

	SharedLoads uint64        // waits for a load that another caller had started
	Fetches     uint64        // calls of the fetch or the batch fetch that have returned
	FetchErrors uint64        // those that failed; a not-found is no failure
	FetchTime   time.Duration // their total time
	Overloads   uint64        // loads that ended in ErrOverloaded

	RedisFaults          uint64 // round trips that failed or timed out
	RedisDown            bool   // a breaker is open: some master isn't asked for reads or for leases
	PendingInvalidations int    // keys, tags and prefixes that are being retried

	Ready        bool // the guard and the local tier are in use, or there is neither
	Following    bool // the change feed is current, which both need
	LocalEntries int

	Guard      GuardState
	GuardKeys  uint64  // about how many keys a Bloom filter or a bitmap holds
	GuardFill  float64 // GuardKeys as a share of a Bloom filter's capacity
	GuardBytes int     // the memory of the guard's mirror
}

// A GuardState says whether a guard is rejecting keys.
type GuardState string

// The states of a guard.
const (
	GuardOff     GuardState = "off"     // the Loader has none
	GuardWaiting GuardState = "waiting" // it lets every key through until it is built, mirrored and current
	GuardReady   GuardState = "ready"
)

// Hits returns the number of reads that a tier answered, with a value or a not-found.
func (s Stats) Hits() uint64 { return s.LocalHits + s.RedisHits + s.NullHits }

// Misses returns the number of reads that needed a load, or failed.
func (s Stats) Misses() uint64 { return s.Loaded + s.Absent + s.Stale + s.Failed }

// Reads yields the number of reads with each outcome.
func (s Stats) Reads() iter.Seq2[Outcome, uint64] {
	return func(yield func(Outcome, uint64) bool) {
		for o, n := range s.byOutcome() {
			if !yield(Outcome(o), *n) {
				return
			}
		}
	}
}

func (s *Stats) byOutcome() [outcomes]*uint64 {
	return [...]*uint64{
		LocalHit: &s.LocalHits, RedisHit: &s.RedisHits, NullHit: &s.NullHits, Rejected: &s.Rejected, Blocked: &s.Blocked,
		Loaded: &s.Loaded, Absent: &s.Absent, Stale: &s.Stale, Failed: &s.Failed, Bypassed: &s.Bypassed,
	}
}

// Stats returns the Loader's counts and state. It is cheap, and sends nothing to Redis.
func (l *Loader[T]) Stats() Stats {
	m := l.meter
	s := Stats{
		SharedLoads: m.sharedLoads.Load(), Overloads: m.overloads.Load(),
		Fetches: m.fetches.Load(), FetchErrors: m.fetchErrors.Load(), FetchTime: time.Duration(m.fetchTime.Load()),
		RedisFaults: l.store.Faults(), RedisDown: l.store.Down(), PendingInvalidations: l.invalidator.pending.Len(),
		Ready: l.ready(), Following: l.follower.Current(), Guard: GuardOff,
	}
	for o, n := range s.byOutcome() {
		*n = uint64(m.reads[o].Value())
	}
	if l.local != nil {
		s.LocalEntries = l.local.Len()
	}
	if l.guard != nil {
		g := l.guard.Status()
		if s.Guard, s.GuardKeys, s.GuardBytes = GuardWaiting, g.Keys, g.Bytes; g.Ready && s.Following {
			s.Guard = GuardReady
		}
		if g.Capacity > 0 {
			s.GuardFill = float64(g.Keys) / float64(g.Capacity)
		}
	}
	return s
}

// A meter counts what a Loader does, and tells its observers.
type meter struct {
	reads [outcomes]*xsync.Counter // striped, since every hit adds to one
	hooks []Hooks

	sharedLoads, overloads, fetches, fetchErrors atomic.Uint64
	fetchTime                                    atomic.Int64
}

func newMeter() *meter {
	m := new(meter)
	for o := range m.reads {
		m.reads[o] = xsync.NewCounter()
	}
	return m
}

func (m *meter) attach(name string, observers []Observer, stats func() Stats) {
	for _, o := range observers {
		m.hooks = append(m.hooks, o.Attach(name, stats))
	}
}

func (m *meter) detach() {
	for _, h := range m.hooks {
		if h.Detach != nil {
			h.Detach()
		}
	}
}

func (m *meter) read(ctx context.Context, key string, o Outcome) {
	m.reads[o].Inc()
	for _, h := range m.hooks {
		if h.Read != nil {
			h.Read(ctx, key, o)
		}
	}
}

func (m *meter) fetched(took time.Duration, err error) {
	m.fetches.Add(1)
	m.fetchTime.Add(int64(took))
	if err != nil {
		m.fetchErrors.Add(1)
	}
}

// A span is the ends of an operation that the observers have begun.
type span []func(error)

func (m *meter) begin(ctx context.Context, op Op, keys int) (_ context.Context, s span) {
	for _, h := range m.hooks {
		if h.Begin != nil {
			var end func(error)
			ctx, end = h.Begin(ctx, op, keys)
			s = append(s, end)
		}
	}
	return ctx, s
}

func (s span) end(err *error) {
	for i := len(s) - 1; i >= 0; i-- {
		s[i](*err)
	}
}
