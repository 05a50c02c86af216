package readthrough

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"golang.org/x/sync/errgroup"
)

// window is how many keys of one call are on their way to Redis at once.
const window = 2000

// GetMany is [Loader.Get] for any number of keys, in few round trips. It leaves out the keys that are absent or
// blocked. If some keys fail, it returns the values that it got together with their errors, joined.
func (l *Loader[T]) GetMany(ctx context.Context, keys []string) (map[string]T, error) {
	return getMany(ctx, l, keys, func(key string) (string, error) { return key, nil })
}

func getMany[K comparable, T any](
	ctx context.Context, l *Loader[T], keys []K, format func(K) (string, error),
) (_ map[K]T, err error) {
	ctx, span := l.meter.begin(ctx, OpGetMany, len(keys))
	defer span.end(&err)

	var failures failures
	values := make(map[K]T, len(keys)) // until the end, it also marks the keys that have a read
	reads, asked := make([]read[T], 0, len(keys)), make([]K, 0, len(keys))
	for _, key := range keys {
		text, err := format(key)
		if err != nil {
			failures.add("", err)
			continue
		}
		var zero T
		if values[key] = zero; len(values) > len(reads) {
			reads, asked = append(reads, read[T]{key: text}), append(asked, key)
		}
	}

	l.readAll(ctx, reads)
	for i := range reads {
		r := &reads[i]
		l.meter.read(ctx, r.key, r.outcome)
		if r.err == nil {
			values[asked[i]] = r.value
		} else {
			delete(values, asked[i])
		}
		if r.outcome == Failed {
			failures.add(r.key, r.err)
		}
	}
	return values, failures.err()
}

// readAll settles the reads. It looks them all up first, so that their misses make few batches.
func (l *Loader[T]) readAll(ctx context.Context, reads []read[T]) {
	for part := range slices.Chunk(reads, window) {
		l.lookUp(ctx, part)
	}
	var misses []read[T]
	for i := range reads {
		if !reads[i].done() {
			misses = append(misses, reads[i])
		}
	}

	var loads errgroup.Group
	loads.SetLimit(max(l.maxLoads/4, 1))
	for part := range slices.Chunk(misses, l.batchSize) {
		if len(misses) <= l.batchSize || bypassed(ctx) || ctx.Err() != nil { // a transaction runs one query at a time
			l.load(ctx, part, l.fetchMany)
		} else {
			loads.Go(func() error { l.load(ctx, part, l.fetchMany); return nil })
		}
	}
	_ = loads.Wait() // errors are in the reads

	for i := range reads {
		if !reads[i].done() {
			reads[i], misses = misses[0], misses[1:]
		}
	}
}

// Warm loads the keys that aren't cached, a few thousand at a time. It goes on past keys whose fetch fails and
// returns their errors at the end. It stops at an error from keys.
//
// Fetches run while keys is being read, so a listing that holds a database connection needs a pool of two or more.
func (l *Loader[T]) Warm(ctx context.Context, keys iter.Seq2[string, error]) (err error) {
	ctx, span := l.meter.begin(ctx, OpWarm, 0)
	defer span.end(&err)

	var failures failures
	var reads []read[T]
	seen := map[string]bool{}
	flush := func() error {
		l.readAll(ctx, reads)
		for _, r := range reads {
			if r.outcome == Failed {
				failures.add(r.key, r.err)
			}
		}
		reads = reads[:0]
		clear(seen)
		return l.check(ctx, "")
	}
	for key, err := range keys {
		if err != nil {
			return errors.Join(fmt.Errorf("readthrough: listing the keys to warm: %w", err), flush(), failures.err())
		}
		if !seen[key] {
			seen[key], reads = true, append(reads, read[T]{key: key})
		}
		if len(reads) == window {
			if err := flush(); err != nil {
				return err
			}
		}
	}
	if err := flush(); err != nil {
		return err
	}
	return failures.err()
}

// failures joins the errors of many keys, naming each error once.
type failures struct {
	groups   []keysError
	position map[error]int // every error of a read is a pointer or a sentinel, and so can be a map key
	omitted  int
}

const maxFailures = 1000

type keysError struct {
	first string
	more  int
	err   error
}

func (f *failures) add(key string, err error) {
	if i, found := f.position[err]; found {
		f.groups[i].more++
		return
	} else if len(f.groups) == maxFailures {
		f.omitted++
		return
	}
	if f.position == nil {
		f.position = map[error]int{}
	}
	f.position[err], f.groups = len(f.groups), append(f.groups, keysError{first: key, err: err})
}

func (f *failures) err() error {
	var errs []error
	for _, g := range f.groups {
		if g.more == 0 {
			errs = append(errs, fmt.Errorf("key %.64q: %w", g.first, g.err))
		} else {
			errs = append(errs, fmt.Errorf("key %.64q and %d more: %w", g.first, g.more, g.err))
		}
	}
	if f.omitted > 0 {
		errs = append(errs, fmt.Errorf("and %d more keys failed", f.omitted))
	}
	return errors.Join(errs...)
}
