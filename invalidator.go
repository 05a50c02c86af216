package readthrough

import (
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/readthrough/readthrough/internal/entry"
	"github.com/readthrough/readthrough/internal/feed"
	"github.com/readthrough/readthrough/internal/life"
	"github.com/readthrough/readthrough/internal/pending"
	"github.com/readthrough/readthrough/internal/store"
)

// An invalidator is the part of a Loader that removes entries and retries until that has landed.
// It doesn't depend on the value type, so one Write can span Loaders.
type invalidator struct {
	store     *store.Store
	feed      *feed.Feed
	group     *life.Group
	log       *slog.Logger
	sourceLag time.Duration

	pending  pending.Queue
	retrying atomic.Bool
}

// invalidate clears t and ends the writer's holds on it, if there is a writer. What fails is retried.
func (v *invalidator) invalidate(ctx context.Context, t pending.Targets, writer entry.Holder) error {
	left, err := v.attempt(ctx, t, writer)
	if err == nil {
		return nil
	}
	v.pending.Add(left)
	if v.group.Context().Err() != nil {
		return fmt.Errorf("%w, and won't be retried: %w", ErrInvalidationPending, ErrClosed)
	}
	v.log.Warn("an invalidation failed, and will be retried", "error", err)
	if !v.retrying.Swap(true) {
		v.group.Go(v.retry)
	}
	return fmt.Errorf("%w: %w", ErrInvalidationPending, err)
}

func (v *invalidator) attempt(ctx context.Context, t pending.Targets, writer entry.Holder) (left pending.Targets, err error) {
	c := clearing{invalidator: v, edit: store.HoldEdit{Remove: writer}, writer: writer}
	if v.sourceLag > 0 {
		c.edit.Add, c.edit.TTL = entry.SourceLag, v.sourceLag
	}
	if left = c.targets(ctx, t); !c.await(ctx) {
		left = t
	}
	return left, c.err
}

// hold makes sure that nothing is stored for t, and that its keys pass the guard, while the writer renews it.
// A failure is left to the invalidation that follows the write.
func (v *invalidator) hold(ctx context.Context, t pending.Targets, writer entry.Holder) *clearing {
	ttl := store.LeaseTTL + v.sourceLag
	c := &clearing{invalidator: v, edit: store.HoldEdit{Add: writer, TTL: ttl}, writer: writer, heldFor: ttl}
	c.targets(ctx, pending.Targets{Keys: t.Keys, Tags: t.Tags})
	return c
}

func (v *invalidator) retry() {
	ctx := v.group.Context()
	for failures := 0; ctx.Err() == nil; {
		if v.retryOnce(ctx) != nil {
			_ = life.Sleep(ctx, life.Backoff(failures, 500*time.Millisecond)) // the loop checks ctx
			failures++
			continue
		}
		// A failure that was added while the flag was set has started no goroutine, so look again.
		v.retrying.Store(false)
		if v.pending.Len() == 0 || v.retrying.Swap(true) {
			return
		}
	}
}

func (v *invalidator) retryOnce(ctx context.Context) (err error) {
	v.pending.Retry(func(t pending.Targets) (left pending.Targets) {
		left, err = v.attempt(ctx, t, "")
		return left
	})
	return err
}

func (v *invalidator) lastTry(ctx context.Context) error {
	if v.pending.Len() == 0 {
		return nil
	}
	if err := v.retryOnce(ctx); err != nil {
		return fmt.Errorf("%w: %d left at Close: %w", ErrInvalidationPending, v.pending.Len(), err)
	}
	return nil
}
