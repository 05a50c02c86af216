package codec_test

import (
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"math/big"
	"net/netip"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"
	"uuid"

	"github.com/readthrough/readthrough/internal/codec"
)

var (
	noon   = time.Date(2026, 7, 1, 12, 0, 0, 123456789, time.UTC)
	berlin = must(time.LoadLocation("Europe/Berlin"))
)

// survives checks both ways in which a value comes back: decoded and thawed.
func survives[T any](c codec.Codec, value T) func(*testing.T) {
	return func(t *testing.T) {
		wantEqual(t, roundTrip(t, c, value), value)
		values, data := encode(t, c, value)
		thaw, _ := values.Freeze(value, data)
		wantEqual(t, must(thaw()), value)
	}
}

func TestDefaultCodecKeepsValues(t *testing.T) {
	var doc any
	if err := json.Unmarshal([]byte(`{"a":[1,"x",null,true,{}],"b":[]}`), &doc); err != nil {
		t.Fatal(err)
	}
	var q queue
	_ = q.UnmarshalText([]byte("abc"))
	type level uint8
	type tree map[string]tree
	type cell struct{ X, Y int }
	shared := &node{Data: "twice"}

	cases{
		"zero struct":      survives(nil, everything{}),
		"nil pointer":      survives(nil, (*customer)(nil)),
		"nil interface":    survives[any](nil, nil),
		"extreme integers": survives(nil, []any{int64(math.MinInt64), uint64(math.MaxUint64)}),
		"invalid UTF-8":    survives(nil, map[string]string{"\xff": "a\x00\xc0"}),
		"nil and empty":    survives(nil, []any{[]byte(nil), []byte{}, []int(nil), []int{}, map[string]any(nil), map[string]any{}}),
		"pointers to zero": survives(nil, struct {
			T *time.Time
			S *[]int
			P **int
			A *any
		}{new(time.Time), new([]int), new(*int), new(any)}),
		"sql nulls": survives(nil, struct {
			S sql.NullString
			T sql.NullTime
			N sql.Null[int32]
		}{sql.NullString{String: "kept although invalid"}, sql.NullTime{Time: noon, Valid: true}, sql.Null[int32]{V: -1, Valid: true}}),
		"pgx numerics": survives(nil, array[numeric]{Elements: []numeric{
			{Int: new(big.Int).Lsh(big.NewInt(-3), 200), Exp: -2, Valid: true}, {Int: new(big.Int)}, {NaN: true},
		}}),
		"GORM associations": survives(nil, &customer{
			ID: 1, CreatedAt: noon, DeletedAt: deletedAt{Time: noon, Valid: true},
			Manager: &customer{Name: "Ada"},
			Orders:  []order{{model: &model{ID: 2}, Customer: &customer{}}, {}},
		}),
		"field beside an embedded marshaler": survives(nil, price{decimal{big.NewInt(150), -2}, "EUR"}),
		"field beside an embedded time": survives(nil, struct {
			time.Time
			Note string
		}{noon, "n"}),
		"field that JSON skips": survives(nil, struct {
			Hash string `json:"-"`
		}{"h"}),
		"marker fields": survives(nil, struct {
			_ [0]func()
			_ int
			N int
		}{N: 1}),
		"field that a marshaler drops": survives(nil, redacted{"p"}),
		"func behind a marshaler":      survives(nil, job{&step{}}),
		"cycles in private state":      survives(nil, q),
		"type defined as a time":       survives(nil, date(noon)),
		"named bytes":                  survives(nil, box[[]level]{[]level{1, 200}}),
		"named byte array":             survives(nil, [2]level{1, 200}),
		"empty struct as last field": survives(nil, []struct {
			N   int64
			End struct{}
		}{{N: 1}}),
		"uuid": survives(nil, uuid.New()),
		"netip keys": survives(nil, map[netip.Addr]netip.Prefix{
			netip.MustParseAddr("fe80::1%eth0"): netip.MustParsePrefix("192.0.2.0/24"), {}: {},
		}),
		"struct and time keys":    survives(nil, map[cell]map[time.Time]int{{1, 2}: {noon: 3}}),
		"url":                     survives(nil, *must(url.Parse("https://u:@example.com/wiki/Köln?#a%2fb"))),
		"raw JSON":                survives(nil, json.RawMessage(`{ "a": "<" }`)),
		"decoded JSON":            survives(nil, doc),
		"recursive map":           survives(nil, tree{"a": {"b": nil}}),
		"shared pointer":          survives(nil, []*node{shared, shared}),
		"deepest list":            survives(nil, chain(1000)),
		"strings in many windows": survives(nil, strings.SplitAfter(strings.Repeat("ab,cdefg,", 2000)+strings.Repeat("z", 9000)+",y", ",")),
		"types in an interface": survives(nil, []any{
			1, int8(1), int16(1), int32(1), int64(1), uint(1), uint8(1), uint16(1), uint32(1), uint64(1), uintptr(1),
			float32(0.1), 0.1, complex64(1i), 1i, json.Number("1.0"), []byte("b"), noon, time.Second, uuid.Max(),
		}),
	}.run(t)
}

