package cachetest

import (
	"context"
	"errors"
	"net"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/readthrough/readthrough"
)

// Down makes every use of the Env's Client fail at once, and returns when guards and local tiers are out of use.
// Redis keeps its contents.
func (e *Env) Down() {
	e.t.Helper()
	e.link.set(true)
	e.waitUntil("notice the outage", func(s readthrough.Stats) bool { return !s.Following })
}

// Up ends an outage, and returns when pending invalidations have landed and every tier is in use again.
func (e *Env) Up() {
	e.t.Helper()
	e.link.set(false)
	e.Ready()
}

// Ready returns when the Env's Loaders have nothing pending, and their guards and local tiers are in use.
func (e *Env) Ready() {
	e.t.Helper()
	e.waitUntil("get ready", func(s readthrough.Stats) bool { return s.Ready && !s.RedisDown && s.PendingInvalidations == 0 })
}

var errDown = errors.New("cachetest: Redis is down")

// A link is a go-redis hook. It fails commands before the client can retry them, so an outage costs no time.
type link struct {
	mu    sync.Mutex
	down  bool
	conns []net.Conn
}

func (l *link) set(down bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.down = down; down {
		for _, conn := range l.conns {
			_ = conn.Close() // it ends subscriptions; the client may have closed it already
		}
		l.conns = nil
	}
}

func (l *link) err() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.down {
		return errDown
	}
	return nil
}

func (l *link) DialHook(next redis.DialHook) redis.DialHook {
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := next(ctx, network, addr)
		if err == nil {
			l.mu.Lock()
			defer l.mu.Unlock()
			l.conns = append(l.conns, conn)
		}
		return conn, err
	}
}

func (l *link) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		if err := l.err(); err != nil {
			return err
		}
		return next(ctx, cmd)
	}
}

func (l *link) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		if err := l.err(); err != nil {
			return err
		}
		return next(ctx, cmds)
	}
}
