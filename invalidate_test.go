package readthrough_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/readthrough/readthrough"
)

func refuse(redis.Cmder, func() error) error { return errCut }

func (in *instance[T]) landed() {
	in.t.Helper()
	eventually(in.t, "nothing is pending", func() bool { return in.Stats().PendingInvalidations == 0 })
}

func TestEveryInvalidationOvertakesALoad(t *testing.T) {
	onEachInvalidation(t, func(w *world, invalidate invalidation) {
		a, fetch := w.start(withTags, withLocal), w.db.stall()
		slow := a.begin(w.Context(), "a/1")
		fetch.reached()
		w.db.set("a/1", "new")
		must(w.T, invalidate(w.Context(), w.start(withTags)))
		a.want("a/1", "new")
		fetch.open()
		slow.want("old")
		a.want("a/1", "new")
	})
}

func TestFailedInvalidationIsReportedAndRetried(t *testing.T) {
	onEachInvalidation(t, func(w *world, invalidate invalidation) {
		w.db.set("b/1", "other")
		a, b := w.start(withTags, withLocal), w.start(withTags, withLocal)
		a.local("a/1", "old")
		b.local("a/1", "old")
		a.want("b/1", "other")
		for _, step := range []string{"clear", "publish"} {
			a.intercept(step, refuse)
			w.db.set("a/1", step)
			wantError(w.T, invalidate(w.Context(), a), readthrough.ErrInvalidationPending)
			a.want("a/1", step)
			a.want("b/1", "other")
			a.intercept(step, nil)
			a.landed()
			b.local("a/1", step)
		}
		w.wantFetches("b/1", 1)
	})
}

func TestPendingInsertPassesThisInstancesGuard(t *testing.T) {
	onEachGuard(t, func(w *world, guard readthrough.Option) {
		a := w.start(guard)
		a.intercept("clear", refuse)
		w.db.set("200", "v")
		wantError(w.T, a.Invalidate(w.Context(), "200"), readthrough.ErrInvalidationPending)
		a.want("200", "v")
	})
}

func TestInvalidationLandsAfterItsContextHasEnded(t *testing.T) {
	onBoth(t, func(w *world) {
		w.db.set("k", "old")
		a, b := w.start(), w.start()
		b.want("k", "old")
		ctx, cancel := context.WithCancel(w.Context())
		w.db.set("k", "new")
		cancel()
		err := a.Invalidate(ctx, "k")
		wantError(w.T, err, readthrough.ErrInvalidationPending)
		wantError(w.T, err, context.Canceled)
		a.landed()
		b.want("k", "new")
	})
}

func TestKeyThatFailsAgainDuringItsRetryStaysPending(t *testing.T) {
	onBoth(t, func(w *world) {
		a, b := w.start(), w.start()
		ended, cancel := context.WithCancel(w.Context())
		cancel()
		retry := a.delayReply(w.T, "publish")
		w.db.set("k", "first")
		wantError(w.T, a.Invalidate(ended, "k"), readthrough.ErrInvalidationPending)
		retry.reached()
		b.want("k", "first")
		w.db.set("k", "second")
		wantError(w.T, a.Invalidate(ended, "k"), readthrough.ErrInvalidationPending)
		retry.open()
		a.landed()
		b.want("k", "second")
	})
}

func TestFullRetryQueueClearsTheLoaderAndRebuildsItsGuard(t *testing.T) {
	onBoth(t, func(w *world) {
		w.db.set("k", "old")
		a, b := w.start(), w.start(withLocal, readthrough.WithBloom(w.db.keys, 1000, 1e-6))
		b.local("k", "old")
		w.db.set("k", "new")
		w.db.set("5", "inserted")
		a.cut()
		wantError(w.T, a.Invalidate(w.Context(), append(numbers(0, 70_000), "k")...), readthrough.ErrInvalidationPending)
		equal(w.T, "pending", a.Stats().PendingInvalidations, 2)
		a.mend()
		a.landed()
		b.want("k", "new")
		b.want("5", "inserted")
		b.guarding()
	})
}

func TestTagsCostNoRoundTripAndSpareOtherEntries(t *testing.T) {
	onBoth(t, func(w *world) {
		keys := []string{"a/1", "a/2", "b/1"}
		a := w.start(withTags, readthrough.WithBatchFetch(w.db.fetchMany))
		fetches := func() string {
			a.wantMany(keys, 0)
			return fmt.Sprint(w.db.count("a/1"), w.db.count("a/2"), w.db.count("b/1"))
		}
		equal(w.T, "fetches", fetches(), "1 1 1")
		a.takeTrips()
		equal(w.T, "fetches", fetches(), "1 1 1")
		must(w.T, a.InvalidateTags(w.Context(), "a", "unused"))
		equal(w.T, "a hit and an invalidation", fmt.Sprint(a.takeTrips()), "map[clear:1 mget:1 publish:1]")
		equal(w.T, "fetches", fetches(), "2 2 1")
		w.admin.Del(w.Context(), "rt:{t}:tag:all") // evicted
		equal(w.T, "fetches", fetches(), "3 3 2")
	})
}

