// Package slots bounds the fetches that run at once, and those that wait.
package slots

import (
	"context"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"
)

// MaxWaiting is the length of the queue.
const MaxWaiting = 16384

// A Pool hands out a fixed number of slots, first come first served.
type Pool struct {
	free    *semaphore.Weighted
	waiting atomic.Int64
}

// NewPool returns a Pool of n slots.
func NewPool(n int) *Pool { return &Pool{free: semaphore.NewWeighted(int64(n))} }

// TryAcquire returns a slot, or nil if none is free.
func (p *Pool) TryAcquire() *Slot {
	if !p.free.TryAcquire(1) {
		return nil
	}
	return &Slot{pool: p, held: true}
}

// Acquire waits for a slot. It returns nil if the queue is full or ctx ends.
func (p *Pool) Acquire(ctx context.Context) *Slot {
	defer p.waiting.Add(-1)
	if p.waiting.Add(1) > MaxWaiting || p.free.Acquire(ctx, 1) != nil {
		return nil
	}
	return &Slot{pool: p, held: true}
}

// A Slot is the right to run one fetch. Its methods may be called concurrently.
type Slot struct {
	pool *Pool

	mu             sync.Mutex
	held, released bool
	loans          int
}

// Release gives the slot up for good.
func (s *Slot) Release() { s.update(func() { s.released = true }) }

// Lend gives the slot up until the matching Reclaim.
func (s *Slot) Lend() { s.update(func() { s.loans++ }) }

// Reclaim ends a loan, and after the last one waits for a slot again, unless ctx ends.
func (s *Slot) Reclaim(ctx context.Context) {
	if !s.update(func() { s.loans-- }) || s.pool.free.Acquire(ctx, 1) != nil {
		return
	}
	s.update(func() {
		if s.held { // another Reclaim was sooner
			s.pool.free.Release(1)
		}
		s.held = true
	})
}

// update makes a change, frees the slot if it is no longer needed, and reports whether it is needed.
func (s *Slot) update(change func()) (needed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	if needed = s.loans == 0 && !s.released; s.held && !needed {
		s.held = false
		s.pool.free.Release(1)
	}
	return needed
}
