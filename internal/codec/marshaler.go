package codec

import (
	"bytes"
	"encoding"
	"encoding/json"
	"reflect"
)

// A marshaler is a pair of methods with which a type saves its private state.
type marshaler struct {
	id        string       // in fingerprints
	name      string       // in errors
	methods   reflect.Type // an interface with both methods
	json      bool         // encoding/json uses the pair too
	marshal   func(any) ([]byte, error)
	unmarshal func(any, []byte) error
}

type (
	binaryPair interface {
		encoding.BinaryMarshaler
		encoding.BinaryUnmarshaler
	}
	gobPair interface {
		GobEncode() ([]byte, error)
		GobDecode([]byte) error
	}
	textPair interface {
		encoding.TextMarshaler
		encoding.TextUnmarshaler
	}
	jsonPair interface {
		json.Marshaler
		json.Unmarshaler
	}
)

// The most exact comes first: big.Float keeps its precision only in gob.
var marshalers = []*marshaler{
	pair("binary", false, binaryPair.MarshalBinary, binaryPair.UnmarshalBinary),
	pair("gob", false, gobPair.GobEncode, gobPair.GobDecode),
	pair("text", true, textPair.MarshalText, textPair.UnmarshalText),
	pair("JSON", true, jsonPair.MarshalJSON, jsonPair.UnmarshalJSON),
}

func pair[P any](id string, json bool, marshal func(P) ([]byte, error), unmarshal func(P, []byte) error) *marshaler {
	return &marshaler{
		id:        id,
		name:      "the " + id + " marshaler",
		methods:   reflect.TypeFor[P](),
		json:      json,
		marshal:   func(v any) ([]byte, error) { return marshal(v.(P)) },
		unmarshal: func(v any, data []byte) error { return unmarshal(v.(P), data) },
	}
}

// ownMarshaler returns t's best marshaler, or nil.
func ownMarshaler(t reflect.Type, json bool) *marshaler {
	for _, m := range marshalers {
		if (m.json || !json) && m.on(t) && !m.onEmbedded(t) {
			return m
		}
	}
	return nil
}

func (m *marshaler) on(t reflect.Type) bool { return reflect.PointerTo(t).Implements(m.methods) }

// onEmbedded reports whether t may have its methods by promotion, in which case
// they know nothing of t's other fields. Reflection can't tell an override.
func (m *marshaler) onEmbedded(t reflect.Type) bool {
	if t.Kind() != reflect.Struct {
		return false
	}
	for f := range t.Fields() {
		if f.Anonymous && (m.on(f.Type) || f.Type.Implements(m.methods)) {
			return true
		}
	}
	return false
}

// save returns v's bytes, having checked that they bring v back.
func (m *marshaler) save(v reflect.Value) (data []byte, err *fault) {
	err = try(m.name, func() (err error) {
		data, err = m.marshal(v.Addr().Interface())
		return err
	})
	if err != nil {
		return nil, err
	}
	back := newValue(v.Type())
	if err := m.restore(back, data); err != nil {
		return nil, err
	}
	return data, compare(m.name, v, back)
}

// restore gives the method a copy of data, which it may keep or edit.
func (m *marshaler) restore(v reflect.Value, data []byte) *fault {
	return try(m.name, func() error { return m.unmarshal(v.Addr().Interface(), bytes.Clone(data)) })
}
