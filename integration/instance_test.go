package integration

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/readthrough/readthrough"
)

var (
	silent  = readthrough.WithLogger(slog.New(slog.DiscardHandler))
	patient = readthrough.WithRedisTimeout(patience)
	local   = readthrough.WithLocal(1000)
	tagged  = readthrough.WithTags(func(key string) []string { return []string{tagOf(key)} })
)

// An instance is a Loader whose lower-case methods record what they do in the database's histories.
type instance struct {
	*readthrough.Loader[row]
	t     *testing.T
	db    *database
	label string

	reads, writes, pending atomic.Uint64 // pending is the part of writes that reported so
}

// loaderName is the same for all of a test's instances, and differs between tests that share a server.
func loaderName(t *testing.T) string { return t.Name()[strings.LastIndex(t.Name(), "/")+1:] }

func (db *database) open(t *testing.T, label string, rdb redis.UniversalClient, opts ...readthrough.Option) *instance {
	t.Helper()
	loader, err := readthrough.New(rdb, loaderName(t), db.fetch,
		silent, readthrough.WithBatchFetch(db.fetchMany), readthrough.WithOptions(opts...))
	must(t, err)
	t.Cleanup(func() { _ = loader.Close() }) // a test that cares has checked that nothing is pending
	return &instance{Loader: loader, t: t, db: db, label: label}
}

// reading records the start of a read of key. Only the end of ctx excuses it from giving an answer.
func (in *instance) reading(ctx context.Context, key string) (end func(r row, answered bool, err error)) {
	record := in.db.histories[key].read()
	return func(r row, answered bool, err error) {
		var e event
		switch {
		case errors.Is(err, readthrough.ErrNotFound):
			e = event{readAbsent, 0, in.label}
		case err != nil && ctx.Err() == nil:
			in.t.Errorf("%s: reading %s: %v", in.label, key, err)
		case err != nil || !answered:
		case r.Key != key:
			in.t.Errorf("%s: reading %s gave %+v", in.label, key, r)
		default:
			e = event{readValue, r.Version, in.label}
		}
		if record(e); e.kind != "" {
			in.reads.Add(1)
		}
	}
}

func (in *instance) get(ctx context.Context, key string) {
	end := in.reading(ctx, key)
	r, err := in.Get(ctx, key)
	end(r, true, err)
}

func (in *instance) peek(ctx context.Context, key string) (cached bool) {
	end := in.reading(ctx, key)
	r, cached, err := in.Peek(ctx, key)
	end(r, cached, err)
	return cached
}

func (in *instance) getMany(ctx context.Context, keys ...string) {
	var ends []func(row, bool, error)
	for _, key := range keys {
		ends = append(ends, in.reading(ctx, key))
	}
	rows, err := in.GetMany(ctx, keys)
	for i, key := range keys {
		switch r, found := rows[key]; {
		case found:
			ends[i](r, true, nil)
		case err == nil:
			ends[i](r, true, readthrough.ErrNotFound)
		default:
			ends[i](r, false, err)
		}
	}
}

// hits reads the keys, and reports whether no read on this instance missed meanwhile.
func (in *instance) hits(keys ...string) bool {
	before := in.Stats().Misses()
	in.getMany(in.t.Context(), keys...)
	return in.Stats().Misses() == before
}

// wrote records the result of an invalidation, and returns it.
func (in *instance) wrote(kept func(by string), err error) error {
	if err == nil {
		kept(in.label)
	} else if errors.Is(err, readthrough.ErrInvalidationPending) {
		in.pending.Add(1)
	}
	in.writes.Add(1)
	return err
}

// The five ways to change a row. The last two are given the kind of event that they amount to.

func (in *instance) invalidate(ctx context.Context, s statement, keys ...string) error {
	in.db.commit(s, keys...)
	return in.wrote(in.db.promise(cleared, keys...), in.Invalidate(ctx, keys...))
}

func (in *instance) refresh(ctx context.Context, s statement, keys ...string) error {
	in.db.commit(s, keys...)
	return in.wrote(in.db.promise(cleared, keys...), in.Refresh(ctx, keys...))
}

func (in *instance) write(ctx context.Context, s statement, keys ...string) error {
	var kept func(string)
	err := in.Write(ctx, func(context.Context) error {
		in.db.commit(s, keys...)
		kept = in.db.promise(cleared, keys...)
		return nil
	}, keys...)
	return in.wrote(kept, err)
}

func (in *instance) invalidateTag(ctx context.Context, kind eventKind, s statement, key string) error {
	in.db.commit(s, key)
	keys := keysWhere(func(other string) bool { return tagOf(other) == tagOf(key) })
	return in.wrote(in.db.promise(kind, keys...), in.InvalidateTags(ctx, tagOf(key)))
}

func (in *instance) invalidatePrefix(ctx context.Context, kind eventKind, s statement, key string) error {
	in.db.commit(s, key)
	keys := keysWhere(func(other string) bool { return prefixOf(other) == prefixOf(key) })
	return in.wrote(in.db.promise(kind, keys...), in.InvalidatePrefix(ctx, prefixOf(key)))
}
