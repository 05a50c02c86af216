package readthrough

import (
	"context"
	"iter"
	"time"

	"github.com/readthrough/readthrough/internal/batch"
	"github.com/readthrough/readthrough/internal/entry"
	"github.com/readthrough/readthrough/internal/local"
	"github.com/readthrough/readthrough/internal/store"
)

// A step is what a read must do next.
type step uint8

const (
	askRedis   step = iota
	claim           // ask for the lease
	fetchLease      // the lease is ours: fetch and write back
	watchLease      // the lease is someone else's: wait for the result
	fetchNext       // no lease is to be had: share the key's next fetch, and store nothing
	fetchAlone      // share nothing and store nothing
	done
)

// A read is one key's way through a call. Get, GetMany, Peek, Warm and Refresh all move reads through the same steps.
type read[T any] struct {
	key    string
	step   step
	missed bool // no tier had it
	early  bool // it is a refresh ahead of expiry, which no caller waits for

	mark    local.Mark // taken before the first round trip
	tags    []string
	stamps  entry.Stamps
	seen    entry.Entry      // in Redis, since the call began
	indexed store.IndexQuery // removes the key from the index, unless it is added again
	flight  *flight[T]

	outcome Outcome
	value   T
	err     error
}

func (r *read[T]) done() bool { return r.step == done }

func (r *read[T]) succeed(outcome Outcome, value T) {
	r.step, r.outcome, r.value = done, outcome, value
}
func (r *read[T]) fail(outcome Outcome, err error) { r.step, r.outcome, r.err = done, outcome, err }

// at yields the reads that are at the given step.
func at[T any](s step, reads []read[T]) iter.Seq[*read[T]] {
	return func(yield func(*read[T]) bool) {
		for i := range reads {
			if reads[i].step == s && !yield(&reads[i]) {
				return
			}
		}
	}
}

// askRedis reads the entries, and the stamps of their tags, in one round trip.
func (l *Loader[T]) askRedis(ctx context.Context, reads []read[T]) {
	keys := make([]string, 0, 4)
	for r := range at(askRedis, reads) {
		if l.local != nil {
			r.mark = l.local.Mark()
		}
		r.tags = l.tagsOf(r.key)
		keys = append(keys, l.store.EntryKey(r.key))
		for _, tag := range r.tags {
			keys = append(keys, l.store.TagKey(tag))
		}
	}
	replies := l.store.Read(make([]batch.Ticket, 0, 4), keys...)
	for r := range at(askRedis, reads) {
		found := replies.Next(ctx)
		stamps, err := replies.NextStamps(ctx, len(r.tags))
		if r.stamps = stamps; found.Err != nil || err != nil {
			l.withoutRedis(ctx, r)
		} else {
			l.interpret(ctx, r, found.Content)
		}
	}
}

// withoutRedis moves on a read that got no reply.
func (l *Loader[T]) withoutRedis(ctx context.Context, r *read[T]) {
	if r.step = fetchNext; ctx.Err() != nil {
		r.fail(Failed, ctx.Err())
	}
}

// interpret moves a read on by what Redis holds for its key.
func (l *Loader[T]) interpret(ctx context.Context, r *read[T], content string) {
	r.seen, r.step = entry.Parse(content, l.shape), claim
	switch e := &r.seen; {
	case e.Kind == entry.Hold:
		if e.Blocked(time.Now()) {
			r.fail(Blocked, ErrBlocked)
		}
	case e.Kind == entry.None || !r.stamps.Admit(e.Stamps):
	case e.Kind == entry.Lease:
		previous := e.Previous(l.shape)
		if !l.usable(r.stamps, &previous, 0) || !l.accept(r, &previous, true) {
			r.step = watchLease
		}
	case e.Lingers && !l.usable(r.stamps, e, 0):
	case l.accept(r, e, true) && l.refreshAhead > 0:
		l.refreshIfDue(ctx, r)
	}
}

// usable reports whether e is a value under the given stamps that is no more than grace past its deadline.
func (l *Loader[T]) usable(stamps entry.Stamps, e *entry.Entry, grace time.Duration) bool {
	return e.Kind == entry.Value && stamps.Admit(e.Stamps) && e.Left(l.now(), 1) > -grace
}

// accept ends a read with a value or a not-found, unless the value can't be decoded.
// An entry is confirmed if Redis held it at some time since the call began.
func (l *Loader[T]) accept(r *read[T], e *entry.Entry, confirmed bool) bool {
	value, null := RedisHit, NullHit
	if r.missed {
		value, null = Loaded, Absent
	}
	if e.Kind == entry.NotFound {
		r.fail(null, l.notFound)
	} else if v, err := l.values.Decode(e.Payload); err == nil {
		r.succeed(value, v)
	} else {
		l.log.Warn("a value can't be decoded, and is fetched instead", "error", err)
		return false
	}
	if confirmed && l.local != nil {
		l.keepLocal(r, e)
	}
	return true
}
