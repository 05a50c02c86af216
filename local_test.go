package readthrough_test

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/readthrough/readthrough"
)

var (
	withLocal = readthrough.WithLocal(1000)
	// withTags tags "a/1" with "a" and "all".
	withTags = readthrough.WithTags(func(key string) []string { return []string{strings.Split(key, "/")[0], "all"} })
)

type invalidation func(context.Context, *instance[string]) error

// invalidations are the ways to invalidate the key "a/1".
var invalidations = map[string]invalidation{
	"key":     func(ctx context.Context, in *instance[string]) error { return in.Invalidate(ctx, "a/1") },
	"tag":     func(ctx context.Context, in *instance[string]) error { return in.InvalidateTags(ctx, "a") },
	"prefix":  func(ctx context.Context, in *instance[string]) error { return in.InvalidatePrefix(ctx, "a/") },
	"refresh": func(ctx context.Context, in *instance[string]) error { return in.Refresh(ctx, "a/1") },
	"write": func(ctx context.Context, in *instance[string]) error {
		return in.Write(ctx, func(context.Context) error { return nil }, "a/1")
	},
}

// onEachInvalidation runs a test with each of them, on both servers, over a row "a/1" that is "old".
func onEachInvalidation(t *testing.T, test func(w *world, invalidate invalidation)) {
	t.Parallel()
	for name, invalidate := range invalidations {
		t.Run(name, func(t *testing.T) {
			onBoth(t, func(w *world) {
				w.db.set("a/1", "old")
				test(w, invalidate)
			})
		})
	}
}

// local waits until reads of key no longer reach Redis.
func (in *instance[T]) local(key string, want any) {
	in.t.Helper()
	eventually(in.t, "a local hit", func() bool {
		in.takeTrips()
		in.want(key, want)
		return len(in.takeTrips()) == 0
	})
}

func TestLocalTierServesEveryReadPath(t *testing.T) {
	onBoth(t, func(w *world) {
		w.db.set("k", "v")
		a := w.start(withLocal)
		a.wantMany([]string{"k", "none"}, 1)
		a.takeTrips()
		a.want("k", "v")
		a.want("none", absent)
		a.wantMany([]string{"k", "none"}, 1)
		equal(w.T, "Peek", fmt.Sprint(a.Peek(w.Context(), "k")), "vtrue <nil>")
		equal(w.T, "round trips", len(a.takeTrips()), 0)
	})
}

func TestInvalidationReachesEveryLocalTier(t *testing.T) {
	onEachInvalidation(t, func(w *world, invalidate invalidation) {
		a, b, plain := w.start(withLocal, withTags), w.start(withLocal, withTags), w.start(withTags)
		old := "old"
		for i, value := range []string{"1", absent, "2", "3", absent, "4"} {
			b.local("a/1", old)
			if w.db.set("a/1", value); value == absent {
				w.db.remove("a/1")
			}
			must(w.T, invalidate(w.Context(), []*instance[string]{a, b, plain}[i%3]))
			b.want("a/1", value)
			old = value
		}
	})
}

func TestInvalidationBetweenReadAndLocalInsertWins(t *testing.T) {
	onEachInvalidation(t, func(w *world, invalidate invalidation) {
		a, writer := w.start(withLocal, withTags), w.start(withTags)
		writer.want("a/1", "old")
		reply := a.delayReply(w.T, "mget")
		slow := a.begin(w.Context(), "a/1")
		reply.reached()
		w.db.set("a/1", "new")
		must(w.T, invalidate(w.Context(), writer))
		reply.open()
		slow.want("old")
		a.want("a/1", "new")
	})
}

func TestFrozenFollowerStopsUsingItsCopies(t *testing.T) {
	onBoth(t, func(w *world) {
		w.db.set("k", "old")
		a, writer := w.start(withLocal), w.start()
		a.local("k", "old")
		a.freeze()
		w.db.set("k", "new")
		writer.invalidate("k")
		equal(w.T, "following", a.Stats().Following, false)
		read := a.begin(w.Context(), "k")

		// The writer has removed the silent follower, so that the next one doesn't wait.
		eventually(w.T, "it is removed", func() bool {
			return !strings.Contains(fmt.Sprint(w.admin.HKeys(w.Context(), "rt:{t}:feed").Val()), "follower")
		})
		a.thaw()
		read.want("new")
		a.local("k", "new")
	})
}

