package expiry_test

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/readthrough/readthrough/expiry"
	"github.com/readthrough/readthrough/internal/redistest"
)

const (
	setting  = "notify-keyspace-events"
	patience = 30 * time.Second
)

var (
	eventsOn = []string{"--" + setting, "Ex"}
	// quick is for tests that wait for a heartbeat. On a stalled machine it can
	// cause gaps of its own, which those tests allow for.
	quick = expiry.WithHeartbeat(200 * time.Millisecond)
)

// A recording is a running Listen and all that it has reported.
type recording[K comparable] struct {
	keys   chan K
	gaps   chan expiry.Gap
	logs   logLines
	result chan error
	stop   context.CancelFunc
}

type logLines chan string

func (l logLines) Write(line []byte) (int, error) {
	select {
	case l <- string(line):
	default:
	}
	return len(line), nil
}

func record[K comparable](t *testing.T, rdb redis.UniversalClient, prefix string, parse func(string) (K, error), opts ...expiry.Option) *recording[K] {
	ctx, stop := context.WithCancel(t.Context())
	r := &recording[K]{make(chan K, 1000), make(chan expiry.Gap, 1000), make(logLines, 1000), make(chan error, 1), stop}
	opts = append([]expiry.Option{
		expiry.WithLogger(slog.New(slog.NewTextHandler(r.logs, nil))),
		expiry.WithGapHandler(func(_ context.Context, gap expiry.Gap) { r.gaps <- gap }),
	}, opts...)
	var wg sync.WaitGroup
	t.Cleanup(wg.Wait)
	wg.Go(func() {
		r.result <- expiry.Listen(ctx, rdb, prefix, parse, func(_ context.Context, key K) { r.keys <- key }, opts...)
	})
	return r
}

// listen records every key of a single server, and returns once it is subscribed.
func listen(t *testing.T, rdb redis.UniversalClient, opts ...expiry.Option) *recording[string] {
	t.Helper()
	r := record(t, rdb, "", expiry.String, opts...)
	next(t, r.gaps)
	return r
}

func (r *recording[K]) wantKey(t *testing.T, want K) {
	t.Helper()
	if got := next(t, r.keys); got != want {
		t.Fatalf("got key %v; want %v", got, want)
	}
}

func (r *recording[K]) wantLog(t *testing.T, text string) {
	t.Helper()
	find(t, r.logs, func(line string) bool { return strings.Contains(line, text) })
}

func next[T any](t *testing.T, ch <-chan T) T {
	t.Helper()
	return find(t, ch, func(T) bool { return true })
}

func find[T any](t *testing.T, ch <-chan T, match func(T) bool) (v T) {
	t.Helper()
	for timeout := time.After(patience); ; {
		select {
		case v = <-ch:
			if match(v) {
				return v
			}
		case <-timeout:
			t.Fatalf("the awaited %T never came; the last was %v", v, v)
		}
	}
}

// expire has Redis expire the keys, in order, before it returns.
func expire(t *testing.T, rdb redis.UniversalClient, keys ...string) {
	t.Helper()
	for _, key := range keys {
		must(t, rdb.Set(t.Context(), key, "", time.Millisecond).Err())
		for rdb.Exists(t.Context(), key).Val() == 1 {
			time.Sleep(time.Millisecond)
		}
	}
}

func connect(t *testing.T, opts *redis.Options) *redis.Client {
	rdb := redis.NewClient(opts)
	t.Cleanup(func() { rdb.Close() })
	return rdb
}

// restricted returns a client whose ACL user may do all but what the rules take away.
func restricted(t *testing.T, s *redistest.Server, db int, rules ...any) *redis.Client {
	t.Helper()
	must(t, s.Client(t).Do(t.Context(), append([]any{"acl", "setuser", "app", "on", ">pw", "~*", "allchannels", "+@all"}, rules...)...).Err())
	return connect(t, &redis.Options{Addr: s.Addr, Username: "app", Password: "pw", DB: db})
}

func flags(t *testing.T, s *redistest.Server) string {
	t.Helper()
	values, err := s.Client(t).ConfigGet(t.Context(), setting).Result()
	must(t, err)
	return values[setting]
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
