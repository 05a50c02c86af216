package readthrough_test

import (
	"context"
	"fmt"
	"iter"
	"math"
	"strings"
	"testing"
	"time"
	"uuid"

	"github.com/readthrough/readthrough"
	"github.com/readthrough/readthrough/cachetest"
)

type tenantKey struct{ Tenant, Name string }

func (k tenantKey) MarshalText() ([]byte, error) { return []byte(k.Tenant + "/" + k.Name), nil }

func (k *tenantKey) UnmarshalText(text []byte) error {
	k.Tenant, k.Name, _ = strings.Cut(string(text), "/")
	return nil
}

// useKey takes one key through every method and callback.
func useKey[K comparable](t *testing.T, key K, text string) {
	t.Helper()
	ctx := t.Context()
	list := func(context.Context) iter.Seq2[K, error] { return func(yield func(K, error) bool) { yield(key, nil) } }
	l, env := cachetest.NewKeyed(t, func(_ context.Context, k K) (bool, error) { return k == key, nil },
		readthrough.WithBloom(list, 10, 1e-6),
		readthrough.WithTags(func(k K) []string { return []string{fmt.Sprint(k == key)} }),
		readthrough.WithBatchFetch(func(_ context.Context, keys []K) (map[K]bool, error) {
			return map[K]bool{keys[0]: keys[0] == key}, nil
		}))

	for i, invalidate := range []func() error{
		func() error { return l.Warm(ctx, list(ctx)) },
		func() error { return l.Invalidate(ctx, key) },
		func() error { return l.Refresh(ctx, key) },
		func() error { return l.InvalidateTags(ctx, "true") },
		func() error { return l.InvalidatePrefix(ctx, text) },
		func() error { return l.Write(ctx, func(context.Context) error { return nil }, key) },
		func() error { must(t, l.Block(ctx, time.Hour, key)); return l.Unblock(ctx, key) },
	} {
		must(t, invalidate())
		one, err := l.Get(ctx, key)
		must(t, err)
		many, err := l.GetMany(ctx, []K{key, key})
		must(t, err)
		peeked, _, err := l.Peek(ctx, key)
		must(t, err)
		equal(t, text, fmt.Sprint(one, many[key], peeked, env.Redis.Exists("rt:test:"+text), l.Stats().Fetches), fmt.Sprint(true, true, true, true, i+1))
	}
	must(t, l.RebuildGuard(ctx))
}

func TestKeyTypes(t *testing.T) {
	t.Parallel()
	type sku string
	type id int8
	useKey(t, sku("a b"), "a b")
	useKey(t, id(-128), "-128")
	useKey(t, uint64(math.MaxUint64), "18446744073709551615")
	useKey(t, uuid.Max(), "ffffffff-ffff-ffff-ffff-ffffffffffff")
	useKey(t, tenantKey{"acme", "x/y"}, "acme/x/y")
}

func TestKeyWhoseTextIsAnothersIsRefused(t *testing.T) {
	l, _ := cachetest.NewKeyed(t, func(_ context.Context, k tenantKey) (string, error) { return k.Tenant, nil })
	good, ambiguous := tenantKey{"a", "b/c"}, tenantKey{"a/b", "c"}
	_, err := l.Get(t.Context(), ambiguous)
	wantRefusal(t, err, "UnmarshalText")
	values, err := l.GetMany(t.Context(), []tenantKey{good, ambiguous})
	wantRefusal(t, err, "UnmarshalText")
	equal(t, "values", fmt.Sprint(values), "map[{a b/c}:a]")

	wantRefusal(t, l.Invalidate(t.Context(), ambiguous, good), "UnmarshalText")
	_, cached, _ := l.Peek(t.Context(), good)
	equal(t, "cached", cached, false)
}

func TestTimeIsAKeyWhateverItsClockReading(t *testing.T) {
	l, env := cachetest.NewKeyed(t, func(context.Context, time.Time) (int64, error) { panic("unused") },
		readthrough.WithBatchFetch(func(_ context.Context, keys []time.Time) (map[time.Time]int64, error) {
			return map[time.Time]int64{keys[0]: keys[0].UnixNano()}, nil
		}))
	now := time.Now()
	values, err := l.GetMany(t.Context(), []time.Time{now, now.Round(0)})
	must(t, err)
	equal(t, "values and fetches", fmt.Sprint(values[now], values[now.Round(0)], env.Fetches()), fmt.Sprint(now.UnixNano(), now.UnixNano(), 1))
}
