// Package codec turns values into bytes and back without losing anything
// silently, and makes the private copies that the in-process tier hands out.
//
// The default codec compiles one plan per type and follows it to encode,
// decode and copy. The bytes are MessagePack, written and read by msgp.
package codec

import (
	"fmt"
	"reflect"
	"unsafe"
)

// Codec is an encoding other than the default one.
//
// Marshal receives the value, never a nil pointer. Unmarshal receives a pointer
// to a new zero value: a *V both when the cached type is V and when it is *V.
type Codec interface {
	Marshal(any) ([]byte, error)
	Unmarshal([]byte, any) error
}

// Values encodes, decodes and copies values of type T. It is safe for
// concurrent use.
type Values[T any] struct {
	codec       Codec // nil for the default codec
	plan        *plan // nil for a custom codec
	fingerprint uint64
}

// For checks that c can carry a T. A nil c selects the default codec. A custom
// codec is trusted with any type.
func For[T any](c Codec) (*Values[T], error) {
	t := reflect.TypeFor[T]()
	p := planner{json: c == JSON, plans: map[reflect.Type]*plan{}}
	v := &Values[T]{codec: c}
	if c == nil || p.json {
		var err *fault
		if v.plan, err = p.compile(t); err != nil {
			return nil, fmt.Errorf("%w; change the type or use WithCodec", err.in(t.String()))
		}
	}
	v.fingerprint = fingerprint(t, c, p.plans)
	return v, nil
}

// Fingerprint identifies the codec and the shape of T. It is the same in every
// process and build that can read the same bytes as the same value.
func (v *Values[T]) Fingerprint() uint64 { return v.fingerprint }

// Encode returns bytes that the caller owns. With a shipped codec it fails when
// decoding them would not give value back. An error's text names the field and
// holds none of the value's data.
func (v *Values[T]) Encode(value T) ([]byte, error) {
	root := reflect.ValueOf(&value).Elem()
	var data []byte
	var err *fault
	switch v.codec {
	case nil:
		data, err = encode(v.plan, root)
	case JSON:
		data, err = encodeJSON(v.plan, root)
	default:
		data, err = encodeWith(v.codec, root, value)
	}
	if err != nil {
		return nil, err.in(root.Type().String())
	}
	return data, nil
}

// Decode accepts any input without panicking. The result shares no mutable
// memory, but its strings may be substrings of data.
func (v *Values[T]) Decode(data string) (T, error) {
	var value, zero T
	var err *fault
	if v.codec == nil {
		err = decode(v.plan, data, unsafe.Pointer(&value))
	} else {
		err = decodeWith(v.codec, data, reflect.ValueOf(&value).Elem())
	}
	if err != nil {
		return zero, err.in(reflect.TypeFor[T]().String())
	}
	return value, nil
}

// Empty reports whether value is a nil pointer or interface, or an empty slice,
// map or string. An interface is judged by what it holds.
func (v *Values[T]) Empty(value T) bool {
	switch r := reflect.ValueOf(value); r.Kind() {
	case reflect.Invalid:
		return true
	case reflect.Pointer:
		return r.IsNil()
	case reflect.Slice, reflect.Map, reflect.String:
		return r.Len() == 0
	default:
		return false
	}
}
