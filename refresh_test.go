package readthrough_test

import (
	"testing"
	"time"

	"github.com/readthrough/readthrough"
)

// start starts an instance whose values live for an hour of the clock's time.
func (c *clock) start(opts ...readthrough.Option) *instance[string] {
	return c.w.start(c.option(), readthrough.WithTTL(time.Hour), readthrough.WithJitter(0), readthrough.WithOptions(opts...))
}

func TestRefreshAheadKeepsAHotKeyHitting(t *testing.T) {
	for name, tier := range map[string]readthrough.Option{
		"redis": {}, "local": readthrough.WithOptions(withLocal, withTags, readthrough.WithLocalTTL(time.Hour)),
	} {
		t.Run(name, func(t *testing.T) {
			onBoth(t, func(w *world) {
				w.db.set("k", "old")
				c := &clock{w: w}
				a, b := c.start(tier, readthrough.WithRefreshAhead(0.8)), c.start(tier, readthrough.WithRefreshAhead(0.8))
				a.want("k", "old")
				w.db.set("k", "new")
				c.advance(45 * time.Minute)
				a.want("k", "old")

				fetch := w.db.stall()
				c.advance(5 * time.Minute)
				a.want("k", "old")
				fetch.reached()
				a.want("k", "old")
				b.want("k", "old")
				fetch.open()
				eventually(w.T, "it is refreshed", func() bool { v, _ := b.Get(w.Context(), "k"); return v == "new" })
				c.advance(30 * time.Minute)
				a.want("k", "new")
				w.wantFetches("k", 2)
				equal(w.T, "misses", a.Stats().Misses()+b.Stats().Misses(), 1)
			})
		})
	}
}

func TestFailedRefreshKeepsTheValueUntilItExpires(t *testing.T) {
	onBoth(t, func(w *world) {
		w.db.set("k", "v")
		c := &clock{w: w}
		a := c.start(readthrough.WithRefreshAhead(0.5))
		a.want("k", "v")
		w.db.failWith(errDatabase)
		c.advance(40 * time.Minute)
		release := a.delayReply(w.T, "swap")
		a.want("k", "v")
		release.reached()
		release.open()
		w.start().want("k", "v")
		c.advance(21 * time.Minute)
		a.want("k", errDatabase)
	})
}

func TestStaleOnError(t *testing.T) {
	onBoth(t, func(w *world) {
		w.db.set("k", "old")
		c := &clock{w: w}
		a := c.start(withLocal, readthrough.WithStaleOnError(time.Hour))
		a.want("k", "old")
		w.db.set("k", "new")
		c.advance(70 * time.Minute)
		a.want("k", "new") // an expired value isn't served while the database works

		w.db.failWith(errDatabase)
		c.advance(70 * time.Minute)
		a.want("k", "new")
		a.want("k", "new")
		equal(w.T, "stale", a.Stats().Stale, 2)
		c.advance(51 * time.Minute)
		a.want("k", errDatabase)
	})
}

func TestInvalidatedValueIsNeverServedStale(t *testing.T) {
	for _, during := range []string{"claim", "fetch"} {
		for _, name := range []string{"key", "tag", "prefix"} {
			t.Run(name+" during the "+during, func(t *testing.T) {
				onBoth(t, func(w *world) {
					w.db.set("a/1", "old")
					c := &clock{w: w}
					a := c.start(withTags, readthrough.WithStaleOnError(time.Hour))
					a.want("a/1", "old")
					c.advance(70 * time.Minute)
					w.db.failWith(errDatabase)

					var pause *gate
					if during == "claim" {
						pause = a.delayRequest(w.T, "claim")
					} else {
						pause = w.db.stall()
					}
					slow := a.begin(w.Context(), "a/1")
					pause.reached()
					must(w.T, invalidations[name](w.Context(), w.start(withTags)))
					pause.open()
					slow.want(errDatabase)
					a.want("a/1", errDatabase)
				})
			})
		}
	}
}
