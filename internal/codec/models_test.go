package codec_test

import (
	"bytes"
	"container/list"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"
	"uuid"

	"github.com/readthrough/readthrough/internal/codec"
)

// Look-alikes of the types in pgx, shopspring/decimal and GORM.
type (
	numeric struct {
		Int   *big.Int
		Exp   int32
		NaN   bool
		Valid bool
	}
	array[T any] struct {
		Elements []T
		Dims     []struct{ Length, LowerBound int32 }
		Valid    bool
	}
	decimal struct {
		value *big.Int
		exp   int32
	}
	deletedAt sql.NullTime
	model     struct {
		ID        uint
		CreatedAt time.Time
		DeletedAt deletedAt
	}
	customer struct {
		model
		Name    string `gorm:"size:64"`
		Manager *customer
		Orders  []order
	}
	order struct {
		*model
		Customer *customer
		Total    price
	}
	price struct {
		decimal
		Currency string
	}
	date time.Time
)

func (d decimal) MarshalText() ([]byte, error) { return fmt.Appendf(nil, "%v %d", d.value, d.exp), nil }

func (d *decimal) UnmarshalText(b []byte) error {
	d.value = new(big.Int)
	_, err := fmt.Sscan(string(b), d.value, &d.exp)
	return err
}

// secret must never appear in an error.
const secret = "hunter2"

// moody has a marshaler that does what its value says.
type moody struct{ mood string }

func (m moody) MarshalText() ([]byte, error) {
	switch m.mood {
	case "fail":
		return nil, errors.New(secret)
	case "panic":
		panic(secret)
	}
	return []byte(strings.ToLower(m.mood)), nil
}

func (m *moody) UnmarshalText(b []byte) error {
	if m.mood = string(b); m.mood == "panic later" {
		panic(secret)
	}
	return nil
}

// blob's marshaler keeps its input.
type blob struct{ b []byte }

func (b blob) MarshalBinary() ([]byte, error) { return b.b, nil }

func (b *blob) UnmarshalBinary(data []byte) error {
	b.b = data
	return nil
}

// queue's private state has cycles.
type queue struct{ items *list.List }

func (q queue) MarshalText() (text []byte, _ error) {
	for e := q.items.Front(); e != nil; e = e.Next() {
		text = append(text, e.Value.(byte))
	}
	return text, nil
}

func (q *queue) UnmarshalText(text []byte) error {
	q.items = list.New()
	for _, b := range text {
		q.items.PushBack(b)
	}
	return nil
}

// redacted has only exported fields, and a marshaler that drops them.
type redacted struct{ Password string }

func (redacted) MarshalText() ([]byte, error) { return []byte("***"), nil }
func (*redacted) UnmarshalText([]byte) error  { return nil }

// job needs its marshaler, although the func lies in an exported field.
type (
	job  struct{ Step *step }
	step struct {
		Next *link
		Run  func()
	}
	link struct{ Step *step }
)

func (job) MarshalText() ([]byte, error) { return nil, nil }

func (j *job) UnmarshalText([]byte) error {
	j.Step = &step{}
	return nil
}

type box[T any] struct{ V T }

type node struct {
	Data string
	Next *node
}

// everything has a field for each kind of plan.
type everything struct {
	Bool     bool
	Int      int16
	Uint     uint64
	Float    float64
	Small    float32
	Complex  complex128
	String   string
	Bytes    []byte
	ID       uuid.UUID
	Pair     [2]*int
	Times    []time.Time
	Scores   map[string][]int
	Any      any
	Optional **string
	Addr     netip.Addr
	Children []everything
}

// trusting is a custom codec that wipes its input once it has read it.
type trusting struct{}

func (trusting) Marshal(v any) ([]byte, error) { return json.Marshal(v) }

func (trusting) Unmarshal(data []byte, v any) error {
	defer clear(data)
	return json.Unmarshal(bytes.Clone(data), v)
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// A fataler is a *testing.T or a *rapid.T.
type fataler interface {
	Helper()
	Fatalf(string, ...any)
}

func encode[T any](t fataler, c codec.Codec, value T) (*codec.Values[T], string) {
	t.Helper()
	values, err := codec.For[T](c)
	if err != nil {
		t.Fatalf("For: %v", err)
	}
	data, err := values.Encode(value)
	if err != nil {
		t.Fatalf("Encode: %v", err)
	}
	return values, string(data)
}

func roundTrip[T any](t fataler, c codec.Codec, value T) T {
	t.Helper()
	values, data := encode(t, c, value)
	got, err := values.Decode(data)
	if err != nil {
		t.Fatalf("Decode: %v", err)
	}
	return got
}

func wantEqual(t fataler, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got  %#v\nwant %#v", got, want)
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error, want one with %q", parts)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("error %q lacks %q", err, part)
		}
	}
	if strings.Contains(err.Error(), secret) {
		t.Errorf("error %q quotes the value", err)
	}
}

type cases map[string]func(*testing.T)

func (c cases) run(t *testing.T) {
	for name, test := range c {
		t.Run(name, test)
	}
}
