// Package demo gives the examples a Redis: an embedded one, so that they run
// with only Go installed, or the server named by their -redis flag.
package demo

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"
)

// Usage is the help text for an example's -redis flag.
const Usage = "`host:port` of a Redis server (default: an embedded miniredis)"

// Redis returns a client of the server at addr, once that has answered. If addr
// is empty it starts a miniredis whose keys expire in real time. Calling stop
// closes the client and ends that miniredis.
func Redis(ctx context.Context, addr string) (rdb *redis.Client, stop func(), err error) {
	stopServer := func() {}
	if addr == "" {
		if addr, stopServer, err = embed(); err != nil {
			return nil, nil, fmt.Errorf("starting the embedded Redis: %w", err)
		}
	}
	rdb = redis.NewClient(&redis.Options{Addr: addr})
	stop = sync.OnceFunc(func() {
		rdb.Close()
		stopServer()
	})
	if err := rdb.Ping(ctx).Err(); err != nil {
		stop()
		return nil, nil, fmt.Errorf("no answer from Redis at %s: %w", addr, err)
	}
	return rdb, stop, nil
}

// embed runs a miniredis and keeps its TTLs, which stand still by themselves,
// in step with the clock.
func embed() (addr string, stop func(), err error) {
	m, err := miniredis.Run()
	if err != nil {
		return "", nil, err
	}
	done := make(chan struct{})
	var wg sync.WaitGroup
	wg.Go(func() {
		for last := time.Now(); ; {
			select {
			case <-done:
				return
			case <-time.After(10 * time.Millisecond):
				now := time.Now()
				m.FastForward(now.Sub(last))
				last = now
			}
		}
	})
	return m.Addr(), func() {
		close(done)
		wg.Wait()
		m.Close()
	}, nil
}