func chain(n int) (head *node) {
	for range n {
		head = &node{Next: head}
	}
	return head
}

func TestFloatsKeepTheirBits(t *testing.T) {
	for _, f := range []float64{math.NaN(), math.Inf(-1), math.Copysign(0, -1), math.SmallestNonzeroFloat64} {
		wantEqual(t, math.Float64bits(roundTrip(t, nil, f)), math.Float64bits(f))
	}
	nan := float32(math.NaN())
	wantEqual(t, math.Float32bits(roundTrip(t, nil, nan)), math.Float32bits(nan))
}

func TestCmpExcusesAnotherFormOfTheSameNumber(t *testing.T) {
	f := new(big.Float).SetPrec(500).SetInt64(3)
	if got := roundTrip(t, nil, f); got.Cmp(f) != 0 || got.Prec() != 500 {
		t.Errorf("got %v with precision %d", got, got.Prec())
	}
	if r := new(big.Rat).SetInt64(4); roundTrip(t, nil, r).Cmp(r) != 0 {
		t.Error("the Rat changed")
	}
}

// word's marshaler drops the case, which its Equal method doesn't mind.
type word struct{ text string }

func (w word) MarshalText() ([]byte, error) { return []byte(strings.ToLower(w.text)), nil }
func (w word) Equal(other word) bool        { return strings.EqualFold(w.text, other.text) }

func (w *word) UnmarshalText(b []byte) error {
	w.text = string(b)
	return nil
}

func TestEqualExcusesPrivateState(t *testing.T) {
	wantEqual(t, roundTrip(t, nil, word{"Go"}), word{"go"})
}

func TestTimesKeepTheirLocation(t *testing.T) {
	for _, want := range []time.Time{{}, noon, noon.Local(), time.Now().Round(0), noon.AddDate(-40000, 0, 0)} {
		if got := roundTrip(t, nil, want); got != want {
			t.Errorf("got %#v, want %#v", got, want)
		}
	}
	for _, loc := range []*time.Location{
		berlin, must(time.LoadLocation("Etc/GMT+5")),
		time.FixedZone("", -3600), time.FixedZone("CET", 3600), time.FixedZone("UTC", 17),
	} {
		want := noon.In(loc)
		got := roundTrip(t, nil, want)
		wantEqual(t, got.Location().String(), loc.String())
		wantEqual(t, got.String(), want.String())
		wantEqual(t, got.AddDate(0, 6, 0).String(), want.AddDate(0, 6, 0).String())
	}
}

func TestAnotherMachinesLocalTimeKeepsItsClock(t *testing.T) {
	// [0 s, 0 ns, Local, "XYZ", 60 s east]
	got := must(must(codec.For[time.Time](nil)).Decode("\x95\x00\x00\x00\xa3XYZ\x3c"))
	wantEqual(t, got.String(), "1970-01-01 00:01:00 +0001 XYZ")
}

