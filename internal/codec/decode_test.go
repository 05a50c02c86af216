package codec_test

import (
	"net/netip"
	"runtime"
	"strings"
	"testing"
	"time"
	"unsafe"
	"uuid"

	"github.com/readthrough/readthrough/internal/codec"
)

// full returns a value that uses every kind of plan, and has one encoding.
func full() everything {
	return everything{
		Bool: true, Int: -300, Uint: 1 << 40, Float: 0.1, Small: 1.5, Complex: 1i,
		String: "é\xff", Bytes: []byte{0, 1}, ID: uuid.Max(), Pair: [2]*int{nil, new(7)},
		Times:    []time.Time{noon, noon.In(time.FixedZone("", 3600))},
		Scores:   map[string][]int{"a": {}},
		Any:      map[string]any{"k": []any{nil, "s", uint8(1)}},
		Optional: new(*string),
		Addr:     netip.MustParseAddr("192.0.2.1"),
		Children: []everything{},
	}
}

func rejects[T any](c codec.Codec, data string) func(*testing.T) {
	return func(t *testing.T) {
		values := must(codec.For[T](c))
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		got, err := values.Decode(data)
		runtime.ReadMemStats(&after)
		wantError(t, err)
		wantEqual(t, got, *new(T))
		if n := after.TotalAlloc - before.TotalAlloc; n > uint64(256<<10+64*len(data)) {
			t.Errorf("allocated %d bytes for %d of input", n, len(data))
		}
	}
}

func TestDecodeRejectsBadInputCheaply(t *testing.T) {
	type nest []nest
	cases{
		"no input":            rejects[int](nil, ""),
		"trailing bytes":      rejects[int](nil, "\x01\x01"),
		"another type":        rejects[int](nil, "\xa1x"),
		"signed overflow":     rejects[int8](nil, "\xd1\x01\x00"),
		"unsigned overflow":   rejects[uint8](nil, "\xcd\x01\x00"),
		"missing field":       rejects[node](nil, "\x91\xa0"),
		"short byte array":    rejects[uuid.UUID](nil, "\xc4\x01x"),
		"false slice length":  rejects[[]string](nil, "\xdd\xff\xff\xff\xff"),
		"false map length":    rejects[map[int]int](nil, "\xdf\x00\xff\xff\xff"),
		"large elements":      rejects[[][1 << 16]byte](nil, "\xdc\x01\x00"+strings.Repeat("\x00", 256)),
		"nested false length": rejects[nest](nil, strings.Repeat("\xdc\x10\x00", 3000)),
		"endless nesting":     rejects[nest](nil, strings.Repeat("\x91", 1<<20)+"\xc0"),
		"unknown tag":         rejects[any](nil, "\x92\x7f\x00"),
		"unhashable key":      rejects[map[any]int](nil, "\x81\x92\x03\x90\x00"),
		"unknown location":    rejects[time.Time](nil, "\x95\x00\x00\x02\xa7"+secret+"\x00"),
		"other zone rules":    rejects[time.Time](nil, "\x95\x00\x00\x02\xadEurope/Berlin\x00"),
		"unmarshaler panics":  rejects[moody](nil, "\xc4\x0bpanic later"),
		"JSON, no input":      rejects[int](codec.JSON, ""),
		"JSON, nil for value": rejects[int](codec.JSON, "0"),
		"JSON, half a value":  rejects[node](codec.JSON, `1{"Data":"`+secret+`","Next":1}`),
		"custom codec panics": rejects[moody](trusting{}, `1"panic later"`),
	}.run(t)
}

func TestDecodeRejectsEveryTruncation(t *testing.T) {
	values, data := encode(t, nil, full())
	for n := range len(data) {
		if _, err := values.Decode(data[:n]); err == nil {
			t.Errorf("accepted %d of %d bytes", n, len(data))
		}
	}
}

func unshared[T any](c codec.Codec, value T, bytesOf func(T) []byte) func(*testing.T) {
	return func(t *testing.T) {
		values, data := encode(t, c, value)
		clear(bytesOf(must(values.Decode(data))))
		wantEqual(t, must(values.Decode(data)), value)
	}
}

func TestEditingAResultLeavesTheInputAlone(t *testing.T) {
	cases{
		"bytes":        unshared(nil, []byte("abc"), func(b []byte) []byte { return b }),
		"marshaler":    unshared(nil, blob{[]byte("abc")}, func(b blob) []byte { return b.b }),
		"custom codec": unshared(messageCodec{}, &message{body: []byte("abc")}, func(m *message) []byte { return m.body }),
	}.run(t)
}

func TestShortStringDoesNotKeepALargeInputAlive(t *testing.T) {
	values, data := encode(t, nil, []string{"id", strings.Repeat("x", 1<<20)})
	id := must(values.Decode(data))[0]
	address := func(s string) uintptr { return uintptr(unsafe.Pointer(unsafe.StringData(s))) }
	if address(id)-address(data) < uintptr(len(data)) {
		t.Error("the string points into the input")
	}
}

// Whatever Decode accepts must be a value like any other.
func FuzzDecode(f *testing.F) {
	values, data := encode(f, nil, full())
	f.Add(data)
	_, data = encode(f, nil, everything{Times: []time.Time{noon.In(berlin), noon.Local()}, Children: []everything{{Any: noon}}})
	f.Add(data)
	f.Fuzz(func(t *testing.T, data string) {
		value, err := values.Decode(data)
		if err != nil {
			wantEqual(t, value, everything{})
			return
		}
		again, err := values.Encode(value)
		if err != nil {
			if !strings.Contains(err.Error(), "[key]") { // NaN is not == to itself
				t.Fatalf("Encode: %v", err)
			}
			return
		}
		thaw, _ := values.Freeze(must(values.Decode(string(again))), string(again))
		wantEqual(t, len(must(values.Encode(must(thaw())))), len(again))
	})
}
