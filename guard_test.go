package readthrough_test

import (
	"context"
	"errors"
	"iter"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/readthrough/readthrough"
)

// onEachGuard runs a test with each kind of guard, on both servers, over the rows "0" to "99".
func onEachGuard(t *testing.T, test func(w *world, guard readthrough.Option)) {
	t.Parallel()
	type listing = func(context.Context) iter.Seq2[string, error]
	for name, guard := range map[string]func(listing) readthrough.Option{
		"bloom":  func(keys listing) readthrough.Option { return readthrough.WithBloom(keys, 1000, 1e-6) },
		"bitmap": readthrough.WithBitmap[string],
		"index":  readthrough.WithIndex[string],
	} {
		t.Run(name, func(t *testing.T) {
			onBoth(t, func(w *world) {
				w.db.fill(100)
				test(w, guard(w.db.keys))
			})
		})
	}
}

// rejects reports whether the guard rejects a key.
func (in *instance[T]) rejects(key string) bool {
	before := in.Stats().Rejected
	_, _ = in.Get(in.t.Context(), key)
	return in.Stats().Rejected > before
}

// guarding waits until the guard rejects a key that never existed.
func (in *instance[T]) guarding() {
	in.t.Helper()
	n := 5000
	eventually(in.t, "the guard rejects", func() bool { n++; return in.rejects(numbers(n, n+1)[0]) })
}

func TestGuardIsBuiltOnceAndStopsAbsentKeys(t *testing.T) {
	onEachGuard(t, func(w *world, guard readthrough.Option) {
		fleet := []*instance[string]{open(w, w.db.fetch, guard), open(w, w.db.fetch, guard), open(w, w.db.fetch, guard)}
		for _, in := range fleet {
			in.ready()
			in.wantMany(numbers(0, 300), 100)
			equal(w.T, "rejected", in.Stats().Rejected, 200)
		}
		w.wantFetches("200", 0)
		equal(w.T, "stored", w.stored("200"), false)
		equal(w.T, "listings", w.db.listed(), 1)
	})
}

func TestBloomLetsThroughNoMoreThanItsRate(t *testing.T) {
	onBoth(t, func(w *world) {
		w.db.fill(10_000)
		a := w.start(readthrough.WithBloom(w.db.keys, 10_000, 0.01))
		a.takeTrips()
		for _, key := range numbers(10_000, 20_000) {
			_, err := a.Get(w.Context(), key)
			wantError(w.T, err, readthrough.ErrNotFound)
		}
		s := a.Stats()
		if reads := a.takeTrips()["mget"]; reads > 140 || s.Fetches != uint64(reads) || s.GuardFill < 0.95 || s.GuardFill > 1.05 {
			w.Errorf("%d reads, %d fetches and a fill of %.2f, want about 100, 100 and 1", reads, s.Fetches, s.GuardFill)
		}
	})
}

func TestInsertPassesEveryGuardAtOnce(t *testing.T) {
	onEachGuard(t, func(w *world, guard readthrough.Option) {
		a, b, unguarded := w.start(guard), w.start(guard), w.start()
		for i, key := range numbers(100, 130) {
			b.want(key, absent)
			w.db.set(key, "v")
			[]*instance[string]{a, unguarded}[i%2].invalidate(key)
			b.want(key, "v")
		}
		w.start(guard).wantMany(numbers(100, 130), 30)
	})
}

func TestSecondWriterOfAKeyStillWaitsForFollowers(t *testing.T) {
	onBoth(t, func(w *world) {
		follower := w.start(readthrough.WithBloom(w.db.keys, 1000, 1e-6))
		first, second := w.start(), w.start()
		w.db.set("k", "v")
		follower.freeze()
		published := first.delayReply(w.T, "followers")
		done := background(func() error { return first.Invalidate(w.Context(), "k") })
		published.reached() // the bits are set in Redis, and the follower hasn't heard
		second.invalidate("k")
		equal(w.T, "the guard", follower.Stats().Guard, readthrough.GuardWaiting)
		published.open()
		must(w.T, receive(w.T, done))
	})
}

