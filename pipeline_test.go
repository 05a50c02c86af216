package readthrough_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/readthrough/readthrough"
)

func (in *instance[T]) wantMany(keys []string, want int) map[string]T {
	in.t.Helper()
	values, err := in.GetMany(in.t.Context(), keys)
	must(in.t, err)
	equal(in.t, "values", len(values), want)
	return values
}

func TestPageIsOneQueryAndThenOneRoundTrip(t *testing.T) {
	onBoth(t, func(w *world) {
		keys := append(w.db.fill(99), "none", "5", "5")
		a := w.start(readthrough.WithBatchFetch(w.db.fetchMany))
		a.wantMany(nil, 0)
		equal(w.T, "a value", a.wantMany(keys, 99)["42"], "v42")
		equal(w.T, "cold", fmt.Sprint(a.takeTrips(), w.db.batches), "map[claim:1 mget:1 swap:1] [100]")
		equal(w.T, "a value", a.wantMany(keys, 99)["42"], "v42")
		equal(w.T, "warm", fmt.Sprint(a.takeTrips(), w.db.batches), "map[mget:1] [100]")
	})
}

func TestHugeBatchFetchesEachKeyOnce(t *testing.T) {
	onBoth(t, func(w *world) {
		n := 100_000
		if w.mini != nil {
			n = 3000 // its Lua is slow
		}
		keys := w.db.fill(n)
		a := w.start(readthrough.WithBatchFetch(w.db.fetchMany), readthrough.WithLoadTimeout(5*time.Minute))
		for key, value := range a.wantMany(keys, n) {
			equal(w.T, "a value", value, "v"+key)
			w.wantFetches(key, 1)
		}
		equal(w.T, "queries", fmt.Sprint(len(w.db.batches), slices.Max(w.db.batches)), fmt.Sprint(n/500, 500))
		a.invalidate(keys...)
		equal(w.T, "keys left", w.admin.DBSize(w.Context()).Val(), 0)
	})
}

func TestOverlappingBatchesFetchEachKeyOnce(t *testing.T) {
	onBoth(t, func(w *world) {
		keys := w.db.fill(60)
		reversed := slices.Clone(keys)
		slices.Reverse(reversed)
		var wg sync.WaitGroup
		for _, in := range []*instance[string]{
			w.start(readthrough.WithBatchFetch(w.db.fetchMany), readthrough.WithMaxLoads(1)), w.start(readthrough.WithMaxLoads(2)),
		} {
			for _, batch := range [][]string{keys, reversed, keys[20:40], keys[30:]} {
				wg.Go(func() {
					if values, err := in.GetMany(w.Context(), batch); len(values) != len(batch) || err != nil {
						w.Errorf("GetMany gave %d of %d values, and %v", len(values), len(batch), err)
					}
				})
			}
			defer in.begin(w.Context(), "35").want("v35")
		}
		wg.Wait()
		for _, key := range keys {
			w.wantFetches(key, 1)
		}
	})
}

func TestBatchFetchCannotAnswerForOtherKeys(t *testing.T) {
	onBoth(t, func(w *world) {
		a := w.start(readthrough.WithBatchFetch(func(_ context.Context, keys []string) (map[string]string, error) {
			if keys[0] == "bad" {
				return nil, readthrough.ErrNotFound
			}
			clear(keys)
			return map[string]string{"asked": "v", "extra": "v"}, nil
		}))
		a.wantMany([]string{"asked"}, 1)
		equal(w.T, "stored", w.stored("extra"), false)

		if _, err := a.GetMany(w.Context(), []string{"bad", "good"}); err == nil || errors.Is(err, readthrough.ErrNotFound) {
			w.Errorf("GetMany = %v, want an error that isn't not-found", err)
		}
		equal(w.T, "stored", w.stored("good"), false)
	})
}

func TestGetManyReturnsValuesBesideErrors(t *testing.T) {
	onBoth(t, func(w *world) {
		keys := w.db.fill(3)
		a := w.start(readthrough.WithBatchFetch(w.db.fetchMany))
		a.want("0", "v0")
		must(w.T, a.Block(w.Context(), time.Hour, "blocked"))
		w.db.failWith(errDatabase)
		values, err := a.GetMany(w.Context(), append(keys, "blocked", strings.Repeat("x", 20_000)))
		equal(w.T, "values", fmt.Sprint(values), "map[0:v0]")
		wantError(w.T, err, errDatabase)
		if text := err.Error(); !strings.Contains(text, `key "1" and 1 more`) || !strings.Contains(text, "20000 bytes") || errors.Is(err, readthrough.ErrBlocked) {
			w.Errorf("the error is %q", text)
		}
	})
}

func TestWarmLoadsWhatIsNotCached(t *testing.T) {
	onBoth(t, func(w *world) {
		keys := w.db.fill(2100)
		a := w.start(readthrough.WithBatchFetch(w.db.fetchMany))
		a.want("7", "v7")
		must(w.T, a.Warm(w.Context(), sequence(append([]string{"3"}, keys...)...)))
		a.wantMany(keys, len(keys))
		for _, key := range keys {
			w.wantFetches(key, 1)
		}

		wantError(w.T, a.Warm(w.Context(), func(yield func(string, error) bool) {
			_ = yield("before", nil) && yield("", errDatabase) && yield("after", nil)
		}), errDatabase)
		equal(w.T, "stored", [2]bool{w.stored("before"), w.stored("after")}, [2]bool{true, false})

		w.db.failWith(errDatabase)
		wantError(w.T, a.Warm(w.Context(), sequence("other")), errDatabase)
	})
}