func refused[T any](c codec.Codec, path string) func(*testing.T) {
	return func(t *testing.T) {
		_, err := codec.For[T](c)
		wantError(t, err, path+": ", "WithCodec")
		if _, err := codec.For[T](trusting{}); err != nil {
			t.Errorf("with a custom codec: %v", err)
		}
	}
}

func TestForRefusesWhatCannotBeKept(t *testing.T) {
	type private struct{ count int }
	type promoted struct {
		time.Time
		private int
	}
	type twice struct {
		Job  job
		Link link
	}
	_, _ = private{}.count, promoted{}.private

	cases{
		"unexported field":                   refused[box[[]*private]](nil, ".V[].count"),
		"state beside a promoted marshaler":  refused[promoted](nil, "promoted.private"),
		"func":                               refused[step](nil, "step.Run"),
		"func first seen behind a marshaler": refused[twice](nil, "twice.Link.Step.Run"),
		"chan":                               refused[box[map[int]chan int]](nil, ".V[]"),
		"mutex":                              refused[box[sync.Mutex]](nil, ".V.mu"),
		"interface with methods":             refused[box[error]](nil, ".V"),
		"pointer key":                        refused[box[map[*int]int]](nil, ".V"),
		"JSON, unexported field":             refused[private](codec.JSON, "private.count"),
		"JSON, binary marshaler":             refused[blob](codec.JSON, "blob.b"),
		"JSON, complex number":               refused[everything](codec.JSON, ".Complex"),
		"JSON, struct key":                   refused[box[map[box[int]]int]](codec.JSON, ".V"),
	}.run(t)
}

func fails[T any](c codec.Codec, value T, parts ...string) func(*testing.T) {
	return func(t *testing.T) {
		_, err := must(codec.For[T](c)).Encode(value)
		wantError(t, err, parts...)
	}
}

func TestEncodeFailsRatherThanLoseSomething(t *testing.T) {
	ring := &node{Data: secret}
	ring.Next = &node{Next: ring}
	loop := map[string]any{}
	loop[secret] = loop
	nest := []any{nil}
	nest[0] = nest
	var doubling any = strings.Repeat("x", 1<<20)
	for range 60 {
		doubling = []any{doubling, doubling}
	}
	// A zone of that name exists nowhere, but its abbreviation differs as a real one's does.
	tzif := "TZif" + strings.Repeat("\x00", 32) + "\x00\x00\x00\x01\x00\x00\x00\x02" + "\x00\x00\x00\x3c\x00\x00" + "X\x00"
	nowhere := must(time.LoadLocationFromTZData(secret, []byte(tzif)))
	type skipped struct {
		Hash string `json:"-"`
	}
	type omitted struct {
		Tags []string `json:",omitempty"`
	}

	cases{
		"pointer cycle":            fails(nil, ring, "node.Next.Next: ", "itself"),
		"map cycle":                fails(nil, loop, "itself"),
		"slice cycle":              fails(nil, nest, "[0]: ", "itself"),
		"too deep":                 fails(nil, chain(1001), "deep"),
		"shared values unfolding":  fails(nil, doubling, "too large"),
		"struct in an interface":   fails(nil, box[[]any]{[]any{1, node{Data: secret}}}, ".V[1]: ", "node"),
		"unknown location":         fails(nil, box[time.Time]{noon.In(nowhere)}, ".V: ", "location"),
		"key that would change":    fails(nil, box[map[time.Time]int]{map[time.Time]int{time.Now(): 1}}, ".V[key]: "),
		"marshaler fails":          fails(nil, box[moody]{moody{"fail"}}, ".V: ", "failed"),
		"marshaler panics":         fails(nil, box[moody]{moody{"panic"}}, ".V: ", "panicked"),
		"unmarshaler panics":       fails(nil, box[moody]{moody{"panic later"}}, ".V: ", "panicked"),
		"marshaler loses state":    fails(nil, box[moody]{moody{"Loud " + secret}}, ".V.mood: "),
		"custom codec panics":      fails(trusting{}, moody{"panic"}, "panicked"),
		"JSON, cycle":              fails(codec.JSON, ring, "node.Next.Next: "),
		"JSON, NaN":                fails(codec.JSON, box[float64]{math.NaN()}, ".V: "),
		"JSON, skipped field":      fails(codec.JSON, skipped{secret}, ".Hash: "),
		"JSON, omitted empty":      fails(codec.JSON, omitted{[]string{}}, ".Tags: "),
		"JSON, invalid UTF-8":      fails(codec.JSON, box[string]{secret + "\xff"}, ".V: "),
		"JSON, invalid key":        fails(codec.JSON, map[string]int{secret + "\xff": 1}, "[key]: "),
		"JSON, int in interface":   fails(codec.JSON, box[map[string]any]{map[string]any{secret: 1}}, ".V[]: "),
		"JSON, named zone":         fails(codec.JSON, box[time.Time]{noon.In(berlin)}, ".V: "),
		"JSON, pointer to nil":     fails(codec.JSON, box[*[]int]{new([]int)}, ".V: "),
		"JSON, lossy marshaler":    fails(codec.JSON, redacted{secret}, ".Password: "),
		"JSON, promoted marshaler": fails(codec.JSON, price{decimal{big.NewInt(1), 0}, secret}, ".Currency: "),
	}.run(t)
}

