// Package cachetest gives a test a ready Loader on miniredis in one line, with ways to move time,
// to take Redis down and to count fetches. Everything is cleaned up with the test.
package cachetest

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/readthrough/readthrough"
)

// New returns a Loader for fetch on an Env of its own. Its guard and local tier, if any, are in use.
func New[T any](
	t testing.TB, fetch func(context.Context, string) (T, error), opts ...readthrough.Option,
) (*readthrough.Loader[T], *Env) {
	t.Helper()
	env := Start(t)
	loader, err := readthrough.New(env.Client, "test", fetch, append([]readthrough.Option{env.Option()}, opts...)...)
	env.adopt(loader, err)
	return loader, env
}

// NewKeyed is New for keys of type K.
func NewKeyed[K comparable, T any](
	t testing.TB, fetch func(context.Context, K) (T, error), opts ...readthrough.Option,
) (*readthrough.Keyed[K, T], *Env) {
	t.Helper()
	env := Start(t)
	loader, err := readthrough.NewKeyed(env.Client, "test", fetch, append([]readthrough.Option{env.Option()}, opts...)...)
	env.adopt(loader, err)
	return loader, env
}

// An Env is a miniredis and a clock, for any number of Loaders.
type Env struct {
	Redis  *miniredis.Miniredis
	Client *redis.Client

	t     testing.TB
	ahead atomic.Int64
	link  link

	mu      sync.Mutex
	loaders []*attached
}

type attached struct {
	stats  func() readthrough.Stats
	closed atomic.Bool
}

// Start returns an Env for code that makes and closes its own Loaders. Give each the Env's Client and Option.
func Start(t testing.TB) *Env {
	t.Helper()
	e := &Env{Redis: miniredis.RunT(t), t: t}
	e.Client = redis.NewClient(&redis.Options{Addr: e.Redis.Addr()})
	e.Client.AddHook(&e.link)
	t.Cleanup(func() { _ = e.Client.Close() })
	return e
}

// patience bounds waits that take milliseconds on an idle machine.
const patience = 30 * time.Second

// Option puts a Loader under the Env's clock and counts, and sends its log to the test's.
// It also lengthens the Redis timeout, so that a busy machine doesn't turn a hit into a fetch.
func (e *Env) Option() readthrough.Option {
	return readthrough.WithOptions(
		readthrough.WithClock(func() time.Time { return time.Now().Add(time.Duration(e.ahead.Load())) }),
		readthrough.WithObserver((*observer)(e)),
		readthrough.WithRedisTimeout(patience),
		readthrough.WithLogger(slog.New(slog.NewTextHandler(e.t.Output(), nil))),
	)
}

type observer Env

func (e *observer) Attach(_ string, stats func() readthrough.Stats) readthrough.Hooks {
	a := &attached{stats: stats}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.loaders = append(e.loaders, a)
	return readthrough.Hooks{Detach: func() { a.closed.Store(true) }}
}

type loader interface {
	WaitReady(context.Context) error
	Close() error
}

func (e *Env) adopt(l loader, err error) {
	e.t.Helper()
	if err != nil {
		e.t.Fatal(err)
	}
	e.t.Cleanup(func() { _ = l.Close() }) // a test may leave Redis down, with invalidations pending
	ctx, cancel := context.WithTimeout(e.t.Context(), patience)
	defer cancel()
	if err := l.WaitReady(ctx); err != nil {
		e.t.Fatalf("cachetest: the Loader isn't ready: %v", err)
	}
}

// Advance moves time on by d for everything that expires: entries, blocks, source lag and the local tier.
func (e *Env) Advance(d time.Duration) {
	e.ahead.Add(int64(d))
	e.Redis.FastForward(d)
}

// Fetches returns how many calls of a fetch or a batch fetch have returned, in all of the Env's Loaders.
func (e *Env) Fetches() int {
	e.mu.Lock()
	defer e.mu.Unlock()
	var n uint64
	for _, l := range e.loaders {
		n += l.stats().Fetches
	}
	return int(n)
}

// waitUntil waits until ok holds for each open Loader.
func (e *Env) waitUntil(what string, ok func(readthrough.Stats) bool) {
	e.t.Helper()
	e.mu.Lock()
	loaders := e.loaders
	e.mu.Unlock()
	deadline := time.Now().Add(patience)
	for _, l := range loaders {
		for !l.closed.Load() && !ok(l.stats()) {
			if time.Now().After(deadline) {
				e.t.Fatalf("cachetest: a Loader didn't %s: %+v", what, l.stats())
			}
			time.Sleep(time.Millisecond)
		}
	}
}
