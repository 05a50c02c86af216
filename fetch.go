package readthrough

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/readthrough/readthrough/internal/entry"
	"github.com/readthrough/readthrough/internal/slots"
	"github.com/readthrough/readthrough/internal/store"
)

// A load is one key's part in a fetch. Without a lease it stores nothing.
type load[T any] struct {
	*flight[T]
	tags    []string
	lease   entry.Entry
	indexed store.IndexQuery
}

// run fetches the loads' keys, writes back, and lands their flights. It outlives the caller that started it.
func (l *Loader[T]) run(caller context.Context, loads []load[T], fetch fetcher[T]) {
	ctx, cancel := context.WithTimeout(detached{l.group.Context(), caller}, l.loadTimeout)
	defer cancel()

	stopRenewing := func() <-chan struct{} { return nil }
	if leases := l.leases(loads); len(leases) > 0 {
		stopRenewing = l.group.Every(store.RenewEvery, func() { l.store.Renew(leases) })
	}
	results, err := l.fetchInSlot(ctx, loads, fetch)
	stopRenewing()
	if err != nil {
		results = make([]result[T], len(loads))
		for i := range results {
			if results[i] = (result[T]{kind: failed, err: err}); errors.Is(err, errUnwanted) {
				results[i].kind = dropped
			}
		}
	}

	l.writeBack(loads, results)
	for i, ld := range loads {
		l.flights.land(ld.flight, results[i])
	}
}

var errUnwanted = errors.New("nobody waits for the load")

// fetchInSlot waits for a slot and then for the fetch, until ctx ends. A fetch that ignores ctx keeps its slot.
func (l *Loader[T]) fetchInSlot(ctx context.Context, loads []load[T], fetch fetcher[T]) ([]result[T], error) {
	l.flights.gather(ctx, loads)
	slot, queued := l.slots.TryAcquire(), false
	if slot == nil {
		waiting, cancel := l.flights.whileWanted(ctx, loads)
		defer cancel()
		if slot, queued = l.slots.Acquire(waiting), true; slot == nil {
			if waiting.Err() != nil && ctx.Err() == nil {
				return nil, errUnwanted
			}
			return nil, l.loadError(ErrOverloaded)
		}
	}

	keys := make([]string, len(loads))
	for i, ld := range loads {
		keys[i] = ld.key
	}
	defer l.flights.start(loads)()
	var results []result[T]
	err := l.group.Try(ctx, func() error {
		defer slot.Release()
		if ctx.Err() != nil {
			return ctx.Err()
		}
		answers, err := l.callFetch(ctx, keys, slot, fetch)
		results = l.encode(answers)
		return err
	})
	switch {
	case err == nil:
		return results, nil
	case ctx.Err() != nil && queued:
		return nil, l.loadError(fmt.Errorf("%w: the load timeout passed after a wait for a slot", ErrOverloaded))
	case ctx.Err() != nil:
		return nil, l.loadError(fmt.Errorf("readthrough: the fetch took longer than the load timeout: %w", ctx.Err()))
	}
	return nil, l.loadError(fmt.Errorf("readthrough: fetch: %w", err))
}

// loadError counts an overload. After Close, whatever went wrong is its doing.
func (l *Loader[T]) loadError(err error) error {
	if l.closed.Load() {
		return ErrClosed
	} else if errors.Is(err, ErrOverloaded) {
		l.meter.overloads.Add(1)
	}
	return err
}

var errPanicked = errors.New("the fetch panicked or called runtime.Goexit")

// callFetch calls the user's function, and measures it.
func (l *Loader[T]) callFetch(ctx context.Context, keys []string, slot *slots.Slot, fetch fetcher[T]) ([]fetched[T], error) {
	f := &frame{keys: keys, slot: slot, outer: l.enclosingFetch(ctx)}
	ctx, span := l.meter.begin(context.WithValue(ctx, frameKey{l.slots}, f), OpFetch, len(keys))
	start, err := time.Now(), errPanicked
	defer func() {
		f.ended.Store(true)
		l.meter.fetched(time.Since(start), err)
		span.end(&err)
	}()
	answers, err := fetch(ctx, keys)
	return answers, err
}

func (l *Loader[T]) encode(answers []fetched[T]) []result[T] {
	results := make([]result[T], len(answers))
	for i, answer := range answers {
		e, err := l.newEntry(answer)
		if err != nil {
			l.log.Warn("a value can't be encoded, and is returned without being stored", "error", err)
		}
		results[i] = result[T]{kind: answered, entry: e, original: &original[T]{value: answer.value}}
	}
	return results
}