func TestJSONKeepsOrdinaryValues(t *testing.T) {
	cases{
		"model":            survives(codec.JSON, &customer{ID: 1, CreatedAt: noon, Orders: []order{}}),
		"nil pointer":      survives(codec.JSON, (*customer)(nil)),
		"decoded JSON":     survives[any](codec.JSON, map[string]any{"a": []any{1.5, nil}}),
		"pointer receiver": survives(codec.JSON, box[big.Int]{*big.NewInt(7)}),
	}.run(t)
	if now := time.Now(); !roundTrip(t, codec.JSON, now).Equal(now) {
		t.Error("the current time changed")
	}
}

// message stands for protobuf: private state, pointers only, and no bytes at
// all for an empty message.
type (
	message struct {
		mu   sync.Mutex
		body []byte
	}
	messageCodec struct{ options []string } // not comparable
)

func (messageCodec) Marshal(v any) ([]byte, error) {
	m := v.(*message)
	m.mu.Lock()
	defer m.mu.Unlock()
	if string(m.body) == "fail" {
		return nil, fmt.Errorf("%s: %w", secret, io.ErrShortWrite)
	}
	return m.body, nil
}

func (messageCodec) Unmarshal(data []byte, v any) error {
	v.(*message).body = data
	return nil
}

func TestCustomCodecIsTrusted(t *testing.T) {
	c := messageCodec{options: nil}
	cases{
		"message":               survives(c, &message{body: []byte("b")}),
		"empty message":         survives(c, &message{body: []byte{}}),
		"nil message":           survives(c, (*message)(nil)),
		"codec edits its input": survives(trusting{}, box[[]int]{[]int{1}}),
		"immutable value":       survives(trusting{}, box[string]{"s"}),
	}.run(t)

	_, err := must(codec.For[*message](c)).Encode(&message{body: []byte("fail")})
	wantError(t, err, "Marshal failed")
	if !errors.Is(err, io.ErrShortWrite) {
		t.Errorf("%v doesn't wrap the codec's error", err)
	}
}

func empty[T any](value T) bool { return must(codec.For[T](nil)).Empty(value) }

func TestOnlyNilAndLengthZeroAreEmpty(t *testing.T) {
	wantEqual(t,
		[]bool{empty((*int)(nil)), empty[any](nil), empty([]int{}), empty(map[int]int(nil)), empty(""), empty[any]("")},
		[]bool{true, true, true, true, true, true})
	wantEqual(t,
		[]bool{empty(0), empty(false), empty(node{}), empty(new("")), empty([0]int{}), empty([]int{0}), empty[any](0)},
		make([]bool, 7))
}
