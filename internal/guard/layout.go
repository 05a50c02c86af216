package guard

import (
	"encoding/binary"
	"errors"
	"math"
	"strconv"

	"github.com/bits-and-blooms/bloom/v3"

	"github.com/readthrough/readthrough/internal/store"
)

// A Kind is a guard's storage form.
type Kind byte

// The kinds. A Bloom filter and a bitmap are a string of bits after the header, mirrored in process.
// An index is a hash from key to stamp, and is asked in Redis.
const (
	Bloom  Kind = 'B'
	Bitmap Kind = 'M'
	Index  Kind = 'I'
)

const (
	magic       = "rtg\x01"
	maxBits     = 8 * (512<<20 - 64)
	maxHashes   = 64
	bitmapLimit = 1 << 28
)

// A layout is what a guard's header says about its form. The numbers are for Bloom filters only.
//
//	magic kind 0 0 hashes bits capacity builder build time
type layout struct {
	kind     Kind
	hashes   uint
	bits     uint64 // a multiple of 64
	capacity uint64
}

func bloomBits(capacity uint64, rate float64) float64 {
	return math.Ceil(-float64(capacity) * math.Log(rate) / (math.Ln2 * math.Ln2))
}

// CheckBloom refuses a filter that wouldn't fit in a Redis string.
func CheckBloom(capacity uint, rate float64) error {
	if bloomBits(uint64(capacity), rate) > maxBits {
		return errors.New("the filter would take more than 512 MiB: lower the capacity or allow more false positives")
	}
	return nil
}

func bloomLayout(capacity uint64, rate float64) layout {
	bits := (uint64(min(bloomBits(capacity, rate), maxBits)) + 63) &^ 63
	hashes := math.Round(min(-math.Log2(rate), math.Ln2*float64(bits)/float64(capacity)))
	return layout{kind: Bloom, hashes: uint(min(max(hashes, 1), maxHashes)), bits: bits, capacity: capacity}
}

// header returns the start of a header, to which Redis adds the time.
func (l layout) header(builder string, build uint16) string {
	b := append([]byte(magic), byte(l.kind), 0, 0, byte(l.hashes))
	b = binary.BigEndian.AppendUint64(b, l.bits)
	b = binary.BigEndian.AppendUint64(b, l.capacity)
	return string(binary.BigEndian.AppendUint16(append(b, builder[:6]...), build))
}

func parse(header string) (l layout, ok bool) {
	if len(header) != store.HeaderSize || header[:4] != magic {
		return l, false
	}
	b := []byte(header)
	l = layout{Kind(b[4]), uint(b[7]), binary.BigEndian.Uint64(b[8:]), binary.BigEndian.Uint64(b[16:])}
	if l.kind == Bloom {
		return l, l.hashes > 0 && l.bits > 0 && l.bits <= maxBits && l.bits%64 == 0
	}
	return l, (l.kind == Bitmap || l.kind == Index) && l.bits == 0
}

// size returns the bytes that a new guard's bits take at first, or 0 for an index.
func (l layout) size() int {
	if l.kind == Bitmap {
		return 8
	}
	return int(l.bits / 8)
}

// bitmapID returns a key's bit. A key that isn't a small integer in its one plain spelling has none.
func bitmapID(key string) (id uint, ok bool) {
	if key == "" || (key[0] == '0' && key != "0") {
		return 0, false
	}
	n, err := strconv.ParseUint(key, 10, 32)
	return uint(n), err == nil && n < bitmapLimit
}

// Add returns the edit that adds keys to the guard with the given header.
// A guard of an unknown form is dropped, since it would otherwise go on without them.
func Add(header string, keys []string) store.GuardEdit {
	l, ok := parse(header)
	if !ok {
		return store.DropGuard
	} else if l.kind == Index {
		return store.AddToIndex
	}
	var offsets []uint64
	for _, key := range keys {
		if l.kind == Bloom {
			for _, location := range bloom.Locations([]byte(key), l.hashes) {
				offsets = append(offsets, location%l.bits)
			}
		} else if id, ok := bitmapID(key); ok {
			offsets = append(offsets, uint64(id))
		}
	}
	return store.SetBits(offsets)
}
