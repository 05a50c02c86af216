// Package life owns goroutines: it starts them, ends them together, and turns their panics into errors.
package life

import (
	"context"
	"fmt"
	"runtime/debug"
	"sync"
	"time"
)

// A Group is a set of goroutines that end when its context does.
type Group struct {
	ctx    context.Context
	cancel context.CancelFunc
	mu     sync.RWMutex // orders Go before the wait in Stop
	wg     sync.WaitGroup
}

// NewGroup returns a running Group.
func NewGroup() *Group {
	g := new(Group)
	g.ctx, g.cancel = context.WithCancel(context.Background())
	return g
}

// Context ends when Stop is called.
func (g *Group) Context() context.Context { return g.ctx }

// Go runs fn in a goroutine. After Stop it still does, so that fn can see the ended context and clean up.
func (g *Group) Go(fn func()) {
	g.mu.RLock()
	defer g.mu.RUnlock()
	if g.ctx.Err() != nil {
		go fn()
		return
	}
	g.wg.Go(fn)
}

// Stop ends the context and waits for the goroutines, for at most patience.
func (g *Group) Stop(patience time.Duration) {
	g.mu.Lock()
	g.cancel()
	g.mu.Unlock()

	ctx, ended := context.WithTimeout(context.Background(), patience)
	go func() {
		g.wg.Wait()
		ended()
	}()
	<-ctx.Done()
}

// Try runs fn in a goroutine and returns its error, or the context's if that ends first.
// A panic or a call of runtime.Goexit becomes an error with the stack.
func (g *Group) Try(ctx context.Context, fn func() error) error {
	done := make(chan error, 1)
	g.Go(func() {
		returned := false
		defer func() {
			if !returned {
				done <- fmt.Errorf("runtime.Goexit was called\n\n%s", debug.Stack())
			}
		}()
		done <- Recover(fn)
		returned = true
	})
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Recover calls fn, and turns a panic into an error with the stack.
func Recover(fn func() error) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("panic: %v\n\n%s", p, debug.Stack())
		}
	}()
	return fn()
}

// Every calls fn once per period until stop is called, and uses no goroutine during the first period.
// The channel that stop returns is closed once no call is running. Call stop once.
func (g *Group) Every(period time.Duration, fn func()) (stop func() <-chan struct{}) {
	quit, idle := make(chan struct{}), make(chan struct{})
	first := time.AfterFunc(period, func() {
		g.Go(func() {
			defer close(idle)
			tick := time.NewTicker(period)
			defer tick.Stop()
			for {
				fn()
				select {
				case <-tick.C:
				case <-quit:
					return
				case <-g.ctx.Done():
					return
				}
			}
		})
	})
	return func() <-chan struct{} {
		close(quit)
		if first.Stop() {
			return quit
		}
		return idle
	}
}

// Sleep waits for d, or returns the context's error if that ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err()
}

// Pause returns how long to wait before asking again about something first asked about at start.
// It grows with the time spent, so that the answer is late by a small share of that time at most.
func Pause(start time.Time, longest time.Duration) time.Duration {
	return min(max(time.Since(start)/16, time.Millisecond), longest)
}

// Backoff returns how long to wait after the given number of failures in a row.
func Backoff(failures int, longest time.Duration) time.Duration {
	return min(10*time.Millisecond<<min(failures, 20), longest)
}
