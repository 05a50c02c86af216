package guard

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/readthrough/readthrough/internal/feed"
	"github.com/readthrough/readthrough/internal/life"
	"github.com/readthrough/readthrough/internal/store"
)

const (
	askEvery     = 200 * time.Millisecond // while another instance builds
	longestRetry = 5 * time.Minute

	batchKeys, batchBytes = 1000, 1 << 20
)

// buildInBackground replaces the guard with the given header, unless some instance is doing so or has done so.
func (g *Guard) buildInBackground(old string) {
	select {
	case g.building <- struct{}{}:
	default:
		return
	}
	if time.Now().Before(g.notUntil) {
		<-g.building
		return
	}
	g.group.Go(func() {
		defer func() { <-g.building }()
		ctx := g.group.Context()
		switch built, err := g.replace(ctx, old); {
		case err != nil && ctx.Err() == nil:
			g.log.Warn("building the guard failed, and will be tried again", "error", err)
			g.failures++
			g.notUntil = time.Now().Add(askEvery + life.Backoff(g.failures, longestRetry))
		case !built:
			g.notUntil = time.Now().Add(askEvery)
		}
	})
}

// Rebuild builds the guard from a listing that starts after the call, and returns once no follower uses the old one.
func (g *Guard) Rebuild(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(g.group.Context(), cancel)()

	return g.group.Try(ctx, func() error {
		select {
		case g.building <- struct{}{}:
			defer func() { <-g.building }()
		case <-ctx.Done():
			return ctx.Err()
		}
		for start := time.Now(); ; {
			if built, err := g.replace(ctx, store.AnyGuard); built || err != nil {
				return err
			}
			if err := life.Sleep(ctx, life.Pause(start, askEvery)); err != nil {
				return err
			}
		}
	})
}

// replace builds a guard large enough for the keys that there are. It needs the building lock.
func (g *Guard) replace(ctx context.Context, old string) (built bool, err error) {
	for keys := g.Status().Keys; ; {
		l := layout{kind: g.spec.Kind}
		if l.kind == Bloom {
			capacity := uint64(g.spec.Capacity)
			if keys > capacity {
				capacity = 2 * keys
			}
			l = bloomLayout(capacity, g.spec.Rate)
		}
		g.builds++
		b, err := g.store.BeginBuild(ctx, l.header(g.id, g.builds), l.size(), old)
		if b != nil {
			if keys, err = g.build(ctx, b, l); err == nil && l.outgrown(keys) {
				continue
			}
		}
		if err != nil {
			g.fault.Store(&err)
			return false, err
		}
		if b != nil {
			g.fault.Store(nil)
			g.failures = 0
			g.log.Info("the guard was built", "keys", keys)
		}
		return b != nil, nil
	}
}

// build fills a new guard and, unless it turns out too small, puts it in use.
//
// No existing row is missed. The build's key has received every add since BeginBuild. A row whose add came earlier
// was committed before the listing starts, or is among the held keys.
func (g *Guard) build(ctx context.Context, b *store.Build, l layout) (keys uint64, err error) {
	ctx, cancel := context.WithTimeout(ctx, max(g.spec.Every, time.Hour)+g.spec.SourceLag) // a hung listing frees the lock
	defer cancel()
	stop := g.group.Every(store.BuildTTL/5, func() { _ = b.Renew(ctx) }) // the next step reports a lost lock
	defer stop()
	swapped := false
	defer func() {
		if !swapped {
			g.built.Store(nil)
			b.Abort()
		}
	}()

	m := newMirror(b.Header, l)
	if err := life.Sleep(ctx, g.spec.SourceLag); err != nil {
		return 0, err
	}
	var listed uint64
	if err := g.group.Try(ctx, func() (err error) { listed, err = g.list(ctx, b, m.filter); return err }); err != nil {
		return 0, fmt.Errorf("listing the keys: %w", err)
	}
	if l.outgrown(listed) {
		return listed, nil
	}
	if m.filter != nil {
		for offset, chunk := range m.filter.chunks {
			if err := b.Merge(ctx, offset, chunk); err != nil {
				return 0, err
			}
		}
	}

	g.built.Store(m)
	if err := b.Swap(ctx, g.spec.Every); err != nil {
		return 0, err
	}
	swapped = true
	receipt, err := g.feed.Publish(ctx, feed.Change{Kind: feed.Guard, Items: []string{b.Header}}, "", 0)
	if err != nil {
		return 0, err
	}
	return listed, g.feed.Await(ctx, receipt)
}

// list streams the held and the existing keys into the filter or, if there is none, into the index in Redis.
func (g *Guard) list(ctx context.Context, b *store.Build, f *filter) (listed uint64, err error) {
	keys, bytes := b.Held, 0
	flush := func() (err error) {
		for part := range slices.Chunk(keys, batchKeys) {
			if f != nil {
				f.add(part)
			} else if err == nil {
				err = b.Index(ctx, part)
			}
		}
		listed += uint64(len(keys))
		keys, bytes = keys[:0], 0
		return cmp.Or(err, ctx.Err()) // a listing may end early, with no error, when its context does
	}
	for key, err := range g.spec.Keys(ctx) {
		keys, bytes = append(keys, key), bytes+len(key)
		if err == nil && (len(keys) >= batchKeys || bytes >= batchBytes) {
			err = flush()
		}
		if err != nil {
			return 0, err
		}
	}
	err = flush()
	return listed, err
}
