package readthrough

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"reflect"
	"slices"
	"time"

	"github.com/readthrough/readthrough/internal/codec"
	"github.com/readthrough/readthrough/internal/guard"
)

// An Option configures a Loader. One that takes a callback infers the key and value types from it,
// and [New] refuses a mismatch. Durations and counts must be positive, unless the option gives zero a meaning.
type Option struct{ apply func(*settings) error }

type settings struct {
	ttl, nullTTL, staleOnError, sourceLag time.Duration
	jitter, refreshAhead                  float64
	notFoundErrors                        []error

	maxLoads                  int
	loadTimeout, redisTimeout time.Duration

	guardSpec                guard.Spec
	guardOption              string
	localEntries, localBytes int
	localTTL                 time.Duration

	codec     Codec
	logger    *slog.Logger
	observers []Observer
	now       func() time.Time

	// Callbacks, whose types only New can check.
	ttlFunc, batchFetchFunc, tagsFunc, keysFunc any
}

func newSettings(opts []Option) (settings, error) {
	s := settings{
		ttl: 10 * time.Minute, nullTTL: time.Minute, jitter: 0.1,
		notFoundErrors: []error{ErrNotFound, sql.ErrNoRows},
		maxLoads:       32, loadTimeout: 30 * time.Second, redisTimeout: 250 * time.Millisecond,
		guardSpec:  guard.Spec{Every: time.Hour},
		localBytes: 64 << 20, localTTL: time.Minute,
		logger: slog.Default(), now: time.Now,
	}
	err := WithOptions(opts...).apply(&s)
	s.nullTTL = min(s.nullTTL, s.ttl)
	s.guardSpec.SourceLag = s.sourceLag
	return s, err
}

// WithOptions bundles options, such as those that all of a service's Loaders share.
// A later option overrides an earlier one. The zero Option does nothing.
func WithOptions(opts ...Option) Option {
	return Option{func(s *settings) (err error) {
		for _, opt := range opts {
			if opt.apply != nil {
				err = errors.Join(err, opt.apply(s))
			}
		}
		return err
	}}
}

// option returns an Option whose error has its name.
func option(name string, apply func(*settings) error) Option {
	return Option{func(s *settings) error {
		if err := apply(s); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		return nil
	}}
}

// set returns an Option that assigns a value, or reports what is wrong with it.
func set[V any](name string, value V, wrong error, field func(*settings) *V) Option {
	return option(name, func(s *settings) error {
		*field(s) = value
		return wrong
	})
}

func require(ok bool, value any, want string) error {
	if ok {
		return nil
	}
	return fmt.Errorf("got %v, but it must be %s", value, want)
}

// century keeps sums of durations from overflowing.
const century = 100 * 365 * 24 * time.Hour

func duration(d time.Duration) error {
	return require(d > 0 && d <= century, d, "positive, and at most 100 years")
}

func durationOrZero(d time.Duration) error {
	return require(d >= 0 && d <= century, d, "between zero and 100 years")
}

func count(n int) error        { return require(n > 0, n, "positive") }
func fraction(f float64) error { return require(f >= 0 && f < 1, f, "at least 0 and below 1") }

func notNil(v any) error {
	r := reflect.ValueOf(v)
	if v == nil || ((r.Kind() == reflect.Func || r.Kind() == reflect.Pointer) && r.IsNil()) {
		return errors.New("got nil: pass a value, or leave the option out")
	}
	return nil
}

// WithTTL sets the longest life of a value. The default is 10 minutes.
func WithTTL(d time.Duration) Option {
	return set("WithTTL", d, duration(d), func(s *settings) *time.Duration { return &s.ttl })
}

// WithTTLFunc sets the longest life of each value, in place of the TTL. A result of zero or less stores nothing.
func WithTTLFunc[T any](ttl func(T) time.Duration) Option {
	return set[any]("WithTTLFunc", ttl, notNil(ttl), func(s *settings) *any { return &s.ttlFunc })
}

