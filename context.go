package readthrough

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/readthrough/readthrough/internal/life"
	"github.com/readthrough/readthrough/internal/slots"
)

type bypassKey struct{}

// Bypass returns a context under which reads call the fetch directly, on the caller's goroutine, and share and store
// nothing. Use it inside a transaction, whose uncommitted rows must not reach the cache.
func Bypass(ctx context.Context) context.Context { return context.WithValue(ctx, bypassKey{}, true) }

func bypassed(ctx context.Context) bool { return ctx.Value(bypassKey{}) != nil }

// fetchDirectly takes no slot: its caller may hold a connection that the fetches in the slots are waiting for.
func (l *Loader[T]) fetchDirectly(ctx context.Context, reads []read[T], fetch fetcher[T]) {
	var keys []string
	for r := range at(fetchAlone, reads) {
		keys = append(keys, r.key)
	}
	if len(keys) == 0 {
		return
	}
	var answers []fetched[T]
	err := life.Recover(func() (err error) {
		answers, err = l.callFetch(ctx, keys, nil, fetch)
		return err
	})
	if err != nil {
		err = fmt.Errorf("readthrough: fetch: %w", err)
	}
	for r := range at(fetchAlone, reads) {
		if err != nil {
			r.fail(Failed, err)
			continue
		}
		if answers[0].found {
			r.succeed(Bypassed, answers[0].value)
		} else {
			r.fail(Bypassed, l.notFound)
		}
		answers = answers[1:]
	}
}

// detached has the lifetime of one context and the values of another.
type detached struct {
	context.Context
	values context.Context
}

func (d detached) Value(key any) any {
	if v := d.Context.Value(key); v != nil { // package context finds what cancels it this way
		return v
	}
	return d.values.Value(key)
}

// A frame is a running fetch, as seen by the calls that it makes to its own Loader.
type frame struct {
	keys  []string
	slot  *slots.Slot // nil under Bypass
	outer *frame
	ended atomic.Bool // its context may live on
}

// frameKey tells Loaders apart by their slots.
type frameKey struct{ *slots.Pool }

func (l *Loader[T]) enclosingFetch(ctx context.Context) *frame {
	f, _ := ctx.Value(frameKey{l.slots}).(*frame)
	return f
}

// fetching reports whether waiting for key would be waiting for oneself.
func (f *frame) fetching(key string) bool {
	return f != nil && !f.ended.Load() && (slices.Contains(f.keys, key) || f.outer.fetching(key))
}

// lendSlot frees the fetch's slot while it waits for other loads, which may need it.
func (f *frame) lendSlot() (reclaim func(context.Context)) {
	if f == nil || f.slot == nil {
		return func(context.Context) {}
	}
	f.slot.Lend()
	return f.slot.Reclaim
}
