package readthrough_test

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"
)

// A tap sits on one client's link to Redis. It counts, reorders and fails what passes.
type tap struct {
	mu      sync.Mutex
	trips   map[string]int // round trips by the name of their first command or script
	around  map[string]func(redis.Cmder, func() error) error
	conns   []net.Conn
	thawed  chan struct{} // closed unless the link is frozen
	isCut   bool
	dropped atomic.Pointer[string] // the next Pub/Sub message with this text is lost
}

func newTap() *tap {
	t := &tap{trips: map[string]int{}, around: map[string]func(redis.Cmder, func() error) error{}, thawed: make(chan struct{})}
	close(t.thawed)
	return t
}

func (t *tap) locked(fn func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	fn()
}

// scripts maps each script's source and hash to the name of its file.
var scripts = sync.OnceValue(func() map[any]string {
	read := func(name string) string {
		text, _ := os.ReadFile(filepath.Join("internal", "store", "lua", name))
		return string(text)
	}
	names := map[any]string{}
	files, _ := os.ReadDir(filepath.Join("internal", "store", "lua"))
	for _, file := range files {
		for _, prelude := range []string{read("lib.lua"), read("lib.lua") + read("control.lua")} {
			source, name := prelude+read(file.Name()), strings.TrimSuffix(file.Name(), ".lua")
			names[source], names[redis.NewScript(source).Hash()] = name, name
		}
	}
	return names
})

func nameOf(cmd redis.Cmder) string {
	if strings.HasPrefix(cmd.Name(), "eval") {
		return scripts()[cmd.Args()[1]]
	}
	return cmd.Name()
}

// takeTrips returns the round trips since the last call, other than for connecting and following.
func (t *tap) takeTrips() (trips map[string]int) {
	t.locked(func() { trips, t.trips = t.trips, map[string]int{} })
	maps.DeleteFunc(trips, func(name string, _ int) bool {
		return strings.Contains(" hello client select ack join followers ", " "+name+" ")
	})
	return trips
}

// intercept passes each round trip with the named command or script to fn, which may send it. Nil ends that.
func (t *tap) intercept(name string, fn func(cmd redis.Cmder, send func() error) error) {
	t.locked(func() { t.around[name] = fn })
}

// delayRequest stops the next such round trip before Redis sees it.
func (t *tap) delayRequest(test *testing.T, name string) *gate {
	g := newGate(test)
	t.intercept(name, func(_ redis.Cmder, send func() error) error {
		t.intercept(name, nil)
		g.pass(context.Background())
		return send()
	})
	return g
}

// delayReply stops the next such round trip after Redis has done it.
func (t *tap) delayReply(test *testing.T, name string) *gate {
	g := newGate(test)
	t.intercept(name, func(_ redis.Cmder, send func() error) error {
		err := send()
		if err == nil {
			t.intercept(name, nil)
			g.pass(context.Background())
		}
		return err
	})
	return g
}

// record keeps the next such command, to be sent again later as a delayed duplicate would be.
func (t *tap) record(name string) <-chan []any {
	recorded := make(chan []any, 1)
	t.intercept(name, func(cmd redis.Cmder, send func() error) error {
		t.intercept(name, nil)
		recorded <- cmd.Args()
		return send()
	})
	return recorded
}

var errCut = errors.New("the link is cut")

// cut fails everything at once, as if the process had lost its network or died.
func (t *tap) cut() {
	t.locked(func() {
		t.isCut = true
		for _, conn := range t.conns {
			_ = conn.Close()
		}
	})
}

func (t *tap) mend() { t.locked(func() { t.isCut = false }) }

// freeze lets nothing through in either direction, and closes nothing.
func (t *tap) freeze() { t.locked(func() { t.thawed = make(chan struct{}) }) }

func (t *tap) thaw() {
	t.locked(func() {
		select {
		case <-t.thawed:
		default:
			close(t.thawed)
		}
	})
}

func (t *tap) process(cmds []redis.Cmder, send func() error) (err error) {
	var around func(redis.Cmder, func() error) error
	first := cmds[0]
	t.locked(func() {
		if first.Name() != "eval" { // else it repeats a round trip whose script wasn't loaded
			t.trips[nameOf(first)]++
		}
		for _, cmd := range cmds {
			if fn := t.around[nameOf(cmd)]; fn != nil {
				first, around = cmd, fn
			}
		}
		if t.isCut {
			err = errCut
		}
	})
	if err != nil {
		return err
	} else if around != nil {
		return around(first, send)
	}
	return send()
}

func (t *tap) DialHook(next redis.DialHook) redis.DialHook { return next }

func (t *tap) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		return t.process([]redis.Cmder{cmd}, func() error { return next(ctx, cmd) })
	}
}

func (t *tap) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		return t.process(cmds, func() error { return next(ctx, cmds) })
	}
}

func (t *tap) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	t.locked(func() { t.conns = append(t.conns, conn) })
	return tapped{conn, t}, nil
}

type tapped struct {
	net.Conn
	tap *tap
}

func (c tapped) waitForThaw() {
	var thawed chan struct{}
	c.tap.locked(func() { thawed = c.tap.thawed })
	<-thawed
}

func (c tapped) Write(b []byte) (int, error) {
	c.waitForThaw()
	return c.Conn.Write(b)
}

func (c tapped) Read(b []byte) (int, error) {
	n, err := c.Conn.Read(b)
	c.waitForThaw()
	if text := c.tap.dropped.Load(); text != nil && bytes.Contains(b[:n], []byte("message")) && bytes.Contains(b[:n], []byte(*text)) {
		c.tap.dropped.Store(nil)
		return c.Read(b)
	}
	return n, err
}
