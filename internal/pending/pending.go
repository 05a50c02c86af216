// Package pending remembers the invalidations that haven't landed, in bounded memory.
package pending

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

// Targets is what an invalidation is for.
type Targets struct {
	Keys, Tags, Prefixes []string
	Guard                bool // drop the guard, which may lack keys
}

// Len returns the number of targets.
func (t *Targets) Len() int {
	n := len(t.Keys) + len(t.Tags) + len(t.Prefixes)
	if t.Guard {
		n++
	}
	return n
}

// Add adds other's targets.
func (t *Targets) Add(other Targets) {
	t.Keys = append(t.Keys, other.Keys...)
	t.Tags = append(t.Tags, other.Tags...)
	t.Prefixes = append(t.Prefixes, other.Prefixes...)
	t.Guard = t.Guard || other.Guard
}

// Past any of these limits, the queue holds one invalidation of everything instead.
const (
	maxTargets  = 1 << 16
	maxPrefixes = 256
	maxBytes    = 16 << 20
)

type kind int

const (
	key kind = iota
	tag
	prefix
	guard
	kinds
)

func (t *Targets) byKind() (names [kinds][]string) {
	names[key], names[tag], names[prefix] = t.Keys, t.Tags, t.Prefixes
	if t.Guard {
		names[guard] = []string{""}
	}
	return names
}

// A Queue is a set of targets. Its zero value is empty.
type Queue struct {
	size atomic.Int64

	mu       sync.RWMutex
	failed   [kinds]map[string]uint64 // the number of each target's latest failure
	failures uint64
	bytes    int
}

// Len returns the number of targets.
func (q *Queue) Len() int { return int(q.size.Load()) }

// Add records a failure to invalidate t.
func (q *Queue) Add(t Targets) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.failures++
	if !q.add(t) {
		q.failed, q.bytes = [kinds]map[string]uint64{}, 0
		q.add(Targets{Prefixes: []string{""}, Guard: true})
	}
	q.size.Store(int64(q.count()))
}

func (q *Queue) add(t Targets) (fits bool) {
	for k, names := range t.byKind() {
		if q.failed[k] == nil {
			q.failed[k] = map[string]uint64{}
		}
		for _, name := range names {
			if q.failed[k][name] == 0 {
				q.bytes += len(name)
			}
			q.failed[k][strings.Clone(name)] = q.failures
			if q.count() > maxTargets || q.bytes > maxBytes || len(q.failed[prefix]) > maxPrefixes {
				return false
			}
		}
	}
	return true
}

func (q *Queue) count() (n int) {
	for _, names := range q.failed {
		n += len(names)
	}
	return n
}

// Covers reports whether an invalidation is pending for a key with the given tags.
func (q *Queue) Covers(name string, tags func(string) []string) bool {
	if q.size.Load() == 0 {
		return false
	}
	itsTags := tags(name)
	q.mu.RLock()
	defer q.mu.RUnlock()
	for p := range q.failed[prefix] {
		if strings.HasPrefix(name, p) {
			return true
		}
	}
	return q.failed[key][name] != 0 || len(q.failed[guard]) > 0 ||
		slices.ContainsFunc(itsTags, func(t string) bool { return q.failed[tag][t] != 0 })
}

// Retry calls attempt with all targets, and removes those that it doesn't return. One that fails anew meanwhile
// stays: the attempt may have been sent before the write behind that failure.
func (q *Queue) Retry(attempt func(Targets) (left Targets)) {
	q.mu.RLock()
	before := q.failures
	all := Targets{Keys: q.names(key), Tags: q.names(tag), Prefixes: q.names(prefix), Guard: len(q.failed[guard]) > 0}
	q.mu.RUnlock()

	left := attempt(all)

	q.mu.Lock()
	defer q.mu.Unlock()
	q.failures++
	for k, names := range left.byKind() {
		for _, name := range names {
			if q.failed[k][name] != 0 {
				q.failed[k][name] = q.failures
			}
		}
	}
	for _, names := range q.failed {
		for name, failure := range names {
			if failure <= before {
				delete(names, name)
				q.bytes -= len(name)
			}
		}
	}
	q.size.Store(int64(q.count()))
}

func (q *Queue) names(k kind) []string { return slices.Collect(maps.Keys(q.failed[k])) }
