// Package local is the in-process tier. It is a feed.Copy: what it returns counts only while the follower is current.
//
// The tier numbers the changes that it applies. A reader takes a Mark before it asks Redis, and what it read is
// kept only for as long as no later change concerns it.
package local

import (
	"hash/maphash"
	"math"
	"strings"
	"sync/atomic"
	"time"

	"github.com/maypok86/otter/v2"

	"github.com/readthrough/readthrough/internal/feed"
)

// A Mark is the number of changes applied so far.
type Mark uint64

// An Item is a value or a not-found.
type Item[T any] struct {
	Thaw  func() (T, error) // returns a copy of the value; nil for a not-found
	Bytes int
	Life  time.Duration
	Mark  Mark
	Tags  []string
}

type item[T any] struct {
	thaw   func() (T, error)
	mark   Mark
	tags   []*atomic.Uint64
	life   time.Duration
	weight uint32
}

const (
	itemOverhead = 200 // bytes that otter and the tier keep per item
	absentShare  = 8   // not-founds have an eighth of the room, apart, so that a flood of them evicts no value
)

// A Tier holds at most a given number of values, in about a given number of bytes.
type Tier[T any] struct {
	values, absent *otter.Cache[string, *item[T]]
	minWeight      int // makes the bound on bytes also the bound on entries

	changes   atomic.Uint64
	lastReset atomic.Uint64
	// The last change to any key, and to any tag, with a given hash. A collision costs only a read from Redis.
	keys, tags [4096]atomic.Uint64
	seed       maphash.Seed
}

// New returns an empty Tier.
func New[T any](maxEntries, maxBytes int, now func() time.Time) *Tier[T] {
	absentBytes := maxBytes / absentShare
	valueBytes := maxBytes - absentBytes
	t := &Tier[T]{minWeight: min((valueBytes-1)/maxEntries+1, math.MaxUint32), seed: maphash.MakeSeed()}
	newCache := func(entries, bytes int) *otter.Cache[string, *item[T]] {
		type entry = otter.Entry[string, *item[T]]
		return otter.Must(&otter.Options[string, *item[T]]{
			MaximumWeight:    uint64(max(1, min(entries, (bytes-1)/t.minWeight+1)*t.minWeight)),
			Weigher:          func(_ string, it *item[T]) uint32 { return it.weight },
			ExpiryCalculator: otter.ExpiryWritingFunc(func(e entry) time.Duration { return e.Value.life }),
			Clock:            clock(now),
		})
	}
	t.values, t.absent = newCache(maxEntries, valueBytes), newCache(maxEntries, absentBytes)
	return t
}

type clock func() time.Time

func (c clock) NowNano() int64                      { return c().UnixNano() }
func (clock) Tick(d time.Duration) <-chan time.Time { return time.Tick(d) }

// Close ends the tier's goroutines and frees its items.
func (t *Tier[T]) Close() {
	for _, c := range []*otter.Cache[string, *item[T]]{t.values, t.absent} {
		c.StopAllGoroutines()
		c.InvalidateAll()
	}
}

// Len returns about how many items the tier holds.
func (t *Tier[T]) Len() int { return t.values.EstimatedSize() + t.absent.EstimatedSize() }

// Mark is to be taken before the round trip whose result is to be Put.
func (t *Tier[T]) Mark() Mark { return Mark(t.changes.Load()) }

func (t *Tier[T]) last(table *[4096]atomic.Uint64, name string) *atomic.Uint64 {
	return &table[maphash.String(t.seed, name)%uint64(len(table))]
}

func (t *Tier[T]) valid(it *item[T]) bool {
	for _, tag := range it.tags {
		if Mark(tag.Load()) > it.mark {
			return false
		}
	}
	return Mark(t.lastReset.Load()) <= it.mark
}

// Get returns the Thaw of a key's item.
func (t *Tier[T]) Get(key string) (thaw func() (T, error), found bool) {
	it, found := t.values.GetIfPresent(key)
	if !found {
		it, found = t.absent.GetIfPresent(key)
	}
	if !found || !t.valid(it) {
		return nil, false
	}
	return it.thaw, true
}

// Put keeps an item, unless its key has changed since its Mark.
func (t *Tier[T]) Put(key string, given Item[T]) {
	weight := max(given.Bytes+len(key)+8*len(given.Tags)+itemOverhead, t.minWeight)
	it := &item[T]{thaw: given.Thaw, mark: given.Mark, life: given.Life, weight: uint32(min(weight, math.MaxUint32))}
	for _, tag := range given.Tags {
		it.tags = append(it.tags, t.last(&t.tags, tag))
	}
	into, other := t.values, t.absent
	if it.thaw == nil {
		into, other = other, into
	}
	other.Invalidate(key)

	// Apply records a change and then removes the key. Compute excludes that removal, so either it sees the record
	// or the removal comes after it.
	into.Compute(strings.Clone(key), func(old *item[T], _ bool) (*item[T], otter.ComputeOp) {
		if Mark(t.last(&t.keys, key).Load()) > it.mark || !t.valid(it) || it.life <= 0 {
			return old, otter.CancelOp
		}
		return it, otter.WriteOp
	})
}

// Reset implements feed.Copy. The items stay until they expire or are replaced, but Get no longer returns them.
func (t *Tier[T]) Reset() { t.lastReset.Store(t.changes.Add(1)) }

// Apply implements feed.Copy.
func (t *Tier[T]) Apply(c feed.Change) {
	switch c.Kind {
	case feed.Rows, feed.Entries:
		n := t.changes.Add(1)
		for _, key := range c.Items {
			t.last(&t.keys, key).Store(n)
			t.values.Invalidate(key)
			t.absent.Invalidate(key)
		}
	case feed.Tags:
		n := t.changes.Add(1)
		for _, tag := range c.Items {
			t.last(&t.tags, tag).Store(n)
		}
	case feed.All:
		t.Reset()
	case feed.Guard:
	}
}
