package readthrough_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/readthrough/readthrough"
)

func TestHitIsOnePlainRead(t *testing.T) {
	onBoth(t, func(w *world) {
		w.db.set("k", "v")
		a := w.start()
		a.want("k", "v")
		equal(w.T, "a miss", fmt.Sprint(a.takeTrips()), "map[claim:1 mget:1 swap:1]")
		a.want("k", "v")
		equal(w.T, "a hit", fmt.Sprint(a.takeTrips()), "map[mget:1]")
		w.start().want("k", "v")
		w.wantFetches("k", 1)
	})
}

func TestOvertakenLoadStoresNothing(t *testing.T) {
	for _, old := range []string{"old", absent} {
		t.Run(old, func(t *testing.T) {
			onBoth(t, func(w *world) {
				if old != absent {
					w.db.set("k", old)
				}
				a, b := w.start(), w.start()
				fetch := w.db.stall()
				slow := a.begin(w.Context(), "k")
				fetch.reached()
				w.db.set("k", "new")
				b.invalidate("k")
				fetch.open()
				slow.want(old)

				equal(w.T, "stored", w.stored("k"), false)
				a.want("k", "new")
			})
		})
	}
}

func TestLateReaderDoesNotJoinTheOldLoadNorLendItALease(t *testing.T) {
	onBoth(t, func(w *world) {
		w.db.set("k", "old")
		a := w.start()
		first, second := w.db.stall(), w.db.stall()
		early := a.begin(w.Context(), "k")
		first.reached()
		w.db.set("k", "new")
		w.start().invalidate("k")

		late := a.begin(w.Context(), "k")
		second.reached() // the same instance now has a second lease on the key
		first.open()
		early.want("old")
		if value, cached, _ := a.Peek(w.Context(), "k"); cached {
			w.Fatalf("the first load stored %q under the second's lease", value)
		}
		second.open()
		late.want("new")
		a.want("k", "new")
		w.wantFetches("k", 2)
	})
}

func TestResentLeaseDoesNotBringBackItsToken(t *testing.T) {
	onBoth(t, func(w *world) {
		w.db.set("k", "old")
		a := w.start()
		claim, fetch := a.record("claim"), w.db.stall()
		slow := a.begin(w.Context(), "k")
		fetch.reached()
		w.db.set("k", "new")
		a.invalidate("k")
		must(w.T, w.admin.Do(w.Context(), receive(w.T, claim)...).Err())
		fetch.open()
		slow.want("old")
		a.want("k", "new")
	})
}

func TestStampedeOnEightInstancesIsOneFetch(t *testing.T) {
	for name, slow := range map[string]time.Duration{"quick": 0, "slower than a lease": 3 * time.Second} {
		t.Run(name, func(t *testing.T) {
			onBoth(t, func(w *world) {
				if w.mini != nil {
					w.mini.ClockTTL(true)
				}
				w.db.set("k", "v")
				fetch := w.db.stall()
				var readers []reading
				for range 8 {
					in := w.start()
					for range 100 {
						readers = append(readers, in.begin(w.Context(), "k"))
					}
				}
				fetch.reached()
				time.AfterFunc(slow, fetch.open)
				for _, r := range readers {
					r.want("v")
				}
				w.wantFetches("k", 1)
			})
		})
	}
}

func TestLeaseOfADeadOwnerIsTakenOver(t *testing.T) {
	onBoth(t, func(w *world) {
		w.db.set("k", "v")
		a, fetch := w.start(), w.db.stall()
		a.begin(w.Context(), "k")
		fetch.reached()
		a.cut()
		if ttl := w.ttl("k"); ttl > 2*time.Second || ttl == -1 {
			w.Fatalf("the lease lasts %v", ttl)
		}
		b := w.start()
		b.want("k", "v")
		b.want("k", "v")
		w.wantFetches("k", 2)
	})
}

