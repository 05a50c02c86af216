package readthrough_test

import (
	"context"
	"errors"
	"iter"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"go.uber.org/goleak"

	"github.com/readthrough/readthrough"
	"github.com/readthrough/readthrough/internal/redistest"
)

func TestMain(m *testing.M) {
	logging.Disable()
	goleak.VerifyTestMain(m)
}

// patience bounds waits for what must happen. No test measures speed.
const patience = 60 * time.Second

// A world is one Redis and one table, for any number of instances.
type world struct {
	*testing.T
	addr  string
	mini  *miniredis.Miniredis // nil on real Redis
	real  *redistest.Server    // nil on miniredis
	admin *redis.Client
	db    *table
}

// onBoth runs a test on miniredis and on real Redis.
func onBoth(t *testing.T, test func(*world)) {
	t.Parallel()
	var wg sync.WaitGroup
	wg.Go(func() { t.Run("miniredis", func(t *testing.T) { test(miniWorld(t)) }) })
	wg.Go(func() { t.Run("redis", func(t *testing.T) { test(realWorld(t)) }) })
	wg.Wait()
}

func miniWorld(t *testing.T) *world {
	mini := miniredis.RunT(t)
	return (&world{T: t, addr: mini.Addr(), mini: mini}).init()
}

func realWorld(t *testing.T) *world {
	server := redistest.Start(t)
	return (&world{T: t, addr: server.Addr, real: server}).init()
}

func (w *world) init() *world {
	w.admin, _ = w.client()
	w.db = &table{t: w.T, rows: map[string]string{}, fetches: map[string]int{}}
	return w
}

func (w *world) client(edits ...func(*redis.Options)) (*redis.Client, *tap) {
	tap := newTap()
	opt := &redis.Options{Addr: w.addr, Dialer: tap.dial, ReadTimeout: patience}
	for _, edit := range edits {
		edit(opt)
	}
	client := redis.NewClient(opt)
	client.AddHook(tap)
	w.Cleanup(func() { _ = client.Close(); tap.thaw() })
	return client, tap
}

var quiet = readthrough.WithLogger(slog.New(slog.DiscardHandler))

// An instance is one process of the fleet: a Loader with a client of its own.
type instance[T any] struct {
	*readthrough.Loader[T]
	*tap
	t *testing.T
}

// open starts an instance, without waiting for its guard or local tier.
func open[T any](w *world, fetch func(context.Context, string) (T, error), opts ...readthrough.Option) *instance[T] {
	w.Helper()
	client, tap := w.client()
	l, err := readthrough.New(client, "t", fetch, quiet, readthrough.WithRedisTimeout(patience), readthrough.WithOptions(opts...))
	must(w.T, err)
	w.Cleanup(func() { tap.thaw(); _ = l.Close() })
	return &instance[T]{l, tap, w.T}
}

// start starts an instance over the world's table, and waits until it is ready.
func (w *world) start(opts ...readthrough.Option) *instance[string] {
	w.Helper()
	in := open(w, w.db.fetch, opts...)
	in.ready()
	return in
}

func (in *instance[T]) ready() {
	in.t.Helper()
	ctx, cancel := context.WithTimeout(in.t.Context(), patience)
	defer cancel()
	must(in.t, in.WaitReady(ctx))
}

// absent is what read gives for a not-found.
const absent = "<absent>"

func describe(value any, err error) any {
	if errors.Is(err, readthrough.ErrNotFound) {
		return absent
	} else if err != nil {
		return err
	}
	return value
}

// want checks a Get against a value, absent, or an error to match.
func (in *instance[T]) want(key string, want any) {
	in.t.Helper()
	in.begin(in.t.Context(), key).want(want)
}

// A reading is a Get in the background.
type reading struct {
	t      *testing.T
	result chan any
}

func (in *instance[T]) begin(ctx context.Context, key string) reading {
	r := reading{in.t, make(chan any, 1)}
	go func() { r.result <- describe(in.Get(ctx, key)) }()
	return r
}

func (r reading) want(want any) {
	r.t.Helper()
	got := receive(r.t, r.result)
	gotErr, _ := got.(error)
	if wantErr, isErr := want.(error); got != want && (!isErr || !errors.Is(gotErr, wantErr)) {
		r.t.Fatalf("Get = %.200v, want %.200v", got, want)
	}
}

func (in *instance[T]) invalidate(keys ...string) {
	in.t.Helper()
	must(in.t, in.Invalidate(in.t.Context(), keys...))
}

// joined waits until n reads have joined a load that another started.
func (in *instance[T]) joined(n uint64) {
	in.t.Helper()
	eventually(in.t, "readers join a load", func() bool { return in.Stats().SharedLoads >= n })
}

func (w *world) stored(key string) bool { return w.admin.Exists(w.Context(), "rt:t:"+key).Val() == 1 }

func (w *world) ttl(key string) time.Duration { return w.admin.PTTL(w.Context(), "rt:t:"+key).Val() }

func (w *world) wantFetches(key string, want int) {
	w.Helper()
	if got := w.db.count(key); got != want {
		w.Fatalf("%.20q was fetched %d times, want %d", key, got, want)
	}
}

