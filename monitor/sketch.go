package monitor

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

const (
	sketchSlots = 128  // a key with more than one read in so many is sure of a slot
	sketchQuota = 1024 // keys looked at before the sketch looks at half as many
	maxKeySize  = 16 << 10
)

// A sketch finds the most frequent keys of a stream in fixed memory, by the Space-Saving algorithm: a new key
// takes over the slot with the least weight. The longer the stream, the smaller the share of it that is looked at,
// so nearly all reads of a flood take no lock. The zero sketch is empty.
type sketch struct {
	skip atomic.Uint64 // one less than a power of two: so many keys are skipped for each that is looked at

	mu     sync.Mutex
	looked int
	slots  []slot
	index  map[string]int
}

type slot struct {
	keyCount
	weight uint64 // includes that of the keys it displaced
}

type keyCount struct {
	key   string
	count uint64
}

func (s *sketch) add(key string) {
	skip := s.skip.Load()
	if rand.Uint64()&skip != 0 || len(key) > maxKeySize { // a Loader refuses such a key, and so does Block
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.looked++; s.looked%sketchQuota == 0 {
		s.skip.Store(s.skip.Load()<<1 | 1)
	}
	if i, found := s.index[key]; found {
		s.slots[i].count += skip + 1
		s.slots[i].weight += skip + 1
		return
	}
	// The first sight counts as one read whatever was skipped, or any key of a flood could pass for a frequent one.
	i := s.vacate()
	key = strings.Clone(key) // it may be a part of something much larger
	s.slots[i], s.index[key] = slot{keyCount{key, 1}, s.slots[i].weight + skip + 1}, i
}

func (s *sketch) vacate() (least int) {
	if s.index == nil {
		s.index = map[string]int{}
	}
	if len(s.slots) < sketchSlots {
		s.slots = append(s.slots, slot{})
		return len(s.slots) - 1
	}
	for i := range s.slots {
		if s.slots[i].weight < s.slots[least].weight {
			least = i
		}
	}
	delete(s.index, s.slots[least].key)
	return least
}

// drain empties the sketch, and returns its n most frequent keys.
func (s *sketch) drain(n int) []keyCount {
	s.mu.Lock()
	slots := s.slots
	s.slots, s.index, s.looked = nil, nil, 0
	s.skip.Store(0)
	s.mu.Unlock()
	keys := make([]keyCount, len(slots))
	for i, slot := range slots {
		keys[i] = slot.keyCount
	}
	return top(n, keys)
}

// top adds up the lists, and returns the n most frequent keys in order.
func top(n int, lists ...[]keyCount) []keyCount {
	sums := map[string]uint64{}
	for _, k := range slices.Concat(lists...) {
		sums[k.key] += k.count
	}
	keys := make([]keyCount, 0, len(sums))
	for key, count := range sums {
		keys = append(keys, keyCount{key, count})
	}
	slices.SortFunc(keys, func(a, b keyCount) int { return cmp.Or(cmp.Compare(b.count, a.count), cmp.Compare(a.key, b.key)) })
	return slices.Clone(keys[:min(n, len(keys))]) // lets go of the others
}
