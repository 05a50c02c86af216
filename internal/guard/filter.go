package guard

import (
	"encoding/binary"
	"math"
	"math/bits"
	"slices"
	"unsafe"

	"github.com/bits-and-blooms/bitset"
	"github.com/bits-and-blooms/bloom/v3"
	"github.com/puzpuzpuz/xsync/v4"
)

// A filter is the bits of a Bloom filter or a bitmap, in process. It is safe for concurrent use.
type filter struct {
	layout
	mu    *xsync.RBMutex
	set   *bitset.BitSet
	bloom *bloom.BloomFilter // over set; nil for a bitmap
	keys  uint64             // about how many it holds
}

func newFilter(l layout) *filter {
	f := &filter{layout: l, mu: xsync.NewRBMutex(), set: bitset.New(0)}
	if l.kind == Bloom {
		f.bloom = bloom.New(uint(l.bits), l.hashes)
		f.set = f.bloom.BitSet()
	}
	return f
}

// view lets the Bloom filter read a key without a copy, which would be an allocation for a long key.
func view(key string) []byte { return unsafe.Slice(unsafe.StringData(key), len(key)) }

func (f *filter) mayHave(key string) bool {
	defer f.mu.RUnlock(f.mu.RLock())
	if f.bloom != nil {
		return f.bloom.Test(view(key))
	}
	id, ok := bitmapID(key)
	return !ok || f.set.Test(id)
}

func (f *filter) add(keys []string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, key := range keys {
		if f.bloom != nil {
			if !f.bloom.TestOrAdd(view(key)) {
				f.keys++
			}
		} else if id, ok := bitmapID(key); ok && !f.set.Test(id) {
			f.set.Set(id)
			f.keys++
		}
	}
}

// merge sets the bits of a chunk from Redis, which numbers them from the high end of each byte.
func (f *filter) merge(offset int, chunk string) {
	padded := append([]byte(chunk), make([]byte, -len(chunk)&7)...)
	f.mu.Lock()
	defer f.mu.Unlock()
	if end := uint(8 * (offset + len(padded))); end > f.set.Len() {
		f.set.Set(end - 1).Clear(end - 1)
	}
	words := f.set.Words()[offset/8:]
	for i := range len(padded) / 8 {
		words[i] |= bits.Reverse64(binary.BigEndian.Uint64(padded[8*i:]))
	}
}

// chunks yields the bits in Redis's order, leaving out chunks of zeros. Nothing may add keys meanwhile.
func (f *filter) chunks(yield func(offset int, chunk []byte) bool) {
	offset := 0
	for words := range slices.Chunk(f.set.Words(), chunkSize/8) {
		if slices.Max(words) != 0 {
			chunk := make([]byte, 0, 8*len(words))
			for _, word := range words {
				chunk = binary.BigEndian.AppendUint64(chunk, bits.Reverse64(word))
			}
			if !yield(offset, chunk) {
				return
			}
		}
		offset += chunkSize
	}
}

// recount estimates the number of keys from the bits that are set.
func (f *filter) recount() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.keys = uint64(f.set.Count())
	if f.bloom != nil {
		m := float64(f.bits)
		f.keys = uint64(-m / float64(f.hashes) * math.Log1p(-float64(f.keys)/(m+1)))
	}
}

func (f *filter) usage() (keys uint64, bytes int) {
	defer f.mu.RUnlock(f.mu.RLock())
	return f.keys, 8 * len(f.set.Words())
}

// outgrown reports whether a Bloom filter holds clearly more keys than it was made for, and could be made larger.
func (l layout) outgrown(keys uint64) bool {
	return l.kind == Bloom && l.bits < maxBits && keys > l.capacity+l.capacity/8
}
