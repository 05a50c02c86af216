package readthrough_test

import (
	"context"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/readthrough/readthrough"
)

func TestEveryCallKeepsItsDeadlineWhenRedisHangs(t *testing.T) {
	onBoth(t, func(w *world) {
		a := w.start(readthrough.WithIndex(w.db.keys), readthrough.WithRedisTimeout(time.Hour))
		a.freeze()
		for name, call := range map[string]func(context.Context) error{
			"Get":     func(ctx context.Context) error { _, err := a.Get(ctx, "g"); return err },
			"GetMany": func(ctx context.Context) error { _, err := a.GetMany(ctx, []string{"g"}); return err },
			"Peek":    func(ctx context.Context) error { _, _, err := a.Peek(ctx, "g"); return err },
			"Warm":    func(ctx context.Context) error { return a.Warm(ctx, sequence("g")) },
			"Block":   func(ctx context.Context) error { return a.Block(ctx, time.Hour, "g") },
			"Rebuild": a.RebuildGuard,
		} {
			w.Log(name)
			ctx, cancel := context.WithTimeout(w.Context(), 10*time.Millisecond)
			wantError(w.T, receive(w.T, background(func() error { return call(ctx) })), context.DeadlineExceeded)
			cancel()
		}
		for name, invalidate := range invalidations {
			w.Log(name)
			ctx, cancel := context.WithTimeout(w.Context(), 10*time.Millisecond)
			wantError(w.T, receive(w.T, background(func() error { return invalidate(ctx, a) })), context.DeadlineExceeded)
			cancel()
		}
	})
}

func TestNobodyWaitsForAHungRedisAndHitsResume(t *testing.T) {
	onBoth(t, func(w *world) {
		w.db.set("k", "v")
		a := w.start(readthrough.WithRedisTimeout(100 * time.Millisecond))
		a.freeze()
		for range 3 {
			a.want("k", "v")
		}
		equal(w.T, "down", a.Stats().RedisDown, true)
		a.intercept("mget", func(cmd redis.Cmder, send func() error) error {
			if cmd.Args()[1] != "rt:t:k" {
				w.Errorf("a read was sent while the breaker was open: %v", cmd)
			}
			return send()
		})
		a.want("other", absent)
		wantError(w.T, a.Invalidate(w.Context(), "other"), readthrough.ErrInvalidationPending)
		equal(w.T, "the invalidation was tried", a.takeTrips()["clear"] > 0, true)

		a.thaw()
		eventually(w.T, "the breaker closes with no traffic", func() bool { return !a.Stats().RedisDown })
		eventually(w.T, "hits resume", func() bool { a.want("k", "v"); return a.Stats().RedisHits > 0 })
	})
}

func TestRedisDownAtStart(t *testing.T) {
	onBoth(t, func(w *world) {
		w.db.fill(100)
		restart := w.real.Restart
		if w.mini != nil {
			w.mini.Close()
			restart = w.mini.Restart
		} else {
			w.real.Kill()
		}
		a := open(w, w.db.fetch, readthrough.WithBitmap(w.db.keys), readthrough.WithRedisTimeout(500*time.Millisecond))
		a.want("7", "v7")
		equal(w.T, "the guard", a.Stats().Guard, readthrough.GuardWaiting)
		must(w.T, restart())
		a.ready()
		a.guarding()
	})
}

func TestFullRedisServesHitsAndTakesInvalidations(t *testing.T) {
	t.Parallel()
	w := realWorld(t)
	w.db.fill(100)
	a, b := w.start(readthrough.WithBitmap(w.db.keys)), w.start(withLocal)
	a.want("1", "v1")
	b.local("2", "v2")
	must(t, w.admin.ConfigSet(t.Context(), "maxmemory", "1").Err())

	for _, key := range numbers(10, 20) {
		a.want(key, "v"+key)
	}
	a.want("1", "v1")
	w.wantFetches("1", 1)
	w.db.set("2", "new")
	w.db.set("200", "inserted")
	must(t, a.write(func(context.Context) {}, "2", "200"))
	b.want("2", "new")
	a.want("200", "inserted")

	must(t, w.admin.ConfigSet(t.Context(), "maxmemory", "0").Err())
	eventually(t, "write-backs resume", func() bool { a.want("10", "v10"); return w.stored("10") })
}

func TestWithoutRedisCallersShareTheNextFetch(t *testing.T) {
	onBoth(t, func(w *world) {
		w.db.set("k", "old")
		a := w.start(readthrough.WithMaxLoads(1))
		a.cut()
		fetch := w.db.stall()
		early := a.begin(w.Context(), "k")
		fetch.reached()
		w.db.set("k", "new")
		var late []reading
		for range 100 {
			late = append(late, a.begin(w.Context(), "k"))
		}
		a.joined(99)
		fetch.open()
		early.want("old")
		for _, r := range late {
			r.want("new")
		}
		w.wantFetches("k", 2)
	})
}

