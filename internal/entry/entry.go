// Package entry is the format of what Redis holds for one key: a value, a not-found, a lease or a hold.
//
//	value, not-found   kind token version flags shape stamps deadline life payload checksum
//	lease              kind token beat version stamps [previous value]
//	hold               kind (role id deadline)...
//
// The kinds, the token, a lease's beat and the whole hold are the same in every release.
package entry

import (
	"encoding/binary"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/klauspost/compress/s2"
)

// A Kind is an entry's first byte. None of them occurs in UTF-8, and any two differ in two bits or more.
type Kind byte

// The kinds. None stands for an absent key and for anything that this release and shape can't use.
const (
	None     Kind = 0
	Value    Kind = 0xF5
	NotFound Kind = 0xF6
	Lease    Kind = 0xF9
	Hold     Kind = 0xFA
)

// MaxPayload is the size of the largest encoded value that is stored.
const MaxPayload = 16 << 20

const (
	version       = 1
	compressAbove = 1 << 10

	tokenEnd  = 1 + IDSize + 8 // an ID and Redis's time
	headSize  = tokenEnd + 1
	leaseSize = headSize + 1 + 8
	valueSize = headSize + 1 + 4*8
	sumSize   = 4

	flagCompressed = 1 << 0
	flagLingers    = 1 << 1
)

// An Entry is the parsed content of a key.
type Entry struct {
	Kind    Kind
	Lingers bool   // Redis keeps it past its deadline, so readers must check the deadline
	Raw     string // the bytes that it was parsed from
	Stamps  Stamps // of the tags, when its load began

	Deadline int64 // Unix milliseconds
	Life     int64 // milliseconds from the write-back to the deadline
	Payload  string
}

// Parse never fails: what is damaged, foreign, or a value of another shape has kind None.
func Parse(raw string, shape uint64) Entry {
	e := Entry{Raw: raw}
	if len(raw) <= headSize {
		return e
	}
	switch kind := Kind(raw[0]); kind {
	case Value, NotFound:
		if e.parseValue(shape) {
			e.Kind = kind
		}
	case Lease:
		if e.parseLease() {
			e.Kind = kind
		}
	case Hold:
		if isHold(raw) {
			e.Kind = kind
		}
	}
	return e
}

func (e *Entry) parseValue(shape uint64) bool {
	if !intact(e.Raw) || e.Raw[tokenEnd] != version {
		return false
	}
	flags, fields := e.Raw[headSize], e.Raw[headSize+1:]
	if uint64At(fields) != shape {
		return false
	}
	e.Lingers = flags&flagLingers != 0
	e.Stamps = Stamps(uint64At(fields[8:]))
	e.Deadline, e.Life = int64(uint64At(fields[16:])), int64(uint64At(fields[24:]))
	e.Payload = e.Raw[valueSize : len(e.Raw)-sumSize]
	if flags&flagCompressed == 0 {
		return true
	}
	packed := []byte(e.Payload)
	if n, err := s2.DecodedLen(packed); err != nil || n > MaxPayload {
		return false
	}
	plain, err := s2.Decode(nil, packed)
	e.Payload = string(plain)
	return err == nil
}

func (e *Entry) parseLease() bool {
	if e.Raw[headSize] != version {
		e.Stamps = AnyStamps // another release is loading: wait for it
		return true
	}
	if len(e.Raw) < leaseSize {
		return false
	}
	e.Stamps = Stamps(uint64At(e.Raw[headSize+1:]))
	return len(e.Raw) == leaseSize || intact(e.Raw[leaseSize:])
}

func intact(raw string) bool {
	end := len(raw) - sumSize
	return end >= valueSize && uint32(xxhash.Sum64String(raw[:end])) == binary.BigEndian.Uint32([]byte(raw[end:]))
}

func uint64At(s string) uint64 { return binary.BigEndian.Uint64([]byte(s[:8])) }

// Encode returns the bytes of a value or a not-found that was loaded under token.
func (e *Entry) Encode(token string, shape uint64) []byte {
	payload, flags := []byte(e.Payload), byte(0)
	if len(payload) > compressAbove {
		if packed := s2.Encode(nil, payload); len(packed) < len(payload)-len(payload)/8 {
			payload, flags = packed, flagCompressed
		}
	}
	if e.Lingers {
		flags |= flagLingers
	}
	b := make([]byte, 0, valueSize+len(payload)+sumSize)
	b = append(append(append(b, byte(e.Kind)), token...), version, flags)
	for _, field := range [...]uint64{shape, uint64(e.Stamps), uint64(e.Deadline), uint64(e.Life)} {
		b = binary.BigEndian.AppendUint64(b, field)
	}
	b = append(b, payload...)
	return binary.BigEndian.AppendUint32(b, uint32(xxhash.Sum64(b)))
}

// LeaseBody returns what follows the beat in a new lease.
func LeaseBody(stamps Stamps) []byte {
	return binary.BigEndian.AppendUint64([]byte{version}, uint64(stamps))
}

// Token names the one load that a lease, or the value that replaced it, belongs to.
func (e *Entry) Token() string { return e.Raw[1:tokenEnd] }

// Head tells one content of a key from any other. A lease's head changes with each renewal.
func (e *Entry) Head() string { return e.Raw[:min(len(e.Raw), headSize)] }

// LeasedTo reports whether e is a lease that was asked for with id.
func (e *Entry) LeasedTo(id string) bool { return e.Kind == Lease && strings.HasPrefix(e.Token(), id) }

// Previous returns the value that a lease carries. Its kind is None if there is none.
func (e *Entry) Previous(shape uint64) Entry {
	if e.Kind != Lease || e.Stamps == AnyStamps {
		return Entry{}
	}
	return Parse(e.Raw[leaseSize:], shape)
}

// Left returns the time from now until the given share of the entry's life has passed.
func (e *Entry) Left(now time.Time, share float64) time.Duration {
	return time.UnixMilli(e.Deadline - int64(float64(e.Life)*(1-share))).Sub(now)
}
