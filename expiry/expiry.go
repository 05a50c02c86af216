// Package expiry tells a program when Redis keys expire.
//
// Redis delivers an expiry event at most once, to whoever is subscribed at that
// moment. [Listen] keeps the subscriptions alive and reports each [Gap] in
// them. Work that must happen needs a record of its own as well, which the
// program goes through after a gap.
package expiry

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

// A Gap is a time in which one server's events may have been lost.
type Gap struct {
	// Server is the address in the client's options for that server.
	Server string
	// From is the last time up to which every event is known to have arrived. It
	// is zero for the gap before the first subscription to a server.
	From time.Time
	// To is when the new subscription was in place, or when the server was found
	// to be a master no more.
	To time.Time
	// Cause is what began the gap. It is nil when From is zero.
	Cause error
}

// String is the parse function for keys that are wanted as they are.
func String(key string) (string, error) { return key, nil }

// Listen calls expired for each key that expires in rdb's database and starts
// with prefix, which is plain text and not a pattern. The rest of the key goes
// through parse, such as [String] or [strconv.Atoi]; a key that parse rejects is
// skipped. On a Cluster it listens to every master, present and future.
//
// Callbacks run one at a time on the caller's goroutine. While one runs, Redis
// buffers events up to its output limit and then disconnects, which is a [Gap].
//
// Listen waits out network faults, also at the start. It returns
//   - the cause of ctx, when that ends;
//   - [ErrDisabled] or the server's refusal, if that is what it finds at the
//     start (later on it logs them and keeps trying);
//   - [redis.ErrClosed], once rdb is closed.
//
// Its goroutines end with it, except for one that go-redis has blocked on a hung
// server: that lasts until rdb's own timeout, and calls nothing.
func Listen[K any](ctx context.Context, rdb redis.UniversalClient, prefix string,
	parse func(string) (K, error), expired func(context.Context, K), opts ...Option,
) error {
	if parse == nil || expired == nil {
		return errors.New("expiry: Listen needs both a parse and an expired function")
	}
	if err := checkClient(rdb); err != nil {
		return err
	}
	cfg, err := newConfig(opts)
	if err != nil {
		return err
	}

	ctx, fail := context.WithCancelCause(ctx)
	l := &listener{config: cfg, rdb: rdb, prefix: prefix, keys: make(chan string), gaps: make(chan Gap), fail: fail}
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		l.followMasters(ctx)
		l.wg.Wait()
	}()
	defer func() {
		fail(nil)
		select {
		case <-stopped:
		case <-time.After(time.Second): // go-redis can't be interrupted on a socket
		}
	}()

	skipLevel := slog.LevelWarn // once is enough to reveal a wrong prefix
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case gap := <-l.gaps:
			l.onGap(ctx, gap)
		case text := <-l.keys:
			if key, err := parse(text); err == nil {
				expired(ctx, key)
			} else {
				l.log.Log(ctx, skipLevel, "expiry: skipping keys that don't parse", "prefix", prefix, "error", err)
				skipLevel = slog.LevelDebug
			}
		}
	}
	return context.Cause(ctx)
}

// A listener is what the goroutines of one Listen share.
type listener struct {
	config
	rdb    redis.UniversalClient
	prefix string
	keys   chan string // without the prefix
	gaps   chan Gap
	fail   context.CancelCauseFunc // makes Listen return
	wg     sync.WaitGroup
}

func checkClient(rdb redis.UniversalClient) error {
	switch c := rdb.(type) {
	case *redis.Client:
		if c != nil {
			return nil
		}
	case *redis.ClusterClient:
		if c != nil {
			return nil
		}
	}
	return fmt.Errorf("expiry: the client (%T) must be a non-nil *redis.Client or *redis.ClusterClient", rdb)
}

// send reports whether v was taken before ctx ended.
func send[T any](ctx context.Context, ch chan<- T, v T) bool {
	select {
	case ch <- v:
		return true
	case <-ctx.Done():
		return false
	}
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
