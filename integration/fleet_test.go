package integration

import (
	"context"
	"errors"
	"sync"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/readthrough/readthrough"
)

// A fleet is several instances of one Loader, each with its own client.
type fleet struct {
	t         *testing.T
	db        *database
	instances []*instance
	untagged  bool

	follower *instance // with a guard and a local tier
	plain    *instance // with neither
}

// A connector makes a new client, which is closed when the test ends.
type connector func(testing.TB) redis.UniversalClient

func via[C redis.UniversalClient](client func(testing.TB) C) connector {
	return func(t testing.TB) redis.UniversalClient { return client(t) }
}

func dial(options redis.UniversalOptions) connector {
	return func(t testing.TB) redis.UniversalClient {
		rdb := redis.NewUniversalClient(new(options))
		t.Cleanup(func() { _ = rdb.Close() })
		return rdb
	}
}

// newFleet returns once all its tiers are in use and every key is cached.
func newFleet(t *testing.T, connect connector, g guard, opts ...readthrough.Option) *fleet {
	t.Helper()
	f, shared := &fleet{t: t, db: newDatabase(t)}, readthrough.WithOptions(opts...)
	f.follower = f.db.open(t, "the follower", connect(t), shared, g(f.db), local)
	f.plain = f.db.open(t, "the plain instance", connect(t), shared)
	f.instances = []*instance{f.follower, f.plain}
	f.recovers()
	// A writer can wait out the followers of a lost feed only if it has seen that feed.
	eventually(t, "a write lands", func() bool { return f.plain.invalidate(t.Context(), update, busyKeys[0]) == nil })
	return f
}

// busy starts traffic on every instance. Stop lets the calls that are running finish.
func (f *fleet) busy() (stop func()) {
	ctx, cancel := context.WithCancel(f.t.Context())
	var running sync.WaitGroup
	for i, in := range f.instances {
		running.Go(func() { traffic{seed: uint64(i), guarded: true, untagged: f.untagged}.run(ctx, f.t.Context(), in) })
	}
	stop = func() {
		cancel()
		running.Wait()
	}
	f.t.Cleanup(stop)
	return stop
}

// serves waits until the traffic on every instance has got through some more reads and writes.
func (f *fleet) serves() {
	f.t.Helper()
	goals := map[*instance][2]uint64{}
	for _, in := range f.instances {
		goals[in] = [2]uint64{in.reads.Load() + 100, in.writes.Load() + 4}
	}
	for in, goal := range goals {
		eventually(f.t, in.label+" has served more calls", func() bool { return in.reads.Load() >= goal[0] && in.writes.Load() >= goal[1] })
	}
}

// reportsPending checks that an invalidation fails as it should, and that its own instance sees the write at once.
func (in *instance) reportsPending(key string) {
	in.t.Helper()
	before, err := in.Get(readthrough.Bypass(in.t.Context()), key)
	must(in.t, err)
	if err := in.invalidate(in.t.Context(), update, key); !errors.Is(err, readthrough.ErrInvalidationPending) {
		in.t.Fatalf("%s: Invalidate returned %v, want ErrInvalidationPending", in.label, err)
	}
	if after, err := in.Get(in.t.Context(), key); err != nil || after.Version <= before.Version {
		in.t.Fatalf("%s read %+v, %v after its own write over %+v", in.label, after, err, before)
	}
}

// recovers checks, with no traffic running, that every pending invalidation lands, and every tier answers again.
func (f *fleet) recovers() {
	f.t.Helper()
	for _, in := range f.instances {
		eventually(f.t, in.label+" has nothing pending", func() bool { return in.Stats().PendingInvalidations == 0 })
	}
	f.db.promise(cleared, allKeys...)("the retries")
	for _, in := range f.instances {
		eventually(f.t, in.label+" is ready and hits", func() bool {
			stats := in.Stats()
			return in.hits(allKeys...) && stats.Ready && !stats.RedisDown
		})
	}
	if in := f.follower; in != nil {
		in.answersLocally(quietKeys[0])
		eventually(f.t, "the guard rejects a key", func() bool {
			_, _, err := in.Peek(f.t.Context(), "999")
			return errors.Is(err, readthrough.ErrNotFound)
		})
	}
}

func (in *instance) answersLocally(key string) {
	in.t.Helper()
	eventually(in.t, "the local tier answers", func() bool {
		before := in.Stats().LocalHits
		in.get(in.t.Context(), key)
		return in.Stats().LocalHits > before
	})
}