func TestFollowerThatMissesAMessageDropsItsCopies(t *testing.T) {
	onBoth(t, func(w *world) {
		w.db.set("lost-key", "old")
		a, writer := w.start(withLocal), w.start()
		a.local("lost-key", "old")
		a.dropped.Store(new("lost-key"))
		w.db.set("lost-key", "new")
		writer.invalidate("lost-key")
		a.want("lost-key", "new")
		a.local("lost-key", "new")
	})
}

func TestWriterWaitsForFollowersThatRedisHasForgotten(t *testing.T) {
	onBoth(t, func(w *world) {
		w.db.set("k", "old")
		a, writer := w.start(withLocal), w.start()
		writer.invalidate("k")
		a.local("k", "old")
		a.freeze()
		w.admin.FlushAll(w.Context())
		w.db.set("k", "new")
		writer.invalidate("k")
		equal(w.T, "following", a.Stats().Following, false)
	})
}

func TestResentJoinDoesNotBringBackItsEpoch(t *testing.T) {
	onBoth(t, func(w *world) {
		client, tap := w.client()
		join := tap.record("join")
		l, err := readthrough.New(client, "t", w.db.fetch, quiet, withLocal)
		must(w.T, err)
		must(w.T, l.WaitReady(w.Context()))
		must(w.T, l.Close())
		epoch := w.admin.HGet(w.Context(), "rt:{t}:feed", "epoch").Val()
		w.admin.FlushAll(w.Context())
		must(w.T, w.admin.Do(w.Context(), receive(w.T, join)...).Err())
		if again := w.admin.HGet(w.Context(), "rt:{t}:feed", "epoch").Val(); again == epoch || again == "" {
			w.Errorf("the epoch was %q and is %q", epoch, again)
		}
	})
}

func TestDatabasesOfOneServerDoNotHearEachOther(t *testing.T) {
	onBoth(t, func(w *world) {
		w.db.set("k", "v")
		a := w.start(withLocal)
		client, _ := w.client(func(o *redis.Options) { o.DB = 3 })
		other, err := readthrough.New(client, "t", constant("other"), quiet, withLocal, readthrough.WithRedisTimeout(patience))
		must(w.T, err)
		defer other.Close()
		must(w.T, other.WaitReady(w.Context()))

		a.local("k", "v")
		for range 3 {
			must(w.T, other.Refresh(w.Context(), "k"))
		}
		a.invalidate("unrelated") // anything published before it has arrived
		a.takeTrips()
		a.want("k", "v")
		equal(w.T, "round trips", len(a.takeTrips()), 0)
	})
}

func TestLocalCopyLivesNoLongerThanItsEntryOrTheLocalTTL(t *testing.T) {
	onBoth(t, func(w *world) {
		w.db.set("k", "v")
		c := &clock{w: w}
		a := w.start(withLocal, c.option(), readthrough.WithTTL(90*time.Second), readthrough.WithJitter(0))
		a.local("k", "v")
		c.advance(61 * time.Second)
		a.want("k", "v")
		equal(w.T, "Redis hits", a.Stats().RedisHits, 1)
		c.advance(30 * time.Second)
		a.want("k", "v")
		w.wantFetches("k", 2)
	})
}

func TestFloodOfAbsentKeysEvictsNoValue(t *testing.T) {
	t.Parallel()
	w := realWorld(t)
	hot := w.db.fill(50)
	a := w.start(readthrough.WithLocal(100), readthrough.WithBatchFetch(w.db.fetchMany))
	a.wantMany(hot, 50)
	for range 3 {
		a.wantMany(numbers(1000, 3000), 0)
	}
	a.wantMany(hot, 50)
	equal(t, "local hits", a.Stats().LocalHits, 50)
}

// It measures the heap, so it doesn't run in parallel.
func TestLocalTierStaysWithinItsBounds(t *testing.T) {
	heap := func() int {
		runtime.GC()
		runtime.GC()
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	const bound, valueSize = 4 << 20, 2000
	w := realWorld(t)
	fetch := func(_ context.Context, key string) ([]string, error) {
		return []string{key, strings.Repeat("x", valueSize)}, nil
	}
	bySize := open(w, fetch, readthrough.WithLocal(1e9), readthrough.WithLocalMaxBytes(bound))
	bySize.ready()
	keys := numbers(0, 10*bound/valueSize)
	before := heap()
	must(t, bySize.Warm(t.Context(), sequence(keys...)))
	eventually(t, "the heap is near the bound", func() bool { grown := heap() - before; return grown > bound/3 && grown < bound*3/2 })

	byCount := open(w, fetch, readthrough.WithLocal(100))
	byCount.ready()
	byCount.wantMany(keys[:1000], 1000)
	eventually(t, "it holds its 100 entries", func() bool { return byCount.Stats().LocalEntries == 100 })
}
