package expiry_test

import (
	"context"
	"errors"
	"net"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/readthrough/readthrough/expiry"
	"github.com/readthrough/readthrough/internal/redistest"
)

func TestWaitsForAServerThatIsDownAtTheStart(t *testing.T) {
	t.Parallel()
	s := redistest.Start(t, eventsOn...)
	s.Kill()
	r := record(t, s.Client(t), "", expiry.String)
	r.wantLog(t, s.Addr)
	must(t, s.Restart())
	next(t, r.gaps)
	expire(t, s.Client(t), "k")
	r.wantKey(t, "k")
}

func TestGapSpansAnOutage(t *testing.T) {
	t.Parallel()
	s := redistest.Start(t, eventsOn...)
	r := listen(t, s.Client(t))
	s.Kill()
	down := time.Now()
	must(t, s.Restart())

	if gap := next(t, r.gaps); gap.Server != s.Addr || gap.Cause == nil || gap.From.IsZero() || gap.From.After(down) || gap.To.Before(down) {
		t.Errorf("got %+v; want a gap on %s around %v, with a cause", gap, s.Addr, down)
	}
	expire(t, s.Client(t), "k")
	r.wantKey(t, "k")
}

func TestSilentLinkIsReplaced(t *testing.T) {
	t.Parallel()
	s := redistest.Start(t, eventsOn...)
	r := listen(t, connect(t, &redis.Options{Addr: s.Addr, ReadTimeout: 200 * time.Millisecond, MaxRetries: -1}), quick)
	s.Pause()
	r.wantLog(t, "timeout")
	s.Resume()
	find(t, r.gaps, func(gap expiry.Gap) bool { return errors.Is(gap.Cause, os.ErrDeadlineExceeded) })
	expire(t, s.Client(t), "k")
	r.wantKey(t, "k")
}

// awaitPings returns once the server has run or refused n more PINGs.
func awaitPings(t *testing.T, rdb *redis.Client, n int) {
	t.Helper()
	must(t, rdb.ConfigResetStat(t.Context()).Err())
	for deadline := time.Now().Add(patience); ; time.Sleep(10 * time.Millisecond) {
		stats := rdb.InfoMap(t.Context(), "commandstats").Item("Commandstats", "cmdstat_ping")
		seen := 0
		for field := range strings.SplitSeq(stats, ",") {
			if name, value, _ := strings.Cut(field, "="); name == "calls" || name == "rejected_calls" {
				count, _ := strconv.Atoi(value)
				seen += count
			}
		}
		if seen >= n {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("saw %d pings; want %d", seen, n)
		}
	}
}

func TestIdleLinkIsKept(t *testing.T) {
	t.Parallel()
	for _, rule := range []string{"+ping", "-ping"} {
		t.Run(rule, func(t *testing.T) {
			t.Parallel()
			s := redistest.Start(t, eventsOn...)
			r := listen(t, restricted(t, s, 0, rule), expiry.WithHeartbeat(time.Second))
			awaitPings(t, s.Client(t), 4) // longer than a link may be silent
			expire(t, s.Client(t), "k")
			r.wantKey(t, "k")
			if len(r.gaps) > 0 {
				t.Fatalf("a healthy link had a gap: %+v", <-r.gaps)
			}
		})
	}
}

// The connection breaks and a key expires unheard while a callback is running.
// Older messages are read after that, and must not move the gap's start past it.
func TestGapCoversWhatWasLostBehindASlowCallback(t *testing.T) {
	t.Parallel()
	s := redistest.Start(t, eventsOn...)
	admin := s.Client(t)
	// A link that has stopped pinging leaves its unread messages in place.
	var cut atomic.Bool
	rdb := connect(t, &redis.Options{Addr: s.Addr, Dialer: func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, addr)
		return mutedConn{conn, &cut}, err
	}})
	gaps := make(chan expiry.Gap)
	release := make(chan struct{})
	record(t, rdb, "", func(key string) (string, error) {
		select {
		case <-release:
		case <-t.Context().Done():
		}
		return key, nil
	}, quick, expiry.WithGapHandler(func(ctx context.Context, gap expiry.Gap) {
		select {
		case gaps <- gap:
		case <-ctx.Done():
		}
	}))
	first := next(t, gaps)

	expire(t, admin, "in the callback", "waiting for it")
	awaitPings(t, admin, 1)
	cut.Store(true)
	must(t, admin.ClientKillByFilter(t.Context(), "type", "pubsub").Err())
	lost := time.Now()
	close(release)

	if gap := next(t, gaps); gap.From.After(lost) || gap.To.Before(lost) || gap.From.Before(first.To) {
		t.Fatalf("got %+v; want a gap that starts after %v and covers %v", gap, first.To, lost)
	}
}

// A mutedConn drops PINGs once muted is set.
type mutedConn struct {
	net.Conn
	muted *atomic.Bool
}

func (c mutedConn) Write(b []byte) (int, error) {
	if c.muted.Load() && strings.Contains(string(b), "ping") {
		return len(b), nil
	}
	return c.Conn.Write(b)
}
