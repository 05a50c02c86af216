// Package batch gathers concurrent requests into round trips.
//
// Requests gather while earlier round trips are out, with no timer. A request joins a batch only before the batch
// is sent, so its reply is never older than the request. Callers don't do the round trips themselves, and so can
// leave at any time.
package batch

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/readthrough/readthrough/internal/life"
)

// A batch is full at either limit.
const (
	MaxRequests = 512
	MaxBytes    = 1 << 20
)

const (
	// Few senders make large batches, which cost least. Each further step of latency is worth one more.
	minSenders, maxSenders = 2, 8
	latencyPerSender       = 200 * time.Microsecond
	// maxStuck bounds the senders that timed out and haven't returned. Each occupies a connection.
	maxStuck = 16
)

// The errors of a request that got no reply.
var (
	ErrTimeout = errors.New("no reply from Redis in time")
	ErrStopped = errors.New("closed")
)

// Config describes a Queue.
type Config[Q any] struct {
	Group   *life.Group
	Timeout time.Duration
	// Send does one round trip. It returns a reply for each request, which may be an error, or none at all.
	// Its own error stands for missing replies, and is what Report gets.
	Send func(context.Context, []Q) ([]any, error)
	// Report hears how each round trip ended, with one of its requests, before the callers do.
	Report func(Q, error)
}

// A Queue sends requests of type Q in batches.
type Queue[Q any] struct {
	Config[Q]
	wake chan struct{}

	mu                sync.Mutex
	waiting           []*batch[Q] // oldest first; only the last takes requests
	busy, idle, stuck int         // senders
	latency           time.Duration
	lastSize          int
}

type batch[Q any] struct {
	outcome
	requests []Q
	bytes    int
}

type outcome struct {
	queue   interface{ dispatch() }
	flushed atomic.Bool
	ended   atomic.Bool
	done    chan struct{}
	replies []any
	err     error
}

func (o *outcome) finish(replies []any, err error) {
	if !o.ended.Swap(true) {
		o.replies, o.err = replies, err
		close(o.done)
	}
}

// NewQueue returns a Queue, which starts its senders as it needs them.
func NewQueue[Q any](c Config[Q]) *Queue[Q] {
	return &Queue[Q]{Config: c, wake: make(chan struct{}, maxSenders)}
}

// Add queues a request that is expected to move the given number of bytes. The ticket must be flushed.
func (q *Queue[Q]) Add(request Q, bytes int) Ticket {
	q.mu.Lock()
	defer q.mu.Unlock()
	var b *batch[Q]
	if n := len(q.waiting); n > 0 {
		b = q.waiting[n-1]
	}
	if b == nil || len(b.requests) == MaxRequests || b.bytes+bytes > MaxBytes {
		b = &batch[Q]{requests: make([]Q, 0, q.lastSize)}
		b.queue, b.done = q, make(chan struct{})
		q.waiting = append(q.waiting, b)
	}
	b.requests = append(b.requests, request)
	b.bytes += bytes
	return Ticket{&b.outcome, len(b.requests) - 1}
}

// dispatch puts one more sender to work, if there is work and room for it.
func (q *Queue[Q]) dispatch() {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case q.Group.Context().Err() != nil:
		q.failWaiting(ErrStopped)
	case len(q.waiting) == 0 || q.busy >= min(minSenders+int(q.latency/latencyPerSender), maxSenders):
	case q.idle > 0:
		q.idle--
		q.busy++
		q.wake <- struct{}{}
	case q.stuck < maxStuck:
		q.busy++
		q.Group.Go(q.sender)
	case q.busy == 0:
		q.failWaiting(ErrTimeout)
	}
}

func (q *Queue[Q]) failWaiting(err error) {
	for _, b := range q.waiting {
		b.finish(nil, err)
	}
	q.waiting = nil
}

// sender sends batch after batch, until the Group stops or a round trip times out.
func (q *Queue[Q]) sender() {
	ctx, retire := context.WithCancel(q.Group.Context())
	defer retire()

	// Send may not return for a long time, so others end its callers' wait.
	var sending atomic.Pointer[batch[Q]]
	watchdog := time.AfterFunc(time.Hour, func() {
		retire() // no further attempts
		q.abandon(sending.Load())
	})
	watchdog.Stop()
	defer context.AfterFunc(q.Group.Context(), func() {
		if b := sending.Load(); b != nil {
			b.finish(nil, ErrStopped)
		}
		q.dispatch()
	})()

	for took := time.Duration(0); ; {
		b := q.next(ctx, took)
		if sending.Store(b); b == nil {
			return
		}
		start := time.Now()
		watchdog.Reset(q.Timeout)
		replies, err := q.Send(ctx, b.requests)
		if !watchdog.Stop() {
			q.mu.Lock()
			q.stuck--
			q.mu.Unlock()
			return
		}
		took = time.Since(start)
		q.Report(b.requests[0], err)
		b.finish(replies, err)
		sending.Store(nil)
		if len(b.requests) > 1 {
			runtime.Gosched() // the callers just woken often ask again at once: let them fill the next batch
		}
	}
}

// next waits for a batch. It returns nil when the sender must end.
func (q *Queue[Q]) next(ctx context.Context, took time.Duration) *batch[Q] {
	q.mu.Lock()
	defer q.mu.Unlock()
	if took > 0 {
		// The shortest recent round trip measures the network. Longer ones measure load, which more senders worsen.
		if q.latency += q.latency / 1024; q.latency == 0 || took < q.latency {
			q.latency = took
		}
	}
	for len(q.waiting) == 0 && ctx.Err() == nil {
		q.busy--
		q.idle++
		q.mu.Unlock()
		select {
		case <-q.wake:
		case <-ctx.Done():
		}
		q.mu.Lock()
	}
	if ctx.Err() != nil {
		q.failWaiting(ErrStopped)
		return nil
	}
	b := q.waiting[0]
	q.waiting[0] = nil
	q.waiting = q.waiting[1:]
	q.lastSize = len(b.requests)
	return b
}

// abandon gives up on a round trip and its sender. Unless another sender is still at work, the batches behind it
// fail too: they have waited for the same silence.
func (q *Queue[Q]) abandon(b *batch[Q]) {
	q.Report(b.requests[0], ErrTimeout)
	b.finish(nil, ErrTimeout)
	q.mu.Lock()
	defer q.mu.Unlock()
	q.busy--
	q.stuck++
	if q.busy == 0 {
		q.failWaiting(ErrTimeout)
	}
}
