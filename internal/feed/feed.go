// Package feed keeps in-process copies fresh, with read leases over Pub/Sub.
//
// A follower uses its copies only while it has a lease, and a renewal counts only once it has applied everything
// published before it. A writer waits until every follower has acknowledged its change, or for one lease. So when
// the writer returns, each follower has applied the change or has stopped using its copies.
// No step compares two machines' clocks.
package feed

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/readthrough/readthrough/internal/entry"
	"github.com/readthrough/readthrough/internal/life"
	"github.com/readthrough/readthrough/internal/store"
)

// Lease is the same in every release: writers and followers of different releases rely on it.
const Lease = time.Second

// A Feed is one Loader's end of a name's change feed.
type Feed struct {
	store *store.Store
	add   func(header string, keys []string) store.GuardEdit

	mu    sync.Mutex
	known position
	quiet time.Time // followers that Redis has forgotten may hold a lease until then
}

type position struct {
	epoch string
	seq   uint64
}

// New returns a Feed. The function add says how to add keys to the guard with a given header.
func New(s *store.Store, add func(header string, keys []string) store.GuardEdit) *Feed {
	return &Feed{store: s, add: add}
}

// A Receipt names the followers that must acknowledge a change. It also stands for all earlier changes.
type Receipt struct {
	state store.FeedState
	at    time.Time
}

// Publish applies a change to the guard in Redis and sends it to the followers.
// A writer, if given, holds the change's keys for heldFor, or lets them go if that is zero.
func (f *Feed) Publish(ctx context.Context, c Change, writer entry.Holder, heldFor time.Duration) (Receipt, error) {
	p := store.Publication{Message: c.encode()}
	switch {
	case c.Kind == Rows:
		p.Edit = func(header string) store.GuardEdit { return f.add(header, c.Items) }
		p.Keys, p.Writer, p.HeldFor = c.Items, writer, heldFor
	case c.Kind == Guard && len(c.Items) == 0:
		p.Edit = func(string) store.GuardEdit { return store.DropGuard }
	}
	state, err := f.ask(func() (store.FeedState, error) { return f.store.Publish(ctx, p) })
	return Receipt{state, time.Now()}, err
}

// ask does a round trip that returns the feed's state. If the epoch has ended or the sequence has gone back,
// Redis has lost writes, and with them perhaps the registration of a live follower.
func (f *Feed) ask(roundTrip func() (store.FeedState, error)) (store.FeedState, error) {
	f.mu.Lock()
	before := f.known
	f.mu.Unlock()
	state, err := roundTrip()
	if err != nil {
		return state, err
	}

	f.mu.Lock()
	defer f.mu.Unlock()
	lost := state.Epoch != f.known.epoch || (state.Epoch == before.epoch && state.Seq < before.seq)
	if lost && f.known.epoch != "" {
		f.quiet = time.Now().Add(Lease)
	}
	if lost || state.Seq > f.known.seq {
		f.known = position{state.Epoch, state.Seq}
	}
	return state, nil
}

// Await returns nil once no follower can use a copy from before the change. Otherwise ctx has ended.
func (f *Feed) Await(ctx context.Context, r Receipt) error {
	lagging := r.state.Followers
	for polls := 0; len(lagging) > 0; polls++ {
		left := Lease - time.Since(r.at)
		if left <= 0 {
			// Those that haven't renewed all this time have no lease. Spare the next writer the wait.
			f.store.Forget(lagging)
			break
		}
		// Healthy followers answer within a few round trips, which is sooner than a timer would fire.
		if polls >= eagerPolls {
			if err := life.Sleep(ctx, min(life.Pause(r.at, Lease), left)); err != nil {
				return err
			}
		}
		poll, cancel := context.WithDeadline(ctx, r.at.Add(Lease))
		now, err := f.ask(func() (store.FeedState, error) { return f.store.Followers(poll) })
		cancel()
		if err == nil && now.Epoch == r.state.Epoch {
			maps.DeleteFunc(lagging, func(id string, _ store.Record) bool {
				record, registered := now.Followers[id]
				return !registered || record.Applied() >= r.state.Seq
			})
		}
	}

	f.mu.Lock()
	left := time.Until(f.quiet)
	f.mu.Unlock()
	if left > 0 {
		return life.Sleep(ctx, left)
	}
	return nil
}

const eagerPolls = 8
