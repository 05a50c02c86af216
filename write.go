package readthrough

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"sync"

	"github.com/readthrough/readthrough/internal/entry"
	"github.com/readthrough/readthrough/internal/pending"
	"github.com/readthrough/readthrough/internal/store"
)

// Write runs write, which must include the commit, and then invalidates the keys, also if write fails or panics.
// Nothing is stored for the keys while it runs, so a process that dies right after its commit leaves nothing stale.
// If Redis is down, write still runs.
//
// An error from write comes back as it is. An error that matches [ErrInvalidationPending] means that write succeeded.
//
// Reads under write's context are as under [Bypass]. An invalidation or a Write of any Loader under it joins this
// Write: its keys are held now and invalidated at the end. So a transaction can name a generated id, or another
// Loader's keys, before it commits.
func (l *Loader[T]) Write(ctx context.Context, write func(context.Context) error, keys ...string) (err error) {
	ctx, span := l.meter.begin(ctx, OpWrite, len(keys))
	defer span.end(&err)
	keys, err = checkKeys(keys)
	if write == nil {
		err = errors.New("readthrough: the write function is nil")
	}
	if err = cmp.Or(err, l.check(ctx, "")); err != nil {
		return err
	}

	targets := pending.Targets{Keys: keys}
	if enclosingWrite(ctx).join(ctx, l.invalidator, targets) {
		return write(ctx)
	}

	w := &writer{id: entry.NewWriter(), targets: map[*invalidator]pending.Targets{}}
	// Holds are renewed for as long as the callback runs: it may still commit after ctx has ended.
	stopRenewing := l.group.Every(store.RenewEvery, func() { w.renew(l.group.Context()) })
	defer func() {
		select {
		case <-stopRenewing():
		case <-ctx.Done():
		}
		err = cmp.Or(err, w.end(ctx))
	}()
	if w.join(ctx, l.invalidator, targets); ctx.Err() != nil {
		return ctx.Err()
	}
	return write(context.WithValue(Bypass(ctx), writerKey{}, w))
}

// A writer is one Write, with all that has joined it.
type writer struct {
	id      entry.Holder
	mu      sync.Mutex
	targets map[*invalidator]pending.Targets // nil once it has ended
}

type writerKey struct{}

func enclosingWrite(ctx context.Context) *writer {
	w, _ := ctx.Value(writerKey{}).(*writer)
	return w
}

// join holds t until the Write ends. It returns false if there is no Write, or it has ended.
func (w *writer) join(ctx context.Context, v *invalidator, t pending.Targets) bool {
	if w == nil {
		return false
	}
	w.mu.Lock()
	running := w.targets != nil
	if running {
		all := w.targets[v]
		all.Add(t)
		w.targets[v] = all
	}
	w.mu.Unlock()
	if running {
		v.hold(ctx, t, w.id).await(ctx)
	}
	return running
}

func (w *writer) renew(ctx context.Context) {
	w.mu.Lock()
	targets := maps.Clone(w.targets)
	w.mu.Unlock()
	for v, t := range targets {
		v.hold(ctx, t, w.id)
	}
}

func (w *writer) end(ctx context.Context) (err error) {
	w.mu.Lock()
	targets := w.targets
	w.targets = nil
	w.mu.Unlock()
	for v, t := range targets {
		err = errors.Join(err, v.invalidate(ctx, t, w.id))
	}
	return err
}
