package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/readthrough/readthrough/internal/redistest"
)

// A rig is a Desk with its real durations, and a log of every call to Execute.
// Unlike a Ledger, the log shows repeats.
type rig struct {
	*Desk
	t     *testing.T
	calls chan Request
}

func newRig(t *testing.T, addr string) *rig {
	db := func(n int) *redis.Client {
		rdb := redis.NewClient(&redis.Options{Addr: addr, DB: n})
		t.Cleanup(func() { rdb.Close() })
		return rdb
	}
	return &rig{NewDesk(db(0), db(1), "settle:"), t, make(chan Request, 1000)}
}

func onBothServers(t *testing.T, test func(*testing.T, *rig)) {
	t.Run("miniredis", func(t *testing.T) { test(t, newRig(t, miniredis.RunT(t).Addr())) })
	t.Run("Redis", func(t *testing.T) { test(t, newRig(t, redistest.Start(t).Addr)) })
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) submit(ref string, bid int32, want Outcome) {
	r.t.Helper()
	if got, err := r.Submit(r.t.Context(), Request{"id", ref, bid}); got != want {
		r.t.Fatalf("request %s was %q, %v; want %s", ref, got, err, want)
	}
}

// elapse ends the id's hold or lease, with no event.
func (r *rig) elapse() {
	r.t.Helper()
	r.must(r.records.ZAddXX(r.t.Context(), r.agenda(), redis.Z{Member: "id"}).Err())
}

func (r *rig) worker() *Worker {
	return &Worker{r.Desk, func(_ context.Context, req Request) error { r.calls <- req; return nil }}
}

// wantSweep sweeps once, and compares the calls since the last check with refs.
func (r *rig) wantSweep(refs ...string) {
	r.t.Helper()
	r.must(r.worker().sweep(r.t.Context()))
	var got []string
	for len(r.calls) > 0 {
		got = append(got, (<-r.calls).Ref)
	}
	if !slices.Equal(got, refs) {
		r.t.Fatalf("executed %q; want %q", got, refs)
	}
}

// stall has a worker claim the id and stop inside Execute until resume is called.
func (r *rig) stall() (resume func()) {
	r.t.Helper()
	entered, release, done := make(chan struct{}), make(chan struct{}), make(chan error, 1)
	var once sync.Once
	w := &Worker{r.Desk, func(_ context.Context, req Request) error {
		r.calls <- req
		once.Do(func() { close(entered); <-release })
		return nil
	}}
	go func() { done <- w.settle(r.t.Context(), "id") }()
	select {
	case <-entered:
	case err := <-done:
		r.t.Fatalf("nothing was claimed (%v)", err)
	}
	return func() { close(release); r.must(<-done) }
}

func TestRules(t *testing.T) {
	const inTime, unnoticed, executed = "in time", "after a hold that no worker saw end", "after the first was executed"
	for _, c := range []struct {
		when    string
		bid     int32 // against a first bid of 10
		outcome Outcome
		want    []string
	}{
		{inTime, 100, Won, []string{"second"}},
		{inTime, 10, Lost, []string{"first"}},
		{inTime, 9, Lost, []string{"first"}},
		{unnoticed, 100, Won, []string{"first", "second"}},
		{unnoticed, 9, Lost, []string{"first"}},
		{executed, 100, Won, []string{"second"}},
		{executed, 10, Lost, nil},
	} {
		t.Run(fmt.Sprint(c.bid, " ", c.when), func(t *testing.T) {
			onBothServers(t, func(_ *testing.T, r *rig) {
				r.submit("first", 10, Held)
				r.wantSweep()
				if c.when != inTime {
					r.elapse()
				}
				if c.when == executed {
					r.wantSweep("first")
				}
				r.submit("second", c.bid, c.outcome)
				r.wantSweep(c.want...)
				r.elapse()
				r.wantSweep()
			})
		})
	}
}

func TestHeldForThirtySecondsAndRememberedForADay(t *testing.T) {
	m := miniredis.RunT(t)
	r, now := newRig(t, m.Addr()), time.Now().Truncate(time.Second)
	pass := func(d time.Duration) {
		now = now.Add(d)
		m.SetTime(now)
		m.FastForward(d)
	}
	pass(0)
	r.submit("first", 10, Held)
	if ttl := m.DB(0).TTL("settle:timer:id"); ttl != 30*time.Second || !m.DB(1).Exists("settle:record:id") {
		t.Fatalf("want a 30 s timer in database 0 and a record in 1; got %v, and %v", ttl, m.DB(1).Keys())
	}
	pass(30*time.Second - time.Millisecond)
	r.wantSweep()
	pass(time.Millisecond)
	r.wantSweep("first")

	pass(24*time.Hour - 31*time.Second)
	r.submit("second", 20, Won)
	pass(48 * time.Hour) // with no worker: unfinished work is not forgotten
	r.wantSweep("second")
	if left := m.DB(1).Keys(); len(left) > 0 {
		t.Fatalf("keys left after the day: %v", left)
	}
}

