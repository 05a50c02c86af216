package codec

import (
	"encoding/json"
	"reflect"
)

// JSON is encoding/json. Unlike a custom codec it is not trusted: types are
// checked by [For], and each value by [Values.Encode].
var JSON Codec = jsonCodec{}

type jsonCodec struct{}

func (jsonCodec) Marshal(v any) ([]byte, error) { return json.Marshal(v) }

func (jsonCodec) Unmarshal(data []byte, v any) error { return json.Unmarshal(data, v) }

// encodeJSON decodes its own output and compares, since tags, marshalers and
// JSON itself have too many ways to drop something for a rule to catch them.
func encodeJSON(p *plan, v reflect.Value) ([]byte, *fault) {
	// The default codec's walk goes first, since JSON's errors name no field
	// and a cycle through a marshaler would overflow the stack.
	if err := (&encoder{finite: true}).value(p, v); err != nil {
		return nil, err
	}
	// By address, so that marshalers with pointer receivers are used.
	data, err := encodeWith(JSON, v, v.Addr().Interface())
	if err != nil {
		return nil, err
	}
	back := newValue(p.typ)
	if err := decodeWith(JSON, string(data), back); err != nil {
		return nil, err
	}
	return data, compare("JSON", v, back)
}

func isJSONKey(t reflect.Type) bool {
	v := reflect.Zero(t)
	return v.CanInt() || v.CanUint() || v.CanFloat() || t.Kind() == reflect.String ||
		reflect.PointerTo(t).Implements(reflect.TypeFor[textPair]())
}
