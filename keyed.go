package readthrough

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/redis/go-redis/v9"
)

// Keyed is a [Loader] whose keys have type K. In Redis a key is its decimal, string or MarshalText form.
type Keyed[K comparable, T any] struct {
	loader *Loader[T]
	keys   keyCodec[K]
}

// NewKeyed is [New] for keys of any integer or string type, or of a type with MarshalText and UnmarshalText,
// such as a UUID or a composite key.
func NewKeyed[K comparable, T any](
	rdb redis.UniversalClient, name string, fetch func(context.Context, K) (T, error), opts ...Option,
) (*Keyed[K, T], error) {
	keys, err := newKeyCodec[K]()
	if err != nil {
		return nil, refusal(name, err)
	}
	loader, err := newLoader(rdb, name, keys, fetch, opts)
	if err != nil {
		return nil, refusal(name, err)
	}
	return &Keyed[K, T]{loader, keys}, nil
}

// Get is [Loader.Get].
func (k *Keyed[K, T]) Get(ctx context.Context, key K) (value T, err error) {
	text, err := k.keys.format(key)
	if err != nil {
		return value, err
	}
	return k.loader.Get(ctx, text)
}

// GetMany is [Loader.GetMany].
func (k *Keyed[K, T]) GetMany(ctx context.Context, keys []K) (map[K]T, error) {
	return getMany(ctx, k.loader, keys, k.keys.format)
}

// Peek is [Loader.Peek].
func (k *Keyed[K, T]) Peek(ctx context.Context, key K) (value T, cached bool, err error) {
	text, err := k.keys.format(key)
	if err != nil {
		return value, false, err
	}
	return k.loader.Peek(ctx, text)
}

// Warm is [Loader.Warm].
func (k *Keyed[K, T]) Warm(ctx context.Context, keys iter.Seq2[K, error]) error {
	return k.loader.Warm(ctx, k.keys.formatSeq(keys))
}

// each calls do with the keys that have a text, so that one bad key doesn't cost the others their invalidation.
func (k *Keyed[K, T]) each(ctx context.Context, keys []K, do func(context.Context, ...string) error) error {
	texts, bad := k.keys.formatAll(keys)
	if bad != nil {
		return errors.Join(bad, do(ctx, texts...))
	}
	return do(ctx, texts...)
}

// Invalidate is [Loader.Invalidate].
func (k *Keyed[K, T]) Invalidate(ctx context.Context, keys ...K) error {
	return k.each(ctx, keys, k.loader.Invalidate)
}

// Write is [Loader.Write].
func (k *Keyed[K, T]) Write(ctx context.Context, write func(context.Context) error, keys ...K) error {
	texts, err := k.keys.formatAll(keys)
	if err != nil {
		return err
	}
	return k.loader.Write(ctx, write, texts...)
}

// Refresh is [Loader.Refresh].
func (k *Keyed[K, T]) Refresh(ctx context.Context, keys ...K) error {
	return k.each(ctx, keys, k.loader.Refresh)
}

// InvalidatePrefix is [Loader.InvalidatePrefix]. The prefix is compared with each key's text.
func (k *Keyed[K, T]) InvalidatePrefix(ctx context.Context, prefix string) error {
	return k.loader.InvalidatePrefix(ctx, prefix)
}

// InvalidateTags is [Loader.InvalidateTags].
func (k *Keyed[K, T]) InvalidateTags(ctx context.Context, tags ...string) error {
	return k.loader.InvalidateTags(ctx, tags...)
}

// Block is [Loader.Block].
func (k *Keyed[K, T]) Block(ctx context.Context, d time.Duration, keys ...K) error {
	return k.each(ctx, keys, func(ctx context.Context, texts ...string) error { return k.loader.Block(ctx, d, texts...) })
}

// Unblock is [Loader.Unblock].
func (k *Keyed[K, T]) Unblock(ctx context.Context, keys ...K) error {
	return k.each(ctx, keys, k.loader.Unblock)
}

// WaitReady is [Loader.WaitReady].
func (k *Keyed[K, T]) WaitReady(ctx context.Context) error { return k.loader.WaitReady(ctx) }

// RebuildGuard is [Loader.RebuildGuard].
func (k *Keyed[K, T]) RebuildGuard(ctx context.Context) error { return k.loader.RebuildGuard(ctx) }

// Stats is [Loader.Stats].
func (k *Keyed[K, T]) Stats() Stats { return k.loader.Stats() }

// Close is [Loader.Close].
func (k *Keyed[K, T]) Close() error { return k.loader.Close() }