func TestResentRequestCountsOnceAndAThirdIsRefused(t *testing.T) {
	onBothServers(t, func(t *testing.T, r *rig) {
		r.submit("first", 10, Held)
		r.submit("first", 10, Held)
		r.wantSweep()
		r.submit("second", 20, Won)
		r.wantSweep("second")
		r.submit("second", 20, Won)
		if _, err := r.Submit(t.Context(), Request{"id", "third", 30}); !errors.Is(err, ErrThird) {
			t.Fatalf("got %v; want ErrThird", err)
		}
		r.wantSweep()
		if ttl := r.records.TTL(t.Context(), r.record("id")).Val(); ttl < 23*time.Hour || ttl > 24*time.Hour {
			t.Fatalf("the record has %v to live; want about a day", ttl)
		}
	})
}

func TestBadRequestIsRefused(t *testing.T) {
	r := newRig(t, miniredis.RunT(t).Addr())
	for _, req := range []Request{{ID: "id"}, {Ref: "ref"}, {ID: "\xff", Ref: "ref"}} {
		if _, err := r.Submit(t.Context(), req); err == nil {
			t.Errorf("%+v was accepted", req)
		}
	}
}

func TestSecondWaitsForAFirstThatIsBeingExecuted(t *testing.T) {
	onBothServers(t, func(_ *testing.T, r *rig) {
		r.submit("first", 10, Held)
		r.elapse()
		resume := r.stall()
		r.submit("second", 20, Won)
		r.wantSweep("first") // the stalled call; this sweep adds none
		resume()
		r.wantSweep("second")
	})
}

func TestWorkerThatOutlivesItsLeaseCannotFinishTheNextRequest(t *testing.T) {
	onBothServers(t, func(_ *testing.T, r *rig) {
		r.submit("first", 10, Held)
		r.elapse()
		resume := r.stall()
		r.elapse()
		r.wantSweep("first", "first")
		r.submit("second", 20, Won)
		resume()
		r.wantSweep("second")
	})
}

func TestInterruptedExecutionTakesEffectOnce(t *testing.T) {
	for name, interrupted := range map[string]func(effect func()) error{
		"error":                   func(func()) error { return errors.New("database is down") },
		"death before the effect": func(func()) error { runtime.Goexit(); return nil },
		"death after the effect":  func(effect func()) error { effect(); runtime.Goexit(); return nil },
	} {
		t.Run(name, func(t *testing.T) {
			onBothServers(t, func(t *testing.T, r *rig) {
				var ledger Ledger
				doomed := &Worker{r.Desk, func(ctx context.Context, req Request) error {
					return interrupted(func() { _ = ledger.Execute(ctx, req) })
				}}
				r.submit("first", 10, Held)
				r.elapse()
				var wg sync.WaitGroup
				wg.Go(func() { _ = doomed.sweep(t.Context()) })
				wg.Wait()

				r.submit("second", 20, Won)
				r.wantSweep() // the lease still runs
				r.elapse()
				r.must((&Worker{r.Desk, ledger.Execute}).sweep(t.Context()))
				if got := ledger.Bids("id"); !slices.Equal(got, []int32{10, 20}) {
					t.Fatalf("the ledger has %v; want [10 20]", got)
				}
			})
		})
	}
}

func TestCompetingWorkersExecuteEachDecisionOnce(t *testing.T) {
	onBothServers(t, func(t *testing.T, r *rig) {
		const ids = 120 // more than one page of a sweep
		r.hold = time.Hour
		for i := range ids {
			for bid, ref := range []string{"first", "second"} {
				_, err := r.Submit(t.Context(), Request{strconv.Itoa(i), ref, int32(bid)})
				r.must(err)
			}
		}
		var wg sync.WaitGroup
		for range 4 {
			wg.Go(func() {
				if err := r.worker().sweep(t.Context()); err != nil {
					t.Error(err)
				}
			})
		}
		wg.Wait()
		r.wantSweep(slices.Repeat([]string{"second"}, ids)...)
	})
}

func TestSweepDropsAnIDWhoseRecordIsGone(t *testing.T) {
	onBothServers(t, func(t *testing.T, r *rig) {
		r.submit("first", 10, Held)
		r.must(r.records.Del(t.Context(), r.record("id")).Err())
		r.elapse()
		r.wantSweep()
	})
}

// No periodic sweep runs here, so only the listener can cause an execution.
func TestListenerCatchesUpAndThenActsOnEvents(t *testing.T) {
	r := newRig(t, redistest.Start(t, "--notify-keyspace-events", "Ex").Addr)
	want := func(ref string) {
		t.Helper()
		select {
		case got := <-r.calls:
			if got.Ref != ref {
				t.Fatalf("executed %+v; want %s", got, ref)
			}
		case <-time.After(30 * time.Second):
			t.Fatalf("%s was never executed", ref)
		}
	}
	r.submit("missed", 10, Held)
	r.must(r.timers.Del(t.Context(), r.timerPrefix()+"id").Err())
	r.elapse()

	r.hold = 50 * time.Millisecond
	var wg sync.WaitGroup
	t.Cleanup(wg.Wait)
	wg.Go(func() { _ = r.worker().Listen(t.Context()) })
	want("missed")

	// The catch-up sweep began before this request, so it won't find it due.
	_, err := r.Submit(t.Context(), Request{"other", "first", 10})
	r.must(err)
	want("first")
	_, err = r.Submit(t.Context(), Request{"other", "second", 20})
	r.must(err)
	want("second")
}
