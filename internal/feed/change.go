package feed

import (
	"encoding/binary"
	"strconv"
	"strings"
)

// A Kind says what a Change is about.
type Kind byte

// The kinds of change. A follower drops all its copies on a kind that it doesn't know.
const (
	Rows    Kind = 'r' // the rows with these keys changed, and may exist now
	Entries Kind = 'e' // the entries with these keys were removed
	Tags    Kind = 't' // the entries with these tags are invalid
	All     Kind = 'a' // any entry may have been removed
	Guard   Kind = 'g' // the guard now has this header; with none given, it is dropped
)

// A Change is one message of the feed.
type Change struct {
	Kind  Kind
	Items []string
}

// encode returns the kind, and then each item after its length. Redis puts the sequence number and a space in front.
func (c Change) encode() string {
	b := []byte{byte(c.Kind)}
	for _, item := range c.Items {
		b = append(binary.BigEndian.AppendUint32(b, uint32(len(item))), item...)
	}
	return string(b)
}

func decode(message string) (seq uint64, c Change, ok bool) {
	digits, body, _ := strings.Cut(message, " ")
	seq, err := strconv.ParseUint(digits, 10, 64)
	if err != nil || body == "" {
		return 0, c, false
	}
	switch c.Kind, body = Kind(body[0]), body[1:]; c.Kind {
	case Rows, Entries, Tags, All, Guard:
	default:
		return 0, c, false
	}
	for len(body) >= 4 {
		end := 4 + uint64(binary.BigEndian.Uint32([]byte(body[:4])))
		if end > uint64(len(body)) {
			break
		}
		c.Items, body = append(c.Items, body[4:end]), body[end:]
	}
	return seq, c, body == ""
}
