package readthrough_test

import (
	"context"
	"errors"
	"runtime"
	"testing"
	"time"

	"github.com/readthrough/readthrough"
)

func (in *instance[T]) write(body func(context.Context), keys ...string) error {
	return in.Write(in.t.Context(), func(ctx context.Context) error { body(ctx); return nil }, keys...)
}

func TestNothingIsStoredDuringAWrite(t *testing.T) {
	onBoth(t, func(w *world) {
		w.db.set("k", "old")
		a, b := w.start(), w.start(withLocal)
		b.local("k", "old")
		must(w.T, a.write(func(ctx context.Context) {
			b.want("k", "old")
			b.invalidate("k") // it doesn't lift the hold
			must(w.T, b.write(func(context.Context) {}, "k"))
			b.want("k", "old")
			w.db.set("k", "new")
			b.want("k", "new")
			a.begin(ctx, "k").want("new")
			equal(w.T, "bypassed reads", a.Stats().Bypassed, 1)
		}, "k"))
		equal(w.T, "held", w.stored("k"), false)
		b.local("k", "new")
	})
}

func TestHoldIsRenewedAndOutlivesADeadWriterOnlyBriefly(t *testing.T) {
	onBoth(t, func(w *world) {
		w.db.set("k", "old")
		a, b := w.start(), w.start()
		err := a.write(func(context.Context) {
			<-time.After(2500 * time.Millisecond) // longer than one hold
			b.want("k", "old")
			w.db.set("k", "new")
			a.cut()
		}, "k")
		wantError(w.T, err, readthrough.ErrInvalidationPending)
		eventually(w.T, "hits resume", func() bool { b.want("k", "new"); return b.Stats().RedisHits > 0 })
	})
}

func TestInvalidationsUnderAWriteJoinIt(t *testing.T) {
	onEachInvalidation(t, func(w *world, invalidate invalidation) {
		client, _ := w.client()
		other, err := readthrough.New(client, "other", w.db.fetch, quiet, readthrough.WithRedisTimeout(patience))
		must(w.T, err)
		defer other.Close()
		a, b := w.start(withTags), w.start(withTags, withLocal)

		var kept context.Context
		must(w.T, other.Write(w.Context(), func(ctx context.Context) error {
			kept = ctx
			must(w.T, invalidate(ctx, a))
			b.want("a/1", "old") // before the commit
			b.want("a/1", "old")
			w.db.set("a/1", "new")
			return nil
		}))
		b.local("a/1", "new")

		w.db.set("a/1", "newer")
		must(w.T, invalidate(kept, a))
		b.want("a/1", "newer")
	})
}

func TestJoinedInvalidationSurvivesADeadWriter(t *testing.T) {
	for _, name := range []string{"key", "tag"} {
		t.Run(name, func(t *testing.T) {
			onBoth(t, func(w *world) {
				w.db.set("a/1", "old")
				a, b := w.start(withTags), w.start(withTags, withLocal)
				wantError(w.T, a.write(func(ctx context.Context) {
					must(w.T, invalidations[name](ctx, a))
					b.want("a/1", "old")
					w.db.set("a/1", "new")
					a.cut()
				}), readthrough.ErrInvalidationPending)
				b.want("a/1", "new")
			})
		})
	}
}

func TestWriteInvalidatesHoweverItsCallbackEnds(t *testing.T) {
	onBoth(t, func(w *world) {
		a := w.start()
		for want, end := range map[any]func() error{
			errDatabase: func() error { return errDatabase },
			"boom":      func() error { panic("boom") },
			nil:         func() error { runtime.Goexit(); return nil },
		} {
			ended := make(chan any, 1)
			go func() {
				var got any
				defer func() {
					if p := recover(); p != nil {
						got = p
					}
					ended <- got
				}()
				got = a.Write(w.Context(), func(context.Context) error { return end() }, "k")
			}()
			equal(w.T, "the result", receive(w.T, ended), want)
			equal(w.T, "held", w.stored("k"), false)
		}
	})
}

func TestPendingFromWriteMeansThatTheWriteSucceeded(t *testing.T) {
	onBoth(t, func(w *world) {
		a := w.start()
		a.cut()
		ran := false
		wantError(w.T, a.Write(w.Context(), func(ctx context.Context) error {
			ran = true
			return a.Invalidate(ctx, "other") // a failure here would roll the transaction back
		}, "k"), readthrough.ErrInvalidationPending)
		equal(w.T, "ran, pending", [2]any{ran, a.Stats().PendingInvalidations}, [2]any{true, 2})
		equal(w.T, "a failed write", a.Write(w.Context(), func(context.Context) error { return errDatabase }, "k"), errDatabase)

		ended, cancel := context.WithCancel(w.Context())
		cancel()
		err := a.Write(ended, func(context.Context) error { panic("it ran") }, "k")
		equal(w.T, "pending", errors.Is(err, readthrough.ErrInvalidationPending), false)
		wantError(w.T, err, context.Canceled)
	})
}
