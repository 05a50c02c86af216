package readthrough

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"
)

// fetched is a fetch's answer for one key.
type fetched[T any] struct {
	value T
	found bool
}

// A fetcher answers for each of its keys, in order.
type fetcher[T any] func(ctx context.Context, keys []string) ([]fetched[T], error)

// callbacks are the user's functions, with string keys whatever the user's key type.
type callbacks[T any] struct {
	fetchOne  fetcher[T]
	fetchMany fetcher[T] // takes up to batchSize keys
	batchSize int
	ttlOf     func(T) time.Duration
	tagsOf    func(key string) []string
	tagged    bool
	listKeys  func(context.Context) iter.Seq2[string, error]
}

const maxBatchFetch = 500

// as returns an option's callback, or nil if there is none. A callback of another type adds to errs.
func as[F any](option string, callback any, errs *error) F {
	f, ok := callback.(F)
	if !ok && callback != nil {
		*errs = errors.Join(*errs, fmt.Errorf("%s: got a %T, but this Loader needs a %T", option, callback, f))
	}
	return f
}

func newCallbacks[K comparable, T any](
	s *settings, keys keyCodec[K], fetch func(context.Context, K) (T, error), notFound *notFoundError,
) (c callbacks[T], err error) {
	if fetch == nil {
		return c, errors.New("the fetch function is nil")
	}
	c.fetchOne = adaptFetch(keys, fetch, notFound)
	c.fetchMany, c.batchSize = c.fetchOne, 1
	if many := as[func(context.Context, []K) (map[K]T, error)]("WithBatchFetch", s.batchFetchFunc, &err); many != nil {
		c.fetchMany, c.batchSize = adaptBatchFetch(keys, many, notFound), maxBatchFetch
	}

	c.ttlOf = func(T) time.Duration { return s.ttl }
	if ttl := as[func(T) time.Duration]("WithTTLFunc", s.ttlFunc, &err); ttl != nil {
		c.ttlOf = func(value T) time.Duration { return min(ttl(value), century) }
	}

	c.tagsOf = func(string) []string { return nil }
	if tags := as[func(K) []string]("WithTags", s.tagsFunc, &err); tags != nil {
		c.tagged = true
		c.tagsOf = func(text string) []string {
			key, err := keys.parse(text)
			if err != nil {
				return nil // its fetch fails for the same reason, so nothing is stored
			}
			return tags(key)
		}
	}

	if list := as[func(context.Context) iter.Seq2[K, error]](s.guardOption, s.keysFunc, &err); list != nil {
		c.listKeys = func(ctx context.Context) iter.Seq2[string, error] { return keys.formatSeq(list(ctx)) }
	}
	return c, err
}

func adaptFetch[K comparable, T any](
	keys keyCodec[K], fetch func(context.Context, K) (T, error), notFound *notFoundError,
) fetcher[T] {
	return func(ctx context.Context, texts []string) ([]fetched[T], error) {
		key, err := keys.parse(texts[0])
		if err != nil {
			return nil, err
		}
		value, err := fetch(ctx, key)
		if err != nil && !notFound.meantBy(err) {
			return nil, err
		}
		return []fetched[T]{{value, err == nil}}, nil
	}
}

func adaptBatchFetch[K comparable, T any](
	keys keyCodec[K], fetch func(context.Context, []K) (map[K]T, error), notFound *notFoundError,
) fetcher[T] {
	return func(ctx context.Context, texts []string) (results []fetched[T], err error) {
		asked := make([]K, len(texts))
		for i, text := range texts {
			if asked[i], err = keys.parse(text); err != nil {
				return nil, err
			}
		}
		rows, err := fetch(ctx, asked)
		if notFound.meantBy(err) {
			// It can't say which key it means, so it must not pass for a not-found of any.
			return nil, fmt.Errorf("the batch fetch returned %q: leave absent keys out of its result instead", err.Error())
		} else if err != nil {
			return nil, err
		}
		// Keys are matched by their text: equal ones need not be ==, as with a time or a pointer.
		position := make(map[string]int, len(texts))
		for i, text := range texts {
			position[text] = i
		}
		results = make([]fetched[T], len(texts))
		for key, value := range rows {
			text, err := keys.format(key)
			if i, wanted := position[text]; wanted && err == nil {
				results[i] = fetched[T]{value, true}
			}
		}
		return results, nil
	}
}
