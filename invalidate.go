package readthrough

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/readthrough/readthrough/internal/entry"
	"github.com/readthrough/readthrough/internal/feed"
	"github.com/readthrough/readthrough/internal/pending"
	"github.com/readthrough/readthrough/internal/store"
)

// Invalidate is to be called after the commit of an insert, an update or a delete. Once it returns nil, no read that
// starts on any instance returns what was there before, and the keys pass every instance's guard.
//
// If Redis fails or ctx ends, the error matches [ErrInvalidationPending] and the Loader keeps trying.
// Under the context of a [Loader.Write] it joins that Write, which reports for it.
func (l *Loader[T]) Invalidate(ctx context.Context, keys ...string) error {
	keys, bad := checkKeys(keys)
	return errors.Join(bad, l.invalidate(ctx, pending.Targets{Keys: keys}))
}

// InvalidateTags is [Loader.Invalidate] for all entries with any of the tags, however many they are.
// It names no keys, and so adds none to a guard.
func (l *Loader[T]) InvalidateTags(ctx context.Context, tags ...string) error {
	return l.invalidate(ctx, pending.Targets{Tags: tags})
}

// InvalidatePrefix is [Loader.Invalidate] for all entries whose key starts with prefix, which is plain text.
// An empty prefix clears the Loader. It scans the whole Redis database and empties the local tiers, so prefer tags
// for frequent use. It names no keys, and so adds none to a guard.
func (l *Loader[T]) InvalidatePrefix(ctx context.Context, prefix string) error {
	return l.invalidate(ctx, pending.Targets{Prefixes: []string{prefix}})
}

func (l *Loader[T]) invalidate(ctx context.Context, t pending.Targets) (err error) {
	ctx, span := l.meter.begin(ctx, OpInvalidate, t.Len())
	defer span.end(&err)
	if l.closed.Load() {
		return ErrClosed
	}
	if enclosingWrite(ctx).join(ctx, l.invalidator, t) {
		return nil
	}
	return l.invalidator.invalidate(ctx, t, "")
}

// Refresh invalidates the keys and loads them again. Inside a [Loader.Write] it only invalidates.
func (l *Loader[T]) Refresh(ctx context.Context, keys ...string) error {
	keys, bad := checkKeys(keys)
	if err := l.Invalidate(ctx, keys...); err != nil || bypassed(ctx) {
		return errors.Join(bad, err)
	}
	return errors.Join(bad, l.Warm(ctx, func(yield func(string, error) bool) {
		for _, key := range keys {
			if !yield(key, nil) {
				return
			}
		}
	}))
}

// Block makes reads of the keys fail with [ErrBlocked] on every instance, until d has passed or [Loader.Unblock].
// It sheds load and is no access control: reads pass while Redis fails, and a guard's rejection comes first.
// A Block that fails is not retried.
func (l *Loader[T]) Block(ctx context.Context, d time.Duration, keys ...string) error {
	if err := duration(d); err != nil {
		return fmt.Errorf("readthrough: the duration of a block: %w", err)
	}
	return l.editBlocks(ctx, keys, store.HoldEdit{Add: entry.Block, TTL: d})
}

// Unblock ends the blocks on the keys.
func (l *Loader[T]) Unblock(ctx context.Context, keys ...string) error {
	return l.editBlocks(ctx, keys, store.HoldEdit{Remove: entry.Block})
}

func (l *Loader[T]) editBlocks(ctx context.Context, keys []string, edit store.HoldEdit) error {
	if l.closed.Load() {
		return ErrClosed
	}
	keys, bad := checkKeys(keys)
	c := clearing{invalidator: l.invalidator, edit: edit}
	c.items(ctx, feed.Entries, keys, l.store.EntryKey)
	if c.await(ctx); c.err != nil {
		c.err = fmt.Errorf("readthrough: changing blocks: %w", c.err)
	}
	return errors.Join(bad, c.err)
}
