package codec_test

import (
	"flag"
	"net/netip"
	"os"
	"reflect"
	"testing"
	"time"
	"uuid"

	"pgregory.net/rapid"
)

// The seed is fixed so that a failure repeats; -rapid.seed overrides it.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

var anyTime = rapid.Custom(func(t *rapid.T) time.Time {
	loc := rapid.SampledFrom([]*time.Location{time.UTC, time.Local, time.FixedZone("X", -90)}).Draw(t, "location")
	return time.Unix(rapid.Int64Range(-1<<40, 1<<40).Draw(t, "s"), rapid.Int64Range(0, 1e9-1).Draw(t, "ns")).In(loc)
})

func anyDynamic(depth int) *rapid.Generator[any] {
	choices := []*rapid.Generator[any]{
		rapid.Just[any](nil), rapid.Bool().AsAny(), rapid.String().AsAny(), rapid.Float64().AsAny(),
		rapid.Int().AsAny(), rapid.Uint16().AsAny(), rapid.SliceOf(rapid.Byte()).AsAny(), anyTime.AsAny(),
	}
	if depth > 0 {
		inner := anyDynamic(depth - 1)
		choices = append(choices, rapid.SliceOfN(inner, 0, 3).AsAny(), rapid.MapOfN(rapid.String(), inner, 0, 3).AsAny())
	}
	return rapid.OneOf(choices...)
}

func orNil[T any](g *rapid.Generator[T]) *rapid.Generator[T] {
	return rapid.OneOf(rapid.Just(*new(T)), g)
}

func drawEverything(t *rapid.T, depth int) everything {
	e := everything{
		Bool:     rapid.Bool().Draw(t, "bool"),
		Int:      rapid.Int16().Draw(t, "int"),
		Uint:     rapid.Uint64().Draw(t, "uint"),
		Float:    rapid.Float64().Draw(t, "float"),
		Small:    rapid.Float32().Draw(t, "small"),
		Complex:  complex(rapid.Float64().Draw(t, "real"), 1),
		String:   string(rapid.SliceOf(rapid.Byte()).Draw(t, "string")),
		Bytes:    orNil(rapid.SliceOf(rapid.Byte())).Draw(t, "bytes"),
		ID:       rapid.Make[uuid.UUID]().Draw(t, "id"),
		Pair:     rapid.Make[[2]*int]().Draw(t, "pair"),
		Times:    orNil(rapid.SliceOf(anyTime)).Draw(t, "times"),
		Scores:   orNil(rapid.MapOf(rapid.String(), orNil(rapid.SliceOf(rapid.Int())))).Draw(t, "scores"),
		Any:      anyDynamic(3).Draw(t, "any"),
		Optional: rapid.Make[**string]().Draw(t, "optional"),
		Addr:     netip.AddrFrom16(rapid.Make[[16]byte]().Draw(t, "addr")),
	}
	for range rapid.IntRange(0, depth).Draw(t, "children") {
		e.Children = append(e.Children, drawEverything(t, depth-1))
	}
	return e
}

// scribble overwrites all memory that can be reached from e.
func scribble(e *everything) { wipe(reflect.ValueOf(e)) }

func wipe(v reflect.Value) {
	switch v.Kind() {
	case reflect.Pointer, reflect.Interface:
		wipe(v.Elem())
	case reflect.Slice, reflect.Array, reflect.Map:
		for _, elem := range v.Seq2() {
			wipe(elem)
		}
		if v.Kind() == reflect.Map {
			v.Clear()
		}
	case reflect.Struct:
		for f, field := range v.Fields() {
			if f.IsExported() {
				wipe(field)
			}
		}
	}
	if v.CanSet() {
		v.SetZero()
	}
}

func TestAnyValueComesBackEqualAndUnshared(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		value := drawEverything(t, 2)
		values, data := encode(t, nil, value)
		want := must(values.Decode(data))
		wantEqual(t, want, value)

		thaw, _ := values.Freeze(value, data)
		scribble(&value)
		scribble(new(must(thaw())))
		wantEqual(t, must(thaw()), want)
	})
}