// WithNullTTL sets the life of a not-found and of an empty value: a nil pointer, or an empty slice, map or string.
// Zero stores neither. The default is 1 minute, and it is never longer than the TTL.
func WithNullTTL(d time.Duration) Option {
	return set("WithNullTTL", d, durationOrZero(d), func(s *settings) *time.Duration { return &s.nullTTL })
}

// WithJitter shortens each TTL at random by up to this share, so that entries stored together don't expire together.
// The default is 0.1.
func WithJitter(share float64) Option {
	return set("WithJitter", share, fraction(share), func(s *settings) *float64 { return &s.jitter })
}

// WithNotFound names more errors that mean "no such row", besides [ErrNotFound] and [sql.ErrNoRows].
// The not-found error of a read matches all of them, and any sentinel that wraps one, such as pgx.ErrNoRows.
// GORM needs WithNotFound(gorm.ErrRecordNotFound).
func WithNotFound(errs ...error) Option {
	errs = slices.Clone(errs)
	return option("WithNotFound", func(s *settings) error {
		s.notFoundErrors = append(s.notFoundErrors, errs...)
		return require(!slices.Contains(errs, nil), nil, "an error")
	})
}

// WithBatchFetch gives GetMany, Warm and Refresh one query for their misses, of at most 500 keys.
// A key that is left out of the result is not found. An error fails all the keys.
func WithBatchFetch[K comparable, T any](fetch func(context.Context, []K) (map[K]T, error)) Option {
	return set[any]("WithBatchFetch", fetch, notNil(fetch), func(s *settings) *any { return &s.batchFetchFunc })
}

// WithBloom guards the Loader with a Bloom filter, which is built once per fleet and mirrored in process.
// keys must list every existing key. A filter that outgrows its capacity is rebuilt larger.
// A deleted row passes until the next rebuild.
func WithBloom[K comparable](keys func(context.Context) iter.Seq2[K, error], capacity uint, fpRate float64) Option {
	wrong := cmp.Or(
		require(capacity > 0, capacity, "a positive capacity"),
		require(fpRate > 0 && fpRate < 1, fpRate, "a false-positive rate above 0 and below 1"),
		guard.CheckBloom(capacity, fpRate))
	return withGuard("WithBloom", keys, guard.Spec{Kind: guard.Bloom, Capacity: capacity, Rate: fpRate}, wrong)
}

// WithBitmap guards the Loader with one bit per integer id, mirrored in process. keys must list every existing id.
// A key that is negative, 2^28 or more, or not in plain decimal always passes.
// A deleted row passes until the next rebuild.
func WithBitmap[K comparable](keys func(context.Context) iter.Seq2[K, error]) Option {
	return withGuard("WithBitmap", keys, guard.Spec{Kind: guard.Bitmap}, nil)
}

// WithIndex guards the Loader with the set of existing keys, which is kept in Redis and asked on a miss.
// keys must list every existing key. A deleted row leaves the index once a load has confirmed its absence.
func WithIndex[K comparable](keys func(context.Context) iter.Seq2[K, error]) Option {
	return withGuard("WithIndex", keys, guard.Spec{Kind: guard.Index}, nil)
}

func withGuard(name string, keys any, spec guard.Spec, wrong error) Option {
	return option(name, func(s *settings) error {
		if s.guardOption != "" && s.guardOption != name {
			return fmt.Errorf("a Loader has one guard: remove this or %s", s.guardOption)
		}
		every := s.guardSpec.Every
		s.guardOption, s.keysFunc, s.guardSpec = name, keys, spec
		s.guardSpec.Every = every
		return cmp.Or(notNil(keys), wrong)
	})
}

// WithGuardRebuild sets how often one instance of the fleet rebuilds the guard. The default is 1 hour.
func WithGuardRebuild(every time.Duration) Option {
	return set("WithGuardRebuild", every, duration(every), func(s *settings) *time.Duration { return &s.guardSpec.Every })
}

// WithLocal keeps up to maxEntries values in process, and an eighth as many not-founds.
// The tier is never stale: an invalidation waits until every instance has dropped its copy.
func WithLocal(maxEntries int) Option {
	return set("WithLocal", maxEntries, count(maxEntries), func(s *settings) *int { return &s.localEntries })
}

