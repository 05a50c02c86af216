package readthrough

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/readthrough/readthrough/internal/feed"
	"github.com/readthrough/readthrough/internal/guard"
	"github.com/readthrough/readthrough/internal/life"
	"github.com/readthrough/readthrough/internal/local"
	"github.com/readthrough/readthrough/internal/store"
)

// follow starts the guard and the local tier, and the follower that keeps them fresh.
func (l *Loader[T]) follow(changes *feed.Feed) {
	var copies []feed.Copy
	renewed := func(store.GuardState) {}
	if l.listKeys != nil {
		l.guardSpec.Keys = l.listKeys
		l.guard = guard.New(l.guardSpec, l.store, changes, l.group, l.log)
		copies, renewed = append(copies, l.guard), l.guard.Observe
	}
	if l.localEntries > 0 {
		l.local = local.New[T](l.localEntries, l.localBytes, l.now)
		copies = append(copies, l.local)
	}
	if len(copies) > 0 {
		l.follower = changes.Follow(l.group, l.log, copies, renewed)
	}
}

// askGuard ends the read if a Bloom filter or a bitmap rejects its key. The follower must be current.
func (l *Loader[T]) askGuard(r *read[T]) bool {
	if l.guard != nil && l.guard.Rejects(r.key) {
		r.fail(Rejected, l.notFound)
	}
	return r.done()
}

// index returns the header of the index in use, or nothing.
func (l *Loader[T]) index() string {
	if l.guard == nil || !l.follower.Current() {
		return ""
	}
	return l.guard.Index()
}

// askIndex ends the missed reads whose key the index doesn't have, and notes the stamps of the others.
func (l *Loader[T]) askIndex(ctx context.Context, reads []read[T]) {
	header := l.index()
	if header == "" {
		return
	}
	var queries []store.IndexQuery
	for r := range at(claim, reads) {
		queries = append(queries, store.IndexQuery{Header: header, Key: r.key, Seq: l.follower.Acked()})
	}
	replies := l.store.Index(queries)
	for r := range at(claim, reads) {
		if reply := replies.Next(ctx); reply.OK && reply.Content == "" {
			r.fail(Rejected, l.notFound)
		} else if reply.OK {
			r.indexed = store.IndexQuery{Header: header, Key: r.key, Remove: reply.Content}
		}
	}
}

// WaitReady returns once the guard and the local tier are in use, or at once if there is neither.
// Reads work before that, and are only more costly. If ctx ends first, the error also says what is holding it up.
func (l *Loader[T]) WaitReady(ctx context.Context) error { return l.waitUntil(ctx, l.ready) }

func (l *Loader[T]) ready() bool {
	return l.follower == nil || (l.follower.Current() && (l.guard == nil || l.guard.Status().Ready))
}

// RebuildGuard builds the guard from a new listing of the keys, and returns once no instance uses the old one and
// this instance uses the new one. Call it after inserting rows without invalidating them, as in a bulk import.
func (l *Loader[T]) RebuildGuard(ctx context.Context) error {
	if l.guard == nil {
		return errors.New("readthrough: there is no guard to rebuild: use WithBloom, WithBitmap or WithIndex")
	}
	if err := l.waitUntil(ctx, l.follower.Current); err != nil { // a follower's first join drops any build
		return err
	}
	if err := l.guard.Rebuild(ctx); err != nil && !l.closed.Load() {
		return fmt.Errorf("readthrough: rebuilding the guard: %w", err)
	}
	return l.WaitReady(ctx)
}

func (l *Loader[T]) waitUntil(ctx context.Context, ready func() bool) error {
	for start := time.Now(); !l.closed.Load(); {
		if ready() {
			return nil
		}
		if err := life.Sleep(ctx, life.Pause(start, 50*time.Millisecond)); err != nil {
			cause := l.follower.Fault()
			if cause == nil && l.guard != nil {
				cause = l.guard.Status().Fault
			}
			return errors.Join(err, cause)
		}
	}
	return ErrClosed
}