func TestRowInsertedDuringARebuildPasses(t *testing.T) {
	onEachGuard(t, func(w *world, guard readthrough.Option) {
		a, b, listing := w.start(guard), w.start(guard), w.db.stall()
		w.db.remove("7")
		w.db.set("300", "imported")
		done := background(func() error { return a.RebuildGuard(w.Context()) })
		listing.reached()
		w.db.set("200", "v")
		w.start().invalidate("200")
		listing.open()
		must(w.T, receive(w.T, done))
		b.want("300", "imported")
		for _, in := range []*instance[string]{a, b} {
			in.ready()
			in.want("200", "v")
			equal(w.T, "rejects the deleted row", in.rejects("7"), true)
		}
	})
}

func TestRowOfAWriterThatDiesDuringARebuildPasses(t *testing.T) {
	onEachGuard(t, func(w *world, guard readthrough.Option) {
		a, writer := w.start(guard), w.start()
		err := writer.Write(w.Context(), func(context.Context) error {
			writer.intercept("clear", refuse) // no renewal adds the key again
			must(w.T, a.RebuildGuard(w.Context()))
			w.db.set("200", "v")
			writer.cut()
			return nil
		}, "200")
		wantError(w.T, err, readthrough.ErrInvalidationPending)
		a.want("200", "v")
	})
}

func TestFailedListingIsNeverSwappedIn(t *testing.T) {
	onEachGuard(t, func(w *world, guard readthrough.Option) {
		w.db.failWith(errDatabase)
		a := open(w, constant("v"), guard)
		eventually(w.T, "WaitReady names the cause", func() bool {
			ctx, cancel := context.WithTimeout(w.Context(), 10*time.Millisecond)
			defer cancel()
			return errors.Is(a.WaitReady(ctx), errDatabase)
		})
		a.wantMany(numbers(0, 100), 100)
		w.db.failWith(nil)
		a.ready()

		w.db.failWith(errDatabase)
		wantError(w.T, a.RebuildGuard(w.Context()), errDatabase)
		a.wantMany(numbers(0, 100), 100)
		a.guarding()
	})
}

func TestListingThatPanicsOrStopsSilentlyIsNeverSwappedIn(t *testing.T) {
	onBoth(t, func(w *world) {
		w.db.fill(100)
		ctx, cancel := context.WithCancel(w.Context())
		mishaps := make(chan func(), 1)
		a := w.start(readthrough.WithBitmap(func(ctx context.Context) iter.Seq2[string, error] {
			select {
			case mishap := <-mishaps:
				mishap()
				<-ctx.Done()
				return sequence()
			default:
				return w.db.keys(ctx)
			}
		}))
		mishaps <- func() { panic("boom") }
		if err := a.RebuildGuard(ctx); err == nil || !strings.Contains(err.Error(), "boom") {
			w.Errorf("RebuildGuard = %v, want the panic", err)
		}
		mishaps <- cancel
		wantError(w.T, a.RebuildGuard(ctx), context.Canceled)
		eventually(w.T, "the build ends", func() bool { return w.admin.Exists(w.Context(), "rt:{t}:guard:next").Val() == 0 })
		a.wantMany(numbers(0, 100), 100)
	})
}

func TestBuilderThatWakesLateSwapsNothing(t *testing.T) {
	onEachGuard(t, func(w *world, guard readthrough.Option) {
		a, b, listing := w.start(guard), w.start(guard), w.db.stall()
		late := background(func() error { return a.RebuildGuard(w.Context()) })
		listing.reached()
		w.admin.Del(w.Context(), "rt:{t}:guard:next") // its lock runs out
		w.db.set("200", "v")
		b.invalidate("200")

		second := w.db.stall()
		done := background(func() error { return b.RebuildGuard(w.Context()) })
		second.reached()
		listing.open()
		equal(w.T, "the late build fails", receive(w.T, late) != nil, true)
		a.want("200", "v")
		second.open()
		must(w.T, receive(w.T, done))
		a.ready()
		a.want("200", "v")
	})
}

