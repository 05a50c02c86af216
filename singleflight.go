package readthrough

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/readthrough/readthrough/internal/entry"
)

// A flight is work on one key that callers share. A caller may share only work that starts after it arrived, or
// that Redis has vouched for since. Otherwise this could happen:
//
//  1. A fetch reads the old row.
//  2. A writer commits, invalidates and returns.
//  3. A reader arrives, joins the fetch that is still running, and gets the old row.
//
// So a flight is named by the token of a lease, which the reader must itself have seen in Redis: step 2 removes it.
// Where there is no lease, a flight takes callers only until its fetch starts.
type flight[T any] struct {
	flightID
	done   chan struct{}
	result result[T]

	wanted context.Context // ends when the last caller leaves
	unwant context.CancelFunc

	// Guarded by the table's mutex.
	callers int
	owned   bool
}

type flightID struct{ key, token string }

// nextFetch stands in for the token where there is no lease.
const nextFetch = ""

type resultKind uint8

const (
	answered        resultKind = iota // entry is the fetch's answer, unless only original can be
	failed                            // with err
	failedWithStale                   // with err, and entry is the expired value
	leaseEnded                        // entry is what Redis holds now
	leaseDead                         // entry is a lease that nobody renews
	unanswered                        // Redis stopped answering
	dropped                           // nobody waited for it, until just now
)

type result[T any] struct {
	kind     resultKind
	entry    entry.Entry
	stored   bool
	original *original[T]
	err      error
}

// An original is the value as the fetch returned it.
type original[T any] struct {
	value T
	taken atomic.Bool
}

// flights is the table of flights that callers can join.
type flights[T any] struct {
	mu       sync.Mutex
	open     map[flightID]*flight[T]
	unleased map[string]*running // by key
}

// running counts the fetches of a key that have no lease.
type running struct {
	fetches int
	idle    chan struct{}
}

// join returns the flight with this name. The first caller must see to it that the flight lands.
func (t *flights[T]) join(key, token string) (f *flight[T], first bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.joinLocked(flightID{key, token})
}

// own is join for the caller that got the lease. It takes the flight over from one who saw the lease sooner.
func (t *flights[T]) own(key, token string) *flight[T] {
	t.mu.Lock()
	defer t.mu.Unlock()
	f, _ := t.joinLocked(flightID{key, token})
	f.owned = true
	return f
}

func (t *flights[T]) joinLocked(id flightID) (f *flight[T], first bool) {
	if t.open == nil {
		t.open, t.unleased = map[flightID]*flight[T]{}, map[string]*running{}
	}
	if f = t.open[id]; f == nil {
		f, first = &flight[T]{flightID: id, done: make(chan struct{})}, true
		t.open[id] = f
	}
	if f.callers++; f.callers == 1 {
		f.wanted, f.unwant = context.WithCancel(context.Background())
	}
	return f, first
}

// leave is for a caller that stops waiting.
func (t *flights[T]) leave(f *flight[T]) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if f.callers--; f.callers == 0 {
		f.unwant()
	}
}

// land ends a flight, for the goroutine that ran its fetch.
func (t *flights[T]) land(f *flight[T], res result[T]) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.landLocked(f, res)
}

func (t *flights[T]) landLocked(f *flight[T], res result[T]) {
	t.shut(f)
	f.result = res
	close(f.done)
}

func (t *flights[T]) shut(f *flight[T]) {
	if t.open[f.flightID] == f {
		delete(t.open, f.flightID)
	}
}

// report is land for a watcher, whose result is nil while the lease lasts. It returns whether to go on watching.
func (t *flights[T]) report(f *flight[T], res *result[T]) (watch bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case f.owned:
	case res != nil:
		t.landLocked(f, *res)
	case f.callers == 0:
		t.shut(f)
	default:
		return true
	}
	return false
}

// whileWanted returns a context that also ends once all callers have left the loads' flights.
func (t *flights[T]) whileWanted(ctx context.Context, loads []load[T]) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	var left atomic.Int64
	left.Store(int64(len(loads)))
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, ld := range loads {
		context.AfterFunc(ld.wanted, func() {
			if left.Add(-1) == 0 {
				cancel()
			}
		})
	}
	return ctx, cancel
}

// gatherFor is how long the next fetch of a key waits for one that is running without a lease. It doubles with each
// that runs, so a slow key takes few slots, and a stuck fetch doesn't hold up the key for good.
const gatherFor = 100 * time.Millisecond

// gather waits, while more callers join, for the fetches that the loads would otherwise run beside.
func (t *flights[T]) gather(ctx context.Context, loads []load[T]) {
	start := time.Now()
	for _, ld := range loads {
		if ld.token != nextFetch {
			continue
		}
		t.mu.Lock()
		var earlier running
		if r := t.unleased[ld.key]; r != nil {
			earlier = *r
		}
		t.mu.Unlock()
		if earlier.fetches > 0 {
			select {
			case <-earlier.idle:
			case <-time.After(gatherFor<<min(earlier.fetches-1, 10) - time.Since(start)):
			case <-ctx.Done():
			}
		}
	}
}

// start shuts the flights that have no lease, since their fetch is about to read. Call end when it has returned.
func (t *flights[T]) start(loads []load[T]) (end func()) {
	each := func(do func(load[T], *running)) {
		for _, ld := range loads {
			if ld.token == nextFetch {
				t.mu.Lock()
				if t.unleased[ld.key] == nil {
					t.unleased[ld.key] = &running{idle: make(chan struct{})}
				}
				do(ld, t.unleased[ld.key])
				t.mu.Unlock()
			}
		}
	}
	each(func(ld load[T], r *running) {
		t.shut(ld.flight)
		r.fetches++
	})
	return func() {
		each(func(ld load[T], r *running) {
			if r.fetches--; r.fetches == 0 {
				close(r.idle)
				delete(t.unleased, ld.key)
			}
		})
	}
}