func TestStampLastsAsLongAsItsEntries(t *testing.T) {
	onBoth(t, func(w *world) {
		w.db.set("a/1", "v")
		a := w.start(withTags, readthrough.WithTTL(24*time.Hour))
		a.want("a/1", "v")
		w.pass(20 * time.Hour)
		a.want("a/1", "v")
		w.wantFetches("a/1", 1)
		w.pass(5 * time.Hour)
		equal(w.T, "keys left", len(w.admin.Keys(w.Context(), "*").Val()), 0)
	})
}

func TestResentStampDoesNotBringBackOldEntries(t *testing.T) {
	onBoth(t, func(w *world) {
		w.db.set("a/1", "old")
		a := w.start(withTags)
		stamp := a.record("stamp")
		a.want("a/1", "old")
		w.db.set("a/1", "new")
		must(w.T, a.InvalidateTags(w.Context(), "a"))
		must(w.T, w.admin.Do(w.Context(), receive(w.T, stamp)...).Err())
		a.want("a/1", "new")
	})
}

func TestPrefixIsPlainText(t *testing.T) {
	onBoth(t, func(w *world) {
		a := w.start()
		w.admin.Set(w.Context(), "rt:t2:x", "another Loader's", 0)
		must(w.T, a.Block(w.Context(), time.Hour, "blocked"))
		for _, prefix := range []string{"*", "a*", "[a-z]", "a?", `\`, `a\E`, "\xff\xfe", "é", "a\n", "{a}"} {
			inside := []string{prefix, prefix + "\n\xff"}
			a.wantMany(append(inside, "ab", "b"), 0)
			must(w.T, a.InvalidatePrefix(w.Context(), prefix))
			got := [...]bool{w.stored(inside[0]), w.stored(inside[1]), w.stored("ab"), w.stored("b")}
			equal(w.T, fmt.Sprintf("stored after %q", prefix), got, [...]bool{false, false, true, true})
		}
		a.wantMany(numbers(0, 30), 0)
		must(w.T, a.InvalidatePrefix(w.Context(), ""))
		equal(w.T, "keys left", w.admin.DBSize(w.Context()).Val(), 2)
		a.want("blocked", readthrough.ErrBlocked)
		equal(w.T, "KEYS commands", a.takeTrips()["keys"], 0)
	})
}

func TestSourceLagStoresNothingForAWhile(t *testing.T) {
	onEachInvalidation(t, func(w *world, invalidate invalidation) {
		a := w.start(withTags, withLocal, readthrough.WithSourceLag(time.Hour))
		must(w.T, invalidate(w.Context(), a))
		a.want("a/1", "old") // the replica is behind
		w.db.set("a/1", "new")
		a.want("a/1", "new")
		w.pass(time.Hour)
		a.local("a/1", "new")
	})
}

func TestRefreshLoadsTheNewValue(t *testing.T) {
	onBoth(t, func(w *world) {
		w.db.set("k", "old")
		a := w.start()
		a.want("k", "old")
		w.db.set("k", "new")
		must(w.T, a.Refresh(w.Context(), "k", "none"))
		equal(w.T, "Peek", fmt.Sprint(a.Peek(w.Context(), "k")), "newtrue <nil>")
		w.db.failWith(errDatabase)
		err := a.Refresh(w.Context(), "k")
		wantError(w.T, err, errDatabase)
		equal(w.T, "pending, stored", errors.Is(err, readthrough.ErrInvalidationPending) || w.stored("k"), false)
	})
}

func TestBlock(t *testing.T) {
	onBoth(t, func(w *world) {
		w.db.set("k", "v")
		a, b := w.start(), w.start(withLocal, readthrough.WithBloom(w.db.keys, 1000, 1e-6))
		b.local("k", "v")
		must(w.T, a.Block(w.Context(), time.Hour, "k", "none"))
		b.want("k", readthrough.ErrBlocked)
		b.want("none", absent) // the guard comes first
		b.wantMany([]string{"k"}, 0)

		a.invalidate("k")
		must(w.T, a.Write(w.Context(), func(context.Context) error { b.want("k", readthrough.ErrBlocked); return nil }, "k"))
		b.want("k", readthrough.ErrBlocked)
		must(w.T, a.Unblock(w.Context(), "k"))
		b.local("k", "v")

		must(w.T, a.Block(w.Context(), time.Minute, "k"))
		w.pass(time.Minute)
		b.want("k", "v")

		equal(w.T, "a block of no time fails", a.Block(w.Context(), 0, "k") != nil, true)
		a.cut()
		if err := a.Block(w.Context(), time.Hour, "k"); err == nil || errors.Is(err, readthrough.ErrInvalidationPending) {
			w.Errorf("Block without Redis = %v", err)
		}
	})
}

func TestBlockEndsWhileAnotherHolderStays(t *testing.T) {
	onBoth(t, func(w *world) {
		w.db.set("k", "v")
		a := w.start(readthrough.WithSourceLag(time.Hour))
		a.invalidate("k")
		must(w.T, a.Block(w.Context(), 20*time.Millisecond, "k"))
		eventually(w.T, "the block ends", func() bool { _, err := a.Get(w.Context(), "k"); return err == nil })
	})
}