func TestConstantWritesDoNotStarveAReader(t *testing.T) {
	onBoth(t, func(w *world) {
		w.db.set("k", "v")
		a, reader := w.start(), w.start()
		claim, fetch := a.record("claim"), w.db.stall()
		a.begin(w.Context(), "k")
		fetch.reached()
		another := receive(w.T, claim)
		// Before each look of the reader's, the lease is invalidated and someone else takes a new one.
		reader.intercept("mget", func(_ redis.Cmder, send func() error) error {
			w.admin.Del(w.Context(), "rt:t:k")
			w.admin.Do(w.Context(), another...)
			return send()
		})
		reader.want("k", "v")
	})
}

func TestCancelledCallerDoesNotFailTheOthers(t *testing.T) {
	onBoth(t, func(w *world) {
		w.db.set("k", "v")
		a, fetch := w.start(), w.db.stall()
		ctx, cancel := context.WithCancel(w.Context())
		first := a.begin(ctx, "k")
		fetch.reached()
		second := a.begin(w.Context(), "k")
		a.joined(1)
		cancel()
		first.want(context.Canceled)
		fetch.open()
		second.want("v")
		w.wantFetches("k", 1)
	})
}

func TestCallerThatLeavesDuringItsClaimFreesTheLease(t *testing.T) {
	onBoth(t, func(w *world) {
		a := w.start()
		ctx, cancel := context.WithCancel(w.Context())
		claim := a.delayReply(w.T, "claim")
		first := a.begin(ctx, "k")
		claim.reached()
		w.admin.Persist(w.Context(), "rt:t:k")
		cancel()
		first.want(context.Canceled)
		claim.open()
		eventually(w.T, "the lease is released", func() bool { return !w.stored("k") })
	})
}

func TestFetchHasTheCallersValuesButNotItsCancellation(t *testing.T) {
	type traceKey struct{}
	onBoth(t, func(w *world) {
		ctx, cancel := context.WithCancel(context.WithValue(w.Context(), traceKey{}, "trace"))
		a := open(w, func(ctx context.Context, _ string) (string, error) {
			cancel()
			return fmt.Sprint(ctx.Value(traceKey{}), " ", context.Cause(ctx)), nil
		})
		receive(w.T, a.begin(ctx, "k").result)
		a.want("k", "trace <nil>")
	})
}

func TestFailedFetchReachesAllWaitersAndIsNotStored(t *testing.T) {
	for want, fail := range map[string]func() error{
		"the database is down": func() error { return errDatabase },
		"panic: boom":          func() error { panic("boom") },
		"panic: sql: no rows":  func() error { panic(sql.ErrNoRows) },
		"Goexit":               func() error { runtime.Goexit(); return nil },
	} {
		t.Run(want, func(t *testing.T) {
			onBoth(t, func(w *world) {
				var calls atomic.Int32
				fetch := newGate(w.T)
				a := open(w, func(ctx context.Context, _ string) (string, error) {
					if calls.Add(1) > 1 {
						return "v", nil
					}
					fetch.pass(ctx)
					return "", fail()
				}, readthrough.WithMaxLoads(1))
				readers := []reading{a.begin(w.Context(), "k")}
				fetch.reached()
				readers = append(readers, a.begin(w.Context(), "k"), a.begin(w.Context(), "k"))
				a.joined(2)
				fetch.open()
				for _, r := range readers {
					if err, _ := receive(w.T, r.result).(error); err == nil || !strings.Contains(err.Error(), want) {
						w.Fatalf("Get = %v, want an error with %q", err, want)
					}
				}
				equal(w.T, "stored", w.stored("k"), false)
				a.want("k", "v")
				equal(w.T, "fetch errors", a.Stats().FetchErrors, 1)
			})
		})
	}
}