func TestDeadBuilderIsReplaced(t *testing.T) {
	onEachGuard(t, func(w *world, guard readthrough.Option) {
		listing := w.db.stall()
		dead := open(w, w.db.fetch, guard)
		listing.reached()
		dead.cut()
		b := open(w, w.db.fetch, guard)
		b.want("7", "v7")
		eventually(w.T, "another builds", func() bool { w.pass(5 * time.Second); return w.db.listed() > 1 })
		b.guarding()
		b.wantMany(numbers(0, 100), 100)
	})
}

func TestLostControlKeyHidesNoRow(t *testing.T) {
	for _, lose := range [][]any{{"del", "rt:{t}:guard"}, {"del", "rt:{t}:feed"}, {"del", "rt:{t}:guard:fresh"}, {"flushall"},
		{"set", "rt:{t}:guard", "foreign"}, {"set", "rt:{t}:feed", "foreign"}} {
		t.Run(strings.TrimPrefix(lose[min(1, len(lose)-1)].(string), "rt:{t}:")+" "+lose[0].(string), func(t *testing.T) {
			onEachGuard(t, func(w *world, guard readthrough.Option) {
				a, writer := w.start(guard), w.start()
				writer.invalidate("0")
				must(w.T, w.admin.Do(w.Context(), lose...).Err())
				w.db.set("200", "v")
				writer.invalidate("200")
				a.want("200", "v")
				eventually(w.T, "it is rebuilt", func() bool { a.want("7", "v7"); return w.db.listed() > 1 })
				a.guarding()
				a.wantMany(append(numbers(0, 100), "200"), 101)
			})
		})
	}
}

func TestRestartFromAnOlderSnapshotHidesNoRow(t *testing.T) {
	t.Parallel()
	w := realWorld(t)
	w.db.fill(100)
	a := w.start(readthrough.WithBloom(w.db.keys, 1000, 1e-6))
	must(t, w.admin.Save(t.Context()).Err())
	w.db.set("200", "v")
	a.invalidate("200")
	must(t, a.Close())
	must(t, w.real.Restart())
	w.start(readthrough.WithBloom(w.db.keys, 1000, 1e-6)).want("200", "v")
}

func TestResubscriptionWithoutINFOAsksForARebuild(t *testing.T) {
	t.Parallel()
	w := miniWorld(t)
	a := w.start(readthrough.WithBloom(w.db.keys, 1000, 1e-6))
	a.cut()
	eventually(t, "the feed is lost", func() bool { return !a.Stats().Following })
	w.db.set("200", "v") // as if a restart had lost its add
	a.mend()
	a.ready()
	a.want("200", "v")
}

func TestCutBloomFilterIsRebuilt(t *testing.T) {
	onBoth(t, func(w *world) {
		w.db.fill(100)
		guard := readthrough.WithBloom(w.db.keys, 1000, 1e-6)
		must(w.T, w.start(guard).Close())
		w.admin.Set(w.Context(), "rt:{t}:guard", w.admin.Get(w.Context(), "rt:{t}:guard").Val()[:100], 0)
		w.start(guard).wantMany(numbers(0, 100), 100)
	})
}

func TestStoredGuardWinsUntilTheNextRebuild(t *testing.T) {
	onBoth(t, func(w *world) {
		w.db.fill(100)
		small, large := w.start(readthrough.WithBloom(w.db.keys, 1000, 1e-6)), w.start(readthrough.WithBloom(w.db.keys, 50_000, 1e-3))
		indexed := w.start(readthrough.WithIndex(w.db.keys))
		before := small.Stats().GuardBytes
		for i, builder := range []*instance[string]{nil, large, indexed} {
			if builder != nil {
				must(w.T, builder.RebuildGuard(w.Context()))
			}
			for j, in := range []*instance[string]{small, large, indexed} {
				in.ready()
				key := numbers(200, 300)[3*i+j]
				w.db.set(key, "v")
				in.invalidate(key)
				small.want(key, "v")
				large.want(key, "v")
				bytes := in.Stats().GuardBytes
				equal(w.T, "the guard's size", []bool{bytes == before, bytes > before, bytes == 0}[i], true)
			}
		}
	})
}

