package feed

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/readthrough/readthrough/internal/life"
	"github.com/readthrough/readthrough/internal/store"
)

const (
	renewEvery = Lease / 4
	driftRoom  = Lease / 100 // for a writer's clock that runs faster than ours
	sweepEvery = 5 * Lease
	longestTry = Lease / 2
)

// A Copy is in-process state that the feed keeps fresh. One goroutine calls its methods.
type Copy interface {
	// Reset drops everything, and everything that is being read from Redis.
	Reset()
	Apply(Change)
}

// A Follower applies the feed to its copies.
type Follower struct {
	feed    *Feed
	group   *life.Group
	log     *slog.Logger
	copies  []Copy
	renewed func(store.GuardState)

	origin   time.Time    // for monotonic readings that fit in an atomic
	leaseEnd atomic.Int64 // since origin
	acked    atomic.Uint64
	fault    atomic.Pointer[error]
}

// Follow starts a follower, which leaves the feed when the group stops.
// It calls renewed after each renewal, once all changes up to that point are applied.
func (f *Feed) Follow(group *life.Group, log *slog.Logger, copies []Copy, renewed func(store.GuardState)) *Follower {
	fl := &Follower{feed: f, group: group, log: log, copies: copies, renewed: renewed, origin: time.Now()}
	group.Go(fl.run)
	return fl
}

// Current reports whether the copies may be used. Ask first and read the copy afterwards.
func (f *Follower) Current() bool {
	return f != nil && time.Since(f.origin) < time.Duration(f.leaseEnd.Load())
}

// Acked returns the last sequence number that the follower has acknowledged. A Redis that is behind it has lost writes.
func (f *Follower) Acked() uint64 { return f.acked.Load() }

// Fault returns why the follower last lost the feed, until it has it again.
func (f *Follower) Fault() error {
	if err := f.fault.Load(); err != nil {
		return *err
	}
	return nil
}

// A session is one subscription. Anything doubtful ends it, and the next starts with empty copies.
type session struct {
	*Follower
	id, epoch string
	messages  chan string
	applied   uint64
	renewals  int
	counted   bool // some renewal has
	others    store.FeedState
	swept     time.Time
}

var (
	errBehind = errors.New("changes were published that did not arrive")
	// errRewound counts as a lost link: Redis has lost writes, and its guard may lack the keys among them.
	errRewound = errors.New("the feed's sequence has gone back")
)

func (f *Follower) run() {
	ctx := f.group.Context()
	var last *session // the last one that may have registered
	lostLink := false
	for failures := 0; ctx.Err() == nil; failures++ {
		s := &session{Follower: f, id: strconv.FormatUint(rand.Uint64(), 36), messages: make(chan string, 64)}
		err := s.follow(ctx, last, lostLink)
		f.leaseEnd.Store(0)
		f.reset()
		if s.renewals > 0 {
			last = s
			last.leave()
			lostLink = !errors.Is(err, store.ErrEpochEnded) && !errors.Is(err, errBehind)
		}
		if s.counted {
			failures = 0
		}
		if ctx.Err() == nil {
			f.fault.Store(&err)
			f.log.Warn("the change feed is lost: the guard and the local tier are out of use", "error", err)
			_ = life.Sleep(ctx, life.Backoff(failures, longestTry)) // the loop checks ctx
		}
	}
}

func (f *Follower) reset() {
	for _, c := range f.copies {
		c.Reset()
	}
}

// leave spares writers the wait for a session that has ended.
func (s *session) leave() {
	ctx, cancel := context.WithTimeout(context.Background(), Lease)
	defer cancel()
	_, _ = s.feed.store.Forget(map[string]store.Record{s.id: ""}).Wait(ctx) // else a writer removes it
}

func (s *session) join(ctx context.Context, lostLink bool) (store.FeedState, error) {
	return s.feed.ask(func() (store.FeedState, error) { return s.feed.store.Join(ctx, lostLink) })
}

func (s *session) follow(ctx context.Context, last *session, lostLink bool) error {
	state, err := s.join(ctx, lostLink)
	if err != nil {
		return err
	}
	s.epoch, s.others, s.swept = state.Epoch, state, time.Now()
	if last != nil && state.Followers[last.id] != "" {
		last.leave()
	}

	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	s.group.Go(func() { end(s.feed.store.Subscribe(ctx, s.epoch, s.messages)) })
	select {
	case <-s.messages:
	case <-time.After(sweepEvery):
		return errors.New("the subscription was not confirmed")
	case <-ctx.Done():
		return context.Cause(ctx)
	}

	for {
		if err = s.renew(ctx); err == nil {
			err = s.sweep(ctx)
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		// One slow round trip need not cost the copies: the lease says how long they stay good.
		ended := errors.Is(err, store.ErrEpochEnded) || errors.Is(err, errBehind) || errors.Is(err, errRewound)
		if ended || (err != nil && !s.Current()) {
			return err
		} else if err != nil {
			_ = life.Sleep(ctx, renewEvery/4) // the loop checks ctx
		}
	}
}

// renew acknowledges what is applied, extends the lease, and returns when there is reason to do so again.
func (s *session) renew(ctx context.Context) error {
	sent, acked := time.Since(s.origin), s.applied
	s.renewals++
	s.acked.Store(acked)
	seq, guard, err := s.feed.store.Ack(ctx, s.epoch, s.id, store.NewRecord(acked, s.renewals))
	switch {
	case err != nil:
		return err
	case !s.counted:
		// Writers wait for us from here on. Whatever was read from Redis before may have been changed unannounced.
		s.reset()
		s.applied = seq
	case seq < s.applied:
		return errRewound
	}

	for late := time.After(Lease); s.applied < seq; {
		if got, err := s.receive(ctx, late); err != nil {
			return err
		} else if !got {
			return errBehind
		}
	}
	s.renewed(guard)
	s.leaseEnd.Store(int64(sent + Lease - driftRoom))
	s.counted = true
	s.fault.Store(nil)

	if s.applied == acked {
		_, err = s.receive(ctx, time.After(renewEvery))
	}
	return err
}

// receive applies the next message, if one arrives before the timeout.
func (s *session) receive(ctx context.Context, timeout <-chan time.Time) (got bool, err error) {
	select {
	case message := <-s.messages:
		seq, change, ok := decode(message)
		if !ok || seq > s.applied+1 {
			return false, errBehind
		}
		if seq > s.applied {
			for _, c := range s.copies {
				c.Apply(change)
			}
			s.applied = seq
		}
		return true, nil
	case <-timeout:
		return false, nil
	case <-ctx.Done():
		return false, ctx.Err()
	}
}

// sweep now and then checks that the server is the same, and removes followers that died without leaving.
func (s *session) sweep(ctx context.Context) error {
	if time.Since(s.swept) < sweepEvery {
		return nil
	}
	s.feed.store.Forget(s.others.Followers)
	state, err := s.join(ctx, false)
	s.others, s.swept = state, time.Now()
	return err
}