// pass lets the TTLs in Redis run for d.
func (w *world) pass(d time.Duration) {
	if w.mini != nil {
		w.mini.FastForward(d)
		return
	}
	for _, key := range w.admin.Keys(w.Context(), "*").Val() {
		if ttl := w.admin.PTTL(w.Context(), key).Val(); ttl > 0 {
			must(w.T, w.admin.Do(w.Context(), "pexpire", key, (ttl-d).Milliseconds()).Err())
		}
	}
}

// A table is the database.
type table struct {
	t        *testing.T
	mu       sync.Mutex
	rows     map[string]string
	fetches  map[string]int
	batches  []int
	listings int
	fault    error
	gates    []*gate // for the next fetches and listings
}

func (d *table) with(fn func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	fn()
}

func (d *table) set(key, value string) { d.with(func() { d.rows[key] = value }) }
func (d *table) remove(key string)     { d.with(func() { delete(d.rows, key) }) }
func (d *table) failWith(err error)    { d.with(func() { d.fault = err }) }

func (d *table) count(key string) (n int) {
	d.with(func() { n = d.fetches[key] })
	return n
}

func (d *table) listed() (n int) {
	d.with(func() { n = d.listings })
	return n
}

// fill adds the rows "0" to n-1, and returns their keys.
func (d *table) fill(n int) []string {
	keys := numbers(0, n)
	for _, key := range keys {
		d.set(key, "v"+key)
	}
	return keys
}

func numbers(from, to int) (keys []string) {
	for i := from; i < to; i++ {
		keys = append(keys, strconv.Itoa(i))
	}
	return keys
}

// stall makes the next fetch or listing wait, after it has read the table.
func (d *table) stall() *gate {
	g := newGate(d.t)
	d.with(func() { d.gates = append(d.gates, g) })
	return g
}

// query reads the table, passes the next gate, and returns the table's fault as of then.
func (d *table) query(ctx context.Context, read func()) (err error) {
	var g *gate
	d.with(func() {
		if read(); len(d.gates) > 0 {
			g, d.gates = d.gates[0], d.gates[1:]
		}
	})
	if g != nil {
		g.pass(ctx)
	}
	d.with(func() { err = errors.Join(d.fault, ctx.Err()) })
	return err
}

func (d *table) fetch(ctx context.Context, key string) (value string, err error) {
	found := false
	err = d.query(ctx, func() {
		d.fetches[key]++
		value, found = d.rows[key]
	})
	if err == nil && !found {
		err = readthrough.ErrNotFound
	}
	return value, err
}

func (d *table) fetchMany(ctx context.Context, keys []string) (map[string]string, error) {
	rows := map[string]string{}
	return rows, d.query(ctx, func() {
		d.batches = append(d.batches, len(keys))
		for _, key := range keys {
			d.fetches[key]++
			if value, found := d.rows[key]; found {
				rows[key] = value
			}
		}
	})
}

// keys lists the rows. A fault ends the listing midway.
func (d *table) keys(ctx context.Context) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		var keys []string
		err := d.query(ctx, func() {
			d.listings++
			keys = slices.Sorted(maps.Keys(d.rows))
		})
		for i, key := range keys {
			if err != nil && i >= len(keys)/2 {
				break
			} else if !yield(key, nil) {
				return
			}
		}
		if err != nil {
			yield("", err)
		}
	}
}

func sequence(keys ...string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		for _, key := range keys {
			if !yield(key, nil) {
				return
			}
		}
	}
}

// A gate stops a goroutine at a chosen point until the test opens it.
type gate struct {
	t               *testing.T
	arrived, opened chan struct{}
	arrive, open    func()
}

func newGate(t *testing.T) *gate {
	g := &gate{t: t, arrived: make(chan struct{}), opened: make(chan struct{})}
	g.arrive, g.open = sync.OnceFunc(func() { close(g.arrived) }), sync.OnceFunc(func() { close(g.opened) })
	t.Cleanup(g.open)
	return g
}

func (g *gate) pass(ctx context.Context) {
	g.arrive()
	select {
	case <-g.opened:
	case <-ctx.Done():
	}
}

func (g *gate) reached() {
	g.t.Helper()
	receive(g.t, g.arrived)
}

func receive[V any](t *testing.T, c <-chan V) (v V) {
	t.Helper()
	select {
	case v = <-c:
	case <-time.After(patience):
		t.Fatal("gave up waiting")
	}
	return v
}

func background(fn func() error) <-chan error {
	done := make(chan error, 1)
	go func() { done <- fn() }()
	return done
}

func eventually(t *testing.T, what string, ok func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !ok(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got the error %v, want %v", got, want)
	}
}

func equal[V comparable](t *testing.T, what string, got, want V) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

var errDatabase = errors.New("the database is down")

// A clock is the time of values' ages, which a test moves together with Redis's TTLs.
type clock struct {
	w     *world
	mu    sync.Mutex
	ahead time.Duration
}

func (c *clock) option() readthrough.Option {
	return readthrough.WithClock(func() time.Time {
		c.mu.Lock()
		defer c.mu.Unlock()
		return time.Now().Add(c.ahead)
	})
}

func (c *clock) advance(d time.Duration) {
	c.mu.Lock()
	c.ahead += d
	c.mu.Unlock()
	c.w.pass(d)
}
