package expiry_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"go.uber.org/goleak"

	"github.com/readthrough/readthrough/expiry"
	"github.com/readthrough/readthrough/internal/redistest"
)

func TestDeliversParsedKeysUnderAPlainPrefix(t *testing.T) {
	t.Parallel()
	for _, protocol := range []int{2, 3} {
		t.Run(fmt.Sprint("RESP", protocol), func(t *testing.T) {
			rdb := connect(t, &redis.Options{Addr: redistest.Start(t, eventsOn...).Addr, Protocol: protocol})
			r := record(t, rdb, "[ab]*:", strconv.Atoi)
			if gap := next(t, r.gaps); !gap.From.IsZero() || gap.To.IsZero() || gap.Cause != nil {
				t.Errorf("the first gap is %+v; want one with no start and no cause", gap)
			}
			expire(t, rdb, "a:1", "2", "[ab]*:three", "[ab]*:four", "[ab]*:5")
			r.wantKey(t, 5)
			r.wantLog(t, "three")
			if len(r.logs) > 0 {
				t.Errorf("a second warning: %s", <-r.logs)
			}
		})
	}
}

func TestHearsOnlyTheClientsDatabase(t *testing.T) {
	t.Parallel()
	for name, client := range map[string]func(*testing.T, *redistest.Server) *redis.Client{
		"in the options": func(t *testing.T, s *redistest.Server) *redis.Client {
			return connect(t, &redis.Options{Addr: s.Addr, DB: 12})
		},
		"selected on connecting": func(t *testing.T, s *redistest.Server) *redis.Client {
			return connect(t, &redis.Options{Addr: s.Addr, OnConnect: func(ctx context.Context, c *redis.Conn) error {
				return c.Select(ctx, 12).Err()
			}})
		},
		"with CLIENT refused": func(t *testing.T, s *redistest.Server) *redis.Client {
			return restricted(t, s, 12, "-client")
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := redistest.Start(t, eventsOn...)
			rdb := client(t, s)
			r := listen(t, rdb)
			expire(t, s.Client(t), "in 0")
			expire(t, rdb, "in 12\xff")
			r.wantKey(t, "in 12\xff")
		})
	}
}

func TestReturnsWithItsContextAndLeavesNothingBehind(t *testing.T) {
	rdb := redistest.Start(t, eventsOn...).Client(t)
	must(t, rdb.Ping(t.Context()).Err())
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())

	r := listen(t, rdb, expiry.WithHeartbeat(time.Hour))
	r.stop()
	if err := next(t, r.result); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v; want context.Canceled", err)
	}
	if n := rdb.PoolStats().PubSubStats.Active; n != 0 {
		t.Errorf("%d subscriptions are still open", n)
	}
}

func TestReturnsWithItsContextWhileRedisHangs(t *testing.T) {
	t.Parallel()
	s := redistest.Start(t, eventsOn...)
	s.Pause()
	rdb := connect(t, &redis.Options{Addr: s.Addr, ReadTimeout: -1})
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	result := make(chan error, 1)
	go func() { result <- expiry.Listen(ctx, rdb, "", expiry.String, func(context.Context, string) {}) }()
	if err := next(t, result); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("got %v; want context.DeadlineExceeded", err)
	}
}

func TestReturnsWhenTheClientIsClosed(t *testing.T) {
	t.Parallel()
	for name, client := range map[string]func(*testing.T) redis.UniversalClient{
		"standalone": func(t *testing.T) redis.UniversalClient { return redistest.Start(t, eventsOn...).Client(t) },
		"Cluster": func(t *testing.T) redis.UniversalClient {
			return redistest.StartCluster(t, 1, 0, eventsOn...).Client(t)
		},
	} {
		t.Run(name, func(t *testing.T) {
			rdb := client(t)
			r := listen(t, rdb)
			must(t, rdb.Close())
			if err := next(t, r.result); !errors.Is(err, redis.ErrClosed) {
				t.Fatalf("got %v; want redis.ErrClosed", err)
			}
		})
	}
}

func TestBadInputIsNamed(t *testing.T) {
	t.Parallel()
	s := redistest.Start(t, eventsOn...)
	rdb := s.Client(t)
	ring := redis.NewRing(&redis.RingOptions{})
	defer ring.Close()
	notCluster := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{s.Addr}})
	defer notCluster.Close()

	for want, r := range map[string]*recording[string]{
		"(<nil>)":        record(t, nil, "", expiry.String),
		"non-nil":        record(t, (*redis.Client)(nil), "", expiry.String),
		"*redis.Ring":    record(t, ring, "", expiry.String),
		"parse":          record[string](t, rdb, "", nil),
		"Option":         record(t, rdb, "", expiry.String, nil),
		"WithHeartbeat":  record(t, rdb, "", expiry.String, expiry.WithHeartbeat(3)),
		"WithGapHandler": record(t, rdb, "", expiry.String, expiry.WithGapHandler(nil)),
		"WithLogger":     record(t, rdb, "", expiry.String, expiry.WithLogger(nil)),

		"cluster support disabled": record(t, notCluster, "", expiry.String),
		"DB index":                 record(t, connect(t, &redis.Options{Addr: s.Addr, DB: 99}), "", expiry.String),
		"WRONGPASS":                record(t, connect(t, &redis.Options{Addr: s.Addr, Username: "nobody", Password: "pw"}), "", expiry.String),

		"__keyevent@0__:expired: NOPERM": record(t, restricted(t, s, 0, "resetchannels"), "", expiry.String),
	} {
		if err := next(t, r.result); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v; want an error with %q", err, want)
		}
	}
}
