package entry

import (
	"encoding/binary"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"
)

// IDSize is the length of an ID.
const IDSize = 8

// NewID returns random bytes that tell one lease, stamp or writer from all others.
func NewID() string {
	return string(binary.BigEndian.AppendUint64(make([]byte, 0, IDSize), rand.Uint64()))
}

// A Holder is one party to a hold: a role and an ID. The hold lasts until its last holder's deadline.
type Holder string

// Every instance uses the same holder for a block and for source lag, so a later one replaces an earlier one.
const (
	Block     Holder = "B--------"
	SourceLag Holder = "L--------"
)

// NewWriter returns the holder for one Write.
func NewWriter() Holder { return Holder("W" + NewID()) }

const (
	holderSize = 1 + IDSize
	recordSize = holderSize + 13 // the deadline is in decimal Unix milliseconds, by Redis's clock
)

func isHold(raw string) bool {
	if (len(raw)-1)%recordSize != 0 {
		return false
	}
	for rest := raw[1:]; rest != ""; rest = rest[recordSize:] {
		if strings.Trim(rest[holderSize:recordSize], "0123456789") != "" {
			return false
		}
	}
	return true
}

// Blocked reports whether e is a hold with a block in force. The key's own TTL ends a block that stands alone,
// so the local clock matters only while another holder keeps the key alive.
func (e *Entry) Blocked(now time.Time) bool {
	if e.Kind != Hold {
		return false
	}
	for rest := e.Raw[1:]; rest != ""; rest = rest[recordSize:] {
		if Holder(rest[:holderSize]) == Block {
			deadline, _ := strconv.ParseInt(rest[holderSize:recordSize], 10, 64) // isHold saw only digits
			return len(e.Raw) == 1+recordSize || now.UnixMilli() < deadline
		}
	}
	return false
}