func TestNotFoundMatchesTheSameErrorsOnEveryPath(t *testing.T) {
	errNoRows := fmt.Errorf("no rows in result set: %w", sql.ErrNoRows) // as pgx's
	errNoRecord := errors.New("record not found")                       // as GORM's
	onBoth(t, func(w *world) {
		w.db.set("listed", "")
		opts := []readthrough.Option{readthrough.WithNotFound(errNoRecord), readthrough.WithBloom(w.db.keys, 100, 1e-9)}
		fetch := func(context.Context, string) (int, error) { return 0, fmt.Errorf("query: %w", errNoRows) }
		a, b := open(w, fetch, opts...), open(w, fetch, append(opts, readthrough.WithLocal(100))...)
		a.ready()
		b.ready()
		for _, step := range []struct {
			in  *instance[int]
			key string
		}{{a, "listed"}, {a, "listed"}, {b, "listed"}, {b, "listed"}, {a, "unlisted"}} {
			_, err := step.in.Get(w.Context(), step.key)
			for _, want := range []error{readthrough.ErrNotFound, sql.ErrNoRows, errNoRows, errNoRecord} {
				wantError(w.T, err, want)
			}
			equal(w.T, "matches another error", errors.Is(err, errDatabase), false)
		}
		s := a.Stats()
		equal(w.T, "fetched, cached and rejected", [3]uint64{s.Absent, s.NullHits, s.Rejected}, [3]uint64{1, 1, 1})
	})
}

func TestAbsentRowIsFetchedOncePerNullTTL(t *testing.T) {
	onBoth(t, func(w *world) {
		a := w.start()
		for range 5 {
			a.want("k", absent)
		}
		w.wantFetches("k", 1)
		w.pass(time.Minute)
		a.want("k", absent)
		w.wantFetches("k", 2)
	})
}

func ttlOf[T any](w *world, value T, opts ...readthrough.Option) time.Duration {
	w.Helper()
	in := open(w, func(context.Context, string) (T, error) { return value, nil }, opts...)
	in.invalidate("k")
	_, err := in.Get(w.Context(), "k")
	must(w.T, err)
	return w.ttl("k")
}

func TestTTLs(t *testing.T) {
	const none = -2
	always := func(d time.Duration) readthrough.Option {
		return readthrough.WithTTLFunc(func(int) time.Duration { return d })
	}
	onBoth(t, func(w *world) {
		for name, c := range map[string]struct{ got, least, most time.Duration }{
			"zero":            {ttlOf(w, 0), 8 * time.Minute, 10 * time.Minute},
			"false":           {ttlOf(w, false), 8 * time.Minute, 10 * time.Minute},
			"zero struct":     {ttlOf(w, struct{ A int }{}), 8 * time.Minute, 10 * time.Minute},
			"nil pointer":     {ttlOf(w, (*int)(nil)), time.Second, time.Minute},
			"empty slice":     {ttlOf(w, []int{}), time.Second, time.Minute},
			"empty map":       {ttlOf(w, map[int]int{}), time.Second, time.Minute},
			"empty string":    {ttlOf(w, ""), time.Second, time.Minute},
			"null TTL 0":      {ttlOf(w, "", readthrough.WithNullTTL(0)), none, none},
			"null within TTL": {ttlOf(w, "", readthrough.WithTTL(30*time.Second)), time.Second, 30 * time.Second},
			"TTL function":    {ttlOf(w, 1, always(time.Hour)), 50 * time.Minute, time.Hour},
			"longest TTL":     {ttlOf(w, 1, always(1<<63-1), readthrough.WithStaleOnError(time.Hour)), time.Hour, 1<<63 - 1},
			"TTL of 0":        {ttlOf(w, 1, always(0)), none, none},
			"negative TTL":    {ttlOf(w, 1, always(-1)), none, none},
			"a microsecond":   {ttlOf(w, 1, readthrough.WithTTL(time.Microsecond)), none, time.Millisecond},
		} {
			if c.got < c.least || c.got > c.most || c.got == -1 {
				w.Errorf("%s: the TTL is %v, want %v to %v", name, c.got, c.least, c.most)
			}
		}
	})
}