func TestGuardIsRebuiltOnScheduleOncePerFleet(t *testing.T) {
	onEachGuard(t, func(w *world, guard readthrough.Option) {
		a, b := w.start(guard), w.start(guard)
		w.db.set("200", "inserted behind the cache's back")
		w.pass(time.Hour)
		for _, in := range []*instance[string]{a, b} {
			eventually(w.T, "the row passes", func() bool { return !in.rejects("200") })
			in.guarding()
		}
		equal(w.T, "listings", w.db.listed(), 2)
	})
}

func TestOutgrownBloomFilterIsRebuiltLarger(t *testing.T) {
	onBoth(t, func(w *world) {
		w.db.fill(100)
		a := w.start(readthrough.WithBloom(w.db.keys, 1, 0.01))
		before := a.Stats()
		if before.GuardFill > 1 {
			w.Fatalf("the first build has a fill of %v", before.GuardFill)
		}
		a.invalidate(w.db.fill(1000)...)
		eventually(w.T, "it grows", func() bool { s := a.Stats(); return s.GuardBytes > before.GuardBytes && s.GuardFill <= 1.2 })
		a.wantMany(numbers(900, 1000), 100)
	})
}

func TestBitmapPassesIDsThatItCannotHold(t *testing.T) {
	onBoth(t, func(w *world) {
		odd := []string{"-1", "007", "+7", "x", "", "268435456", "99999999999999999999"}
		held := []string{"0", "63", "64", "1048575", "1048576", "3000001"} // across words and chunks
		for _, key := range held {
			w.db.set(key, "v")
		}
		w.start(readthrough.WithBitmap(w.db.keys))
		w.db.set("3000071", "v")
		w.start().invalidate("3000071") // it grows the bitmap by less than a word
		b := w.start(readthrough.WithBitmap(w.db.keys))
		for _, key := range slices.Concat(odd, held, []string{"3000071"}) {
			equal(w.T, "rejects "+key, b.rejects(key), false)
		}
		for _, key := range []string{"1", "62", "65", "3000000", "268435455"} {
			equal(w.T, "rejects "+key, b.rejects(key), true)
		}
	})
}

func TestDeletedRowLeavesTheIndex(t *testing.T) {
	onBoth(t, func(w *world) {
		w.db.set("k", "v")
		a := w.start(readthrough.WithIndex(w.db.keys))
		w.db.remove("k")
		a.invalidate("k")
		a.want("k", absent)
		w.pass(time.Minute)
		equal(w.T, "rejected", a.rejects("k"), true)
		_, _, err := a.Peek(w.Context(), "k")
		wantError(w.T, err, readthrough.ErrNotFound)
		w.wantFetches("k", 1)
	})
}

func TestLateIndexRemovalDoesNotHideARowCreatedAgain(t *testing.T) {
	onBoth(t, func(w *world) {
		w.db.set("k", "v")
		a, b := w.start(readthrough.WithIndex(w.db.keys)), w.start()
		w.db.remove("k")
		fetch := w.db.stall()
		slow := a.begin(w.Context(), "k")
		fetch.reached()
		removal := a.delayRequest(w.T, "index")
		fetch.open()
		removal.reached()
		w.db.set("k", "again")
		b.invalidate("k")
		removal.open()
		slow.want(absent)
		a.want("k", "again")
	})
}

func TestRebuildWithoutAGuardIsAnError(t *testing.T) {
	if err := miniWorld(t).start().RebuildGuard(t.Context()); err == nil || !strings.Contains(err.Error(), "WithBloom") {
		t.Errorf("RebuildGuard = %v", err)
	}
}
