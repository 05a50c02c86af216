package readthrough

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/readthrough/readthrough/internal/codec"
	"github.com/readthrough/readthrough/internal/feed"
	"github.com/readthrough/readthrough/internal/guard"
	"github.com/readthrough/readthrough/internal/life"
	"github.com/readthrough/readthrough/internal/local"
	"github.com/readthrough/readthrough/internal/slots"
	"github.com/readthrough/readthrough/internal/store"
	"github.com/readthrough/readthrough/internal/throttle"
)

// A Loader caches the results of one fetch function. It is safe for concurrent use.
// All Loaders with the same name on the same Redis share their entries, leases and guard.
type Loader[T any] struct {
	settings
	callbacks[T]
	values   *codec.Values[T]
	shape    uint64
	notFound *notFoundError

	store       *store.Store
	invalidator *invalidator
	follower    *feed.Follower // nil without a guard and a local tier
	guard       *guard.Guard   // may be nil
	local       *local.Tier[T] // may be nil

	flights    flights[T]
	slots      *slots.Pool
	refreshing refreshSet

	log   *slog.Logger
	meter *meter
	group *life.Group

	closed    atomic.Bool
	closeOnce func() error
}

// Get returns the value for key, and fetches it if no tier has it.
// For an absent row the error matches [ErrNotFound] and the errors of [WithNotFound].
//
// Callers share a fetch, so it runs under the first caller's context values but without its cancellation.
// A fetch's error or panic goes to all who wait for it, and is never stored.
func (l *Loader[T]) Get(ctx context.Context, key string) (_ T, err error) {
	ctx, span := l.meter.begin(ctx, OpGet, 1)
	defer span.end(&err)

	reads := [1]read[T]{{key: key}}
	l.lookUp(ctx, reads[:])
	if !reads[0].done() {
		l.load(ctx, reads[:], l.fetchOne)
	}
	r := &reads[0]
	l.meter.read(ctx, key, r.outcome)
	return r.value, r.err
}

// Peek is Get without the fetch. It returns false and nil for a miss,
// and false and the not-found error for a key that is known to be absent.
func (l *Loader[T]) Peek(ctx context.Context, key string) (value T, cached bool, err error) {
	reads := [1]read[T]{{key: key}}
	l.lookUp(ctx, reads[:])
	r := &reads[0]
	return r.value, r.done() && r.err == nil, r.err
}

// lookUp settles the reads that need no fetch, cheapest source first.
func (l *Loader[T]) lookUp(ctx context.Context, reads []read[T]) {
	bypass, asking := bypassed(ctx), false
	for i := range reads {
		r := &reads[i]
		switch err := l.check(ctx, r.key); {
		case err != nil:
			r.fail(Failed, err)
		case bypass:
			r.step = fetchAlone
		case l.invalidator.pending.Covers(r.key, l.tagsOf):
			r.step = fetchNext // every tier may hold what that invalidation is to remove
		case l.follower.Current() && (l.askGuard(r) || l.askLocal(r)):
		default:
			asking = true
		}
	}
	if asking {
		l.askRedis(ctx, reads)
		l.askIndex(ctx, reads)
	}
}

func (l *Loader[T]) check(ctx context.Context, key string) error {
	if l.closed.Load() {
		return ErrClosed
	} else if err := ctx.Err(); err != nil {
		return err
	}
	return checkKey(key)
}

// New returns a Loader that caches fetch under name, which is made of letters, digits, '_', '.' and '-'.
// It checks the options and the type T, and doesn't need Redis to be up. Close the Loader when you are done with it.
//
// rdb is a standalone, Sentinel or Cluster client that reads from masters.
func New[T any](
	rdb redis.UniversalClient, name string, fetch func(context.Context, string) (T, error), opts ...Option,
) (*Loader[T], error) {
	keyed, err := NewKeyed(rdb, name, fetch, opts...)
	if err != nil {
		return nil, err
	}
	return keyed.loader, nil
}

var validName = regexp.MustCompile(`^[\w.-]+$`)

func refusal(name string, err error) error {
	return fmt.Errorf("readthrough: loader %q: %w", name, err)
}

func newLoader[K comparable, T any](
	rdb redis.UniversalClient, name string, keys keyCodec[K], fetch func(context.Context, K) (T, error), opts []Option,
) (l *Loader[T], err error) {
	if !validName.MatchString(name) {
		return nil, errors.New("a name must be one or more ASCII letters, digits, '_', '.' or '-'")
	}
	l = new(Loader[T])
	if l.settings, err = newSettings(opts); err != nil {
		return nil, err
	}
	l.notFound = &notFoundError{l.notFoundErrors}
	if l.callbacks, err = newCallbacks(&l.settings, keys, fetch, l.notFound); err != nil {
		return nil, err
	}
	if l.values, err = codec.For[T](l.codec); err != nil {
		return nil, err
	}
	l.shape = l.values.Fingerprint()
	l.log = throttle.Logger(l.logger.With("loader", name))
	if l.store, err = store.New(rdb, name, l.redisTimeout, l.log); err != nil {
		return nil, err
	}

	changes := feed.New(l.store, guard.Add)
	l.group, l.slots, l.meter = life.NewGroup(), slots.NewPool(l.maxLoads), newMeter()
	l.invalidator = &invalidator{store: l.store, feed: changes, group: l.group, log: l.log, sourceLag: l.sourceLag}
	l.closeOnce = sync.OnceValue(l.close)
	l.follow(changes)
	l.meter.attach(name, l.observers, l.Stats)
	return l, nil
}

// Close cancels fetches, leaves the change feed, and makes a last try at pending invalidations.
// If some remain, the error matches [ErrInvalidationPending].
// It takes a few seconds at most, may be called again, and leaves the Redis client open.
func (l *Loader[T]) Close() error { return l.closeOnce() }

func (l *Loader[T]) close() error {
	const patience = 2 * time.Second // for fetches that ignore their context, and then for a dead follower's lease
	l.closed.Store(true)
	l.group.Stop(patience)
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	err := l.invalidator.lastTry(ctx)

	l.store.Close()
	l.meter.detach()
	if l.local != nil {
		l.local.Close()
	}
	return err
}