func TestJitterSpreadsTTLs(t *testing.T) {
	w := miniWorld(t)
	keys := w.db.fill(200)
	a := w.start(readthrough.WithTTL(100*time.Second), readthrough.WithJitter(0.5), readthrough.WithBatchFetch(w.db.fetchMany))
	must(t, a.Warm(t.Context(), sequence(keys...)))
	least, most := time.Hour, time.Duration(0)
	for _, key := range keys {
		least, most = min(least, w.ttl(key)), max(most, w.ttl(key))
	}
	if least < 50*time.Second || least > 60*time.Second || most < 90*time.Second || most > 100*time.Second {
		t.Errorf("TTLs run from %v to %v, want about 50s to 100s", least, most)
	}
}

func TestPeekNeverFetches(t *testing.T) {
	onBoth(t, func(w *world) {
		w.db.set("k", "v")
		a := w.start()
		peek := func(key string) string { return fmt.Sprint(a.Peek(w.Context(), key)) }
		equal(w.T, "a miss", peek("k"), "false <nil>")
		w.wantFetches("k", 0)
		a.want("k", "v")
		a.want("gone", absent)
		equal(w.T, "a hit", peek("k"), "vtrue <nil>")
		equal(w.T, "an absent row", peek("gone"), "false readthrough: not found")
	})
}

func TestBypassSharesAndStoresNothing(t *testing.T) {
	onBoth(t, func(w *world) {
		w.db.set("k", "committed")
		a := w.start(readthrough.WithBloom(w.db.keys, 100, 1e-9), readthrough.WithLocal(10))
		a.want("k", "committed")
		w.db.set("k", "uncommitted")
		w.db.set("new", "uncommitted")
		a.takeTrips()

		ctx := readthrough.Bypass(w.Context())
		a.begin(ctx, "k").want("uncommitted")
		a.begin(ctx, "none").want(absent)
		values, err := a.GetMany(ctx, []string{"k", "new", "none"})
		equal(w.T, "GetMany", fmt.Sprint(values, err), "map[k:uncommitted new:uncommitted] <nil>")
		equal(w.T, "round trips", len(a.takeTrips()), 0)
		a.want("k", "committed")
	})
}

func TestKeysAreAnyBytesUpToTheLimit(t *testing.T) {
	onBoth(t, func(w *world) {
		a := w.start(readthrough.WithLocal(10))
		longest := strings.Repeat("x", 16<<10)
		for _, key := range []string{"", " ", "a\r\nb", "\x00\xff", "{t}:feed", "*", longest} {
			for _, value := range []string{"old", "new"} {
				w.db.set(key, value)
				a.invalidate(key)
				a.want(key, value)
				a.want(key, value)
			}
			w.wantFetches(key, 2)
		}

		tooLong := longest + "x"
		if _, err := a.Get(w.Context(), tooLong); err == nil || errors.Is(err, readthrough.ErrNotFound) || len(err.Error()) > 200 {
			w.Errorf("Get = %.300v, want a short error that isn't not-found", err)
		}
		w.db.set("*", "newer")
		if err := a.Invalidate(w.Context(), tooLong, "*"); err == nil {
			w.Error("Invalidate took a key that is too long")
		}
		a.want("*", "newer")
		err := a.Write(w.Context(), func(context.Context) error { panic("it ran") }, tooLong)
		equal(w.T, "Write fails", err != nil, true)
	})
}

func TestScriptFlushIsSurvived(t *testing.T) {
	onBoth(t, func(w *world) {
		a := w.start(readthrough.WithLocal(10))
		for _, value := range []string{"old", "new"} {
			must(w.T, w.admin.ScriptFlush(w.Context()).Err())
			w.db.set("k", value)
			a.invalidate("k")
			a.want("k", value)
			equal(w.T, "stored", w.stored("k"), true)
		}
		equal(w.T, "faults", a.Stats().RedisFaults, 0)
	})
}
