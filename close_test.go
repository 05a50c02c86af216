package readthrough_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"go.uber.org/goleak"

	"github.com/readthrough/readthrough"
)

func TestCloseCancelsFetchesAndLeavesTheFeed(t *testing.T) {
	onBoth(t, func(w *world) {
		a, fetch := w.start(withLocal, readthrough.WithBitmap(w.db.keys)), w.db.stall()
		slow := a.begin(w.Context(), "k")
		fetch.reached()
		must(w.T, a.Close())
		must(w.T, a.Close())
		slow.want(readthrough.ErrClosed)
		equal(w.T, "leased", w.stored("k"), false)
		equal(w.T, "following", strings.Contains(fmt.Sprint(w.admin.HKeys(w.Context(), "rt:{t}:feed").Val()), "follower"), false)

		a.want("k", readthrough.ErrClosed)
		_, err := a.GetMany(w.Context(), []string{"k"})
		for _, err := range []error{err, a.WaitReady(w.Context()), a.RebuildGuard(w.Context()), a.Unblock(w.Context(), "k")} {
			wantError(w.T, err, readthrough.ErrClosed)
		}
		for _, invalidate := range invalidations {
			wantError(w.T, invalidate(w.Context(), a), readthrough.ErrClosed)
		}
	})
}

func TestCloseMakesALastTryAndReportsWhatIsLeft(t *testing.T) {
	onBoth(t, func(w *world) {
		for _, heals := range []bool{false, true} {
			detach := newGate(w.T)
			a := w.start()
			a.want("k", absent)
			fetch := make(chan context.Context, 1)
			b := open(w, func(ctx context.Context, _ string) (int, error) { fetch <- ctx; detach.pass(ctx); return 0, nil })
			b.begin(w.Context(), "other")
			closing := receive(w.T, fetch) // it ends when Close begins
			b.intercept("clear", func(_ redis.Cmder, send func() error) error {
				if heals && closing.Err() != nil {
					return send()
				}
				return errCut
			})
			wantError(w.T, b.Invalidate(w.Context(), "k"), readthrough.ErrInvalidationPending)
			if err := b.Close(); heals {
				must(w.T, err)
			} else {
				wantError(w.T, err, readthrough.ErrInvalidationPending)
			}
			equal(w.T, "stored", w.stored("k"), !heals)
			a.invalidate("other")
		}
	})
}

func TestCloseReturnsWhileRedisHangs(t *testing.T) {
	t.Parallel()
	a := miniWorld(t).start(withLocal, readthrough.WithRedisTimeout(time.Hour))
	a.freeze()
	stuck := a.begin(t.Context(), "k")
	eventually(t, "the read is sent", func() bool { return a.takeTrips()["mget"] > 0 })
	must(t, receive(t, background(a.Close)))
	stuck.want(readthrough.ErrClosed)
}

// It looks for goroutines, so it doesn't run in parallel.
func TestThousandLoadersOnOneConnectionLeaveNothing(t *testing.T) {
	w := realWorld(t)
	w.db.fill(10)
	client, _ := w.client(func(o *redis.Options) { o.PoolSize, o.PipelinePoolSize, o.PoolTimeout = 1, -1, time.Minute })
	must(t, client.Ping(t.Context()).Err())
	connections := func() int { return strings.Count(w.admin.ClientList(t.Context()).Val(), "\n") }
	before, running := connections(), goleak.IgnoreCurrent()

	for range 1000 {
		l, err := readthrough.New(client, "t", w.db.fetch, quiet, withLocal, readthrough.WithBitmap(w.db.keys),
			readthrough.WithRedisTimeout(patience))
		must(t, err)
		must(t, l.WaitReady(t.Context()))
		must(t, l.Refresh(t.Context(), "7"))
		must(t, l.Close())
	}
	w.wantFetches("7", 1000)
	goleak.VerifyNone(t, running)
	eventually(t, "the connections are closed", func() bool { return connections() == before })
}
