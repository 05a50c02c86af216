package entry

import "github.com/cespare/xxhash/v2"

// Stamps is a digest of the stamps of a key's tags. It is zero for a key without tags.
type Stamps uint64

const (
	// NoStamps means that some tag has no stamp, so that no entry under it is valid.
	NoStamps Stamps = 1<<64 - 1
	// AnyStamps belongs to a lease whose stamps this release can't read.
	AnyStamps Stamps = 1<<64 - 2

	stampKind = 0xFC
)

// With adds the content of one tag's key to the digest. The order of the tags doesn't matter.
func (s Stamps) With(raw string) Stamps {
	if s == NoStamps || len(raw) != tokenEnd || raw[0] != stampKind {
		return NoStamps
	}
	return s + Stamps(xxhash.Sum64String(raw))
}

// Admit reports whether an entry that began under other is still valid under s.
func (s Stamps) Admit(other Stamps) bool {
	return s != NoStamps && (s == other || other == AnyStamps)
}