func TestWithoutRedisAStuckFetchDoesNotHoldUpItsKey(t *testing.T) {
	t.Parallel()
	w := miniWorld(t)
	w.db.set("k", "v")
	a, fetch := w.start(readthrough.WithLoadTimeout(time.Hour)), w.db.stall()
	a.cut()
	a.begin(t.Context(), "k")
	fetch.reached()
	a.want("k", "v")
}

// crowd is a fetch that waits at a gate, and records how many ran at once.
type crowd struct {
	*gate
	now, most atomic.Int32
}

func (c *crowd) fetch(ctx context.Context, key string) (string, error) {
	defer c.now.Add(-1)
	for n := c.now.Add(1); ; {
		if most := c.most.Load(); n <= most || c.most.CompareAndSwap(most, n) {
			break
		}
	}
	c.pass(ctx)
	return key, ctx.Err()
}

func TestFetchesAreCappedAndOneCallTakesAQuarter(t *testing.T) {
	onBoth(t, func(w *world) {
		c := &crowd{gate: newGate(w.T)}
		a := open(w, c.fetch, readthrough.WithMaxLoads(8))
		batch := background(func() error { _, err := a.GetMany(w.Context(), numbers(0, 50)); return err })
		eventually(w.T, "the batch runs", func() bool { return c.now.Load() == 2 })
		for i := range int32(6) { // each of the other slots is free
			defer a.begin(w.Context(), "free"+strconv.Itoa(int(i))).want("free" + strconv.Itoa(int(i)))
			eventually(w.T, "a Get runs", func() bool { return c.now.Load() == 3+i })
		}
		for _, key := range numbers(100, 120) {
			defer a.begin(w.Context(), key).want(key)
			eventually(w.T, "a Get has its lease", func() bool { return w.stored(key) })
		}
		c.open()
		must(w.T, receive(w.T, batch))
		equal(w.T, "fetches at once", c.most.Load(), 8)
	})
}

func TestLoadTimeout(t *testing.T) {
	onBoth(t, func(w *world) {
		stuck := newGate(w.T)
		a := open(w, func(context.Context, string) (string, error) {
			stuck.pass(context.Background()) // it ignores its context, and so keeps its slot
			return "late", nil
		}, readthrough.WithMaxLoads(1), readthrough.WithLoadTimeout(200*time.Millisecond))
		eventually(w.T, "a fetch is stuck", func() bool {
			a.want("first", context.DeadlineExceeded)
			return isClosed(stuck.arrived)
		})
		a.want("second", readthrough.ErrOverloaded)
		equal(w.T, "stored", w.stored("first") || w.stored("second"), false)
		equal(w.T, "overloads", a.Stats().Overloads, 1)
		stuck.open()
	})
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func TestQueuedLoadThatNobodyWaitsForIsDropped(t *testing.T) {
	onBoth(t, func(w *world) {
		a, fetch := w.start(readthrough.WithMaxLoads(1), readthrough.WithLoadTimeout(time.Hour)), w.db.stall()
		running := a.begin(w.Context(), "running")
		fetch.reached()
		ctx, cancel := context.WithCancel(w.Context())
		first, second := a.begin(ctx, "queued"), a.begin(ctx, "queued")
		a.joined(1)
		cancel()
		first.want(context.Canceled)
		second.want(context.Canceled)
		eventually(w.T, "its lease is released", func() bool { return !w.stored("queued") })
		fetch.open()
		running.want(absent)
		w.wantFetches("queued", 0)
	})
}

func TestFetchMayCallItsOwnLoader(t *testing.T) {
	onBoth(t, func(w *world) {
		var a *instance[int]
		a = open(w, func(ctx context.Context, key string) (int, error) {
			n, err := strconv.Atoi(key)
			if err != nil {
				return a.Get(ctx, map[string]string{"self": "self", "ping": "pong", "pong": "ping"}[key])
			} else if n < 2 {
				return n, nil
			}
			below, err := a.GetMany(ctx, numbers(n-2, n))
			return below[strconv.Itoa(n-2)] + below[strconv.Itoa(n-1)], err
		}, readthrough.WithMaxLoads(1), readthrough.WithLoadTimeout(time.Hour))
		equal(w.T, "Fibonacci", a.wantMany([]string{"12", "11", "5"}, 3)["12"], 144)
		equal(w.T, "fetches", a.Stats().Fetches, 13)
		for _, ctx := range []context.Context{w.Context(), readthrough.Bypass(w.Context())} {
			for _, key := range []string{"self", "ping"} {
				_, failed := receive(w.T, a.begin(ctx, key).result).(error)
				equal(w.T, key+" fails", failed, true)
			}
		}
	})
}
