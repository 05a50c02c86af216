package codec_test

import (
	"math/big"
	"testing"
	"time"

	"github.com/readthrough/readthrough/internal/codec"
)

func fingerprint[T any](c codec.Codec) uint64 { return must(codec.For[T](c)).Fingerprint() }

type (
	tagged struct {
		V int `json:"v"`
	}
	// otherMoody has moody's fields, and a marshaler of its own.
	otherMoody moody
)

func (m otherMoody) MarshalText() ([]byte, error)  { return moody(m).MarshalText() }
func (m *otherMoody) UnmarshalText(b []byte) error { return (*moody)(m).UnmarshalText(b) }

func TestFingerprintChangesWithTheShape(t *testing.T) {
	seen := map[uint64]string{}
	for name, f := range map[string]uint64{
		"one field":     fingerprint[box[int]](nil),
		"renamed field": fingerprint[struct{ W int }](nil),
		"added field":   fingerprint[struct{ V, W int }](nil),
		"reordered":     fingerprint[struct{ W, V int }](nil),
		"nested":        fingerprint[box[struct{ V, W int }]](nil),
		"moved outwards": fingerprint[struct {
			V box[int]
			W int
		}](nil),
		"narrower":        fingerprint[box[int32]](nil),
		"pointer":         fingerprint[box[*int]](nil),
		"slice":           fingerprint[box[[]int]](nil),
		"array":           fingerprint[box[[1]int]](nil),
		"longer array":    fingerprint[box[[2]int]](nil),
		"map":             fingerprint[box[map[int]int]](nil),
		"other key":       fingerprint[box[map[string]int]](nil),
		"time":            fingerprint[time.Time](nil),
		"big.Int":         fingerprint[big.Int](nil),
		"big.Rat":         fingerprint[big.Rat](nil),
		"marshaler":       fingerprint[moody](nil),
		"other marshaler": fingerprint[otherMoody](nil),
		"JSON":            fingerprint[box[int]](codec.JSON),
		"JSON, tag":       fingerprint[tagged](codec.JSON),
		"JSON, marshaler": fingerprint[redacted](codec.JSON),
		"JSON, plain":     fingerprint[struct{ Password string }](codec.JSON),
		"custom":          fingerprint[box[int]](trusting{}),
		"custom, tag":     fingerprint[tagged](trusting{}),
		"custom, private": fingerprint[struct{ V, w int }](trusting{}),
		"other custom":    fingerprint[box[int]](messageCodec{}),
	} {
		if other, ok := seen[f]; ok {
			t.Errorf("%q and %q have one fingerprint", name, other)
		}
		seen[f] = name
	}
}

func TestFingerprintIgnoresWhatTheBytesDoNotDependOn(t *testing.T) {
	type renamed struct {
		Data string
		Next *renamed
	}
	for _, c := range []codec.Codec{nil, codec.JSON, trusting{}} {
		wantEqual(t, fingerprint[renamed](c), fingerprint[node](c))
	}
	wantEqual(t, fingerprint[tagged](nil), fingerprint[box[int]](nil))
}
