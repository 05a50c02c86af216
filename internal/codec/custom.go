package codec

import "reflect"

// The first byte of a Codec's payload. It spares every Codec the nil pointer,
// which protobuf, for one, can't tell from an empty message.
const (
	markNil   = "0"
	markValue = "1"
)

// encodeWith passes arg, which stands for v, to c.
func encodeWith(c Codec, v reflect.Value, arg any) (data []byte, err *fault) {
	if v.Kind() == reflect.Pointer && v.IsNil() {
		return []byte(markNil), nil
	}
	err = try("the codec's Marshal", func() error {
		b, err := c.Marshal(arg)
		data = append([]byte(markValue), b...)
		return err
	})
	return data, err
}

// decodeWith gives c a copy of data, which it may keep or edit.
func decodeWith(c Codec, data string, v reflect.Value) *fault {
	switch {
	case data == markNil && v.Kind() == reflect.Pointer:
		return nil
	case data == "" || data[:1] != markValue:
		return malformed()
	}
	target := v.Addr()
	if v.Kind() == reflect.Pointer {
		v.Set(reflect.New(v.Type().Elem()))
		target = v
	}
	return try("the codec's Unmarshal", func() error { return c.Unmarshal([]byte(data[1:]), target.Interface()) })
}
