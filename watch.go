package readthrough

import (
	"time"

	"github.com/readthrough/readthrough/internal/entry"
	"github.com/readthrough/readthrough/internal/life"
	"github.com/readthrough/readthrough/internal/store"
)

// A watch is a flight that waits for a lease of another instance.
type watch[T any] struct {
	*flight[T]
	head    string // changes with each renewal
	renewed time.Time
}

// watch polls leases until each has ended or lost its callers.
func (l *Loader[T]) watch(watches []watch[T]) {
	ctx := l.group.Context()
	for start := time.Now(); len(watches) > 0; {
		_ = life.Sleep(ctx, life.Pause(start, 50*time.Millisecond)) // the replies report an ended context
		keys := make([]string, len(watches))
		for i, w := range watches {
			keys[i] = l.store.EntryKey(w.key)
		}
		replies, still := l.store.Read(nil, keys...), watches[:0]
		for _, w := range watches {
			if l.flights.report(w.flight, l.polled(&w, replies.Next(ctx))) {
				still = append(still, w)
			}
		}
		watches = still
	}
}

// polled returns the watch's result, or nil if the lease is still alive.
func (l *Loader[T]) polled(w *watch[T], reply store.Reply) *result[T] {
	switch e := entry.Parse(reply.Content, l.shape); {
	case reply.Err != nil || l.closed.Load():
		return &result[T]{kind: unanswered}
	case e.Kind != entry.Lease || e.Token() != w.token:
		return &result[T]{kind: leaseEnded, entry: e}
	case e.Head() != w.head:
		w.head, w.renewed = e.Head(), time.Now()
	case time.Since(w.renewed) > store.LeaseTTL:
		return &result[T]{kind: leaseDead, entry: e} // it has lost its TTL, or miniredis doesn't count it down
	}
	return nil
}