// WithLocalTTL sets the longest stay in the local tier. The default is 1 minute.
func WithLocalTTL(d time.Duration) Option {
	return set("WithLocalTTL", d, duration(d), func(s *settings) *time.Duration { return &s.localTTL })
}

// WithLocalMaxBytes bounds the estimated memory of the local tier. The default is 64 MiB.
func WithLocalMaxBytes(n int) Option {
	return set("WithLocalMaxBytes", n, count(n), func(s *settings) *int { return &s.localBytes })
}

// WithTags derives tags from each key, for [Loader.InvalidateTags]. Every Loader of a name needs the same function.
func WithTags[K comparable](tags func(K) []string) Option {
	return set[any]("WithTags", tags, notNil(tags), func(s *settings) *any { return &s.tagsFunc })
}

// WithRefreshAhead reloads a value in the background when it is read after this share of its life,
// so that a hot key never expires under its readers. The default, zero, turns it off.
func WithRefreshAhead(share float64) Option {
	return set("WithRefreshAhead", share, fraction(share), func(s *settings) *float64 { return &s.refreshAhead })
}

// WithStaleOnError serves a value that expired less than d ago when its fetch fails. It never serves an
// invalidated one. The default, zero, turns it off.
func WithStaleOnError(d time.Duration) Option {
	return set("WithStaleOnError", d, durationOrZero(d), func(s *settings) *time.Duration { return &s.staleOnError })
}

// WithSourceLag says that the fetch reads a replica that is up to d behind, so nothing is stored for d after an
// invalidation. Every Loader of a name needs the same lag. The default is zero.
func WithSourceLag(d time.Duration) Option {
	return set("WithSourceLag", d, durationOrZero(d), func(s *settings) *time.Duration { return &s.sourceLag })
}

// WithMaxLoads bounds the fetches that the Loader runs at once. One call takes at most a quarter of them.
// The default is 32.
func WithMaxLoads(n int) Option {
	return set("WithMaxLoads", n, count(n), func(s *settings) *int { return &s.maxLoads })
}

// WithLoadTimeout sets the longest that a fetch may wait for a slot and run. The default is 30 seconds.
func WithLoadTimeout(d time.Duration) Option {
	return set("WithLoadTimeout", d, duration(d), func(s *settings) *time.Duration { return &s.loadTimeout })
}

// WithRedisTimeout sets the longest that a call waits for one round trip. The default is 250 milliseconds.
func WithRedisTimeout(d time.Duration) Option {
	return set("WithRedisTimeout", d, duration(d), func(s *settings) *time.Duration { return &s.redisTimeout })
}

// A Codec turns values into bytes and back. It must be safe for concurrent use.
// For values of type V or *V, Unmarshal gets a *V. A nil pointer never reaches the Codec.
type Codec interface {
	Marshal(value any) ([]byte, error)
	Unmarshal(data []byte, pointer any) error
}

// JSON is a [Codec] that uses encoding/json. A value that JSON would change is returned without being stored.
var JSON Codec = codec.JSON

// WithCodec replaces the default codec, which is binary and keeps every exported field.
func WithCodec(c Codec) Option {
	return set("WithCodec", c, notNil(c), func(s *settings) *Codec { return &s.codec })
}

// WithLogger sets the logger for faults and changes of state, which are rate-limited and hold no values.
// The default is [slog.Default].
func WithLogger(log *slog.Logger) Option {
	return set("WithLogger", log, notNil(log), func(s *settings) **slog.Logger { return &s.logger })
}

// WithObserver adds an observer, for metrics and traces. A Loader may have several.
func WithObserver(o Observer) Option {
	return option("WithObserver", func(s *settings) error {
		s.observers = append(s.observers, o)
		return notNil(o)
	})
}

// WithClock replaces [time.Now] as the measure of a value's age, for tests. Package cachetest sets it for you.
func WithClock(now func() time.Time) Option {
	return set("WithClock", now, notNil(now), func(s *settings) *func() time.Time { return &s.now })
}
