package codec_test

import (
	"encoding/hex"
	"encoding/json"
	"math/big"
	"testing"
	"time"
	"uuid"

	"github.com/readthrough/readthrough/internal/codec"
)

// golden pins what earlier releases stored. Never edit these constants: a new
// format needs a new version in the fingerprint, and cases of its own.
func golden[T any](c codec.Codec, value T, fingerprint uint64, payload string) func(*testing.T) {
	return func(t *testing.T) {
		values, data := encode(t, c, value)
		if got := hex.EncodeToString([]byte(data)); values.Fingerprint() != fingerprint || got != payload {
			t.Fatalf("got %#x, %q", values.Fingerprint(), got)
		}
		got := must(values.Decode(string(must(hex.DecodeString(payload)))))
		if at, ok := any(got).(time.Time); ok { // a named location's cache differs between loads
			wantEqual(t, at.GoString(), any(value).(time.Time).GoString())
			return
		}
		wantEqual(t, got, value)
	}
}

func TestStoredEntriesStayReadable(t *testing.T) {
	cases{
		"kinds": golden(nil, full(), 0xb59876cece08fc72,
			"dc0010c3d1fed4cf0000010000000000cb3fb999999999999aca3fc00000d80400000000000000003ff0000000000000a3c3"+
				"a9ffc4020001c410ffffffffffffffffffffffffffffffff92c091079292d26a450140d2075bcd1595d26a450140d2075bcd"+
				"1501a0d10e1081a16190920481a16b920393c09201a173920c0191c0c404c000020190"),
		"model": golden(nil, order{&model{ID: 1, CreatedAt: noon}, nil, price{decimal{big.NewInt(150), -2}, "EUR"}}, 0x9073fb1a6f5d8ba5,
			"9391930192d26a450140d2075bcd159292d3fffffff1886e090000c2c092c406313530202d32a3455552"),
		"numeric": golden(nil, numeric{Int: big.NewInt(-300), Valid: true}, 0x2dcadd9926e1a427,
			"9491c40303012c00c2c3"),
		"zone": golden(nil, noon.In(berlin), 0xa4ebe581efedcee,
			"95d26a450140d2075bcd1502ad4575726f70652f4265726c696ed11c20"),
		"tags": golden(nil, []any{
			true, "s", 0.5, []any{}, map[string]any{}, json.Number("1"),
			1, int8(1), int16(1), int32(1), int64(1), uint(1), uint8(1), uint16(1), uint32(1), uint64(1), uintptr(1),
			float32(1), complex64(0), 0i, []byte{}, json.RawMessage{}, noon, time.Duration(1), uuid.Nil(), [16]byte{},
			[]string{}, []int{}, []int64{}, []float64{}, []map[string]any{}, map[string]string{}, map[any]any{},
		}, 0x31ed7f890ce3b639,
			"dc00219200c39201a1739202ca3f0000009203909204809205a131920601920701920801920901920a01920b01920c01920d"+
				"01920e01920f019210019211ca3f8000009212d804000000000000000000000000000000009213d804000000000000000000"+
				"000000000000009214c4009215c400921692d26a450140d2075bcd159217019218c410000000000000000000000000000000"+
				"009219c41000000000000000000000000000000000921a90921b90921c90921d90921e90921f80922080"),
		"JSON": golden(codec.JSON, &model{ID: 1}, 0xcec107bb526abf47,
			"317b224944223a312c22437265617465644174223a22303030312d30312d30315430303a30303a30305a222c2244656c6574"+
				"65644174223a7b2254696d65223a22303030312d30312d30315430303a30303a30305a222c2256616c6964223a66616c7365"+
				"7d7d"),
		"custom": golden(trusting{}, tagged{1}, 0xfd86b3ba68631cd5,
			"317b2276223a317d"),
	}.run(t)
}
