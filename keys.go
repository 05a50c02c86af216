package readthrough

import (
	"encoding"
	"fmt"
	"iter"
	"reflect"
	"strconv"
)

// A keyCodec turns keys into the text that Redis holds, and back.
type keyCodec[K comparable] struct {
	format func(K) (string, error)
	parse  func(string) (K, error)
}

// newKeyCodec prefers a type's kind to its methods: no two integers or strings share a text.
func newKeyCodec[K comparable]() (keyCodec[K], error) {
	var zero K
	switch v := reflect.ValueOf(&zero).Elem(); {
	case v.Kind() == reflect.String:
		return keyCodec[K]{
			func(key K) (string, error) { return reflect.ValueOf(&key).Elem().String(), nil },
			func(text string) (key K, _ error) {
				reflect.ValueOf(&key).Elem().SetString(text)
				return key, nil
			},
		}, nil
	case v.CanInt():
		return keyCodec[K]{
			func(key K) (string, error) { return strconv.FormatInt(reflect.ValueOf(&key).Elem().Int(), 10), nil },
			func(text string) (key K, _ error) {
				n, err := strconv.ParseInt(text, 10, 64)
				reflect.ValueOf(&key).Elem().SetInt(n)
				return key, err
			},
		}, nil
	case v.CanUint():
		return keyCodec[K]{
			func(key K) (string, error) { return strconv.FormatUint(reflect.ValueOf(&key).Elem().Uint(), 10), nil },
			func(text string) (key K, _ error) {
				n, err := strconv.ParseUint(text, 10, 64)
				reflect.ValueOf(&key).Elem().SetUint(n)
				return key, err
			},
		}, nil
	}
	if _, ok := any(&zero).(textKey); !ok {
		return keyCodec[K]{}, fmt.Errorf("%v can't be a key: use an integer or a string type, "+
			"or give it the methods MarshalText and UnmarshalText", reflect.TypeFor[K]())
	}
	return keyCodec[K]{formatText[K], parseText[K]}, nil
}

type textKey interface {
	encoding.TextMarshaler
	encoding.TextUnmarshaler
}

// formatText refuses a key that its text doesn't bring back: the fetch would be asked for another key, and two
// keys would share an entry.
func formatText[K comparable](key K) (string, error) {
	text, err := any(&key).(textKey).MarshalText()
	if err != nil {
		return "", fmt.Errorf("readthrough: MarshalText of a key: %w", err)
	}
	back, err := parseText[K](string(text))
	if err != nil {
		return "", err
	}
	if back != key && !equalKeys(key, back) {
		return "", fmt.Errorf("readthrough: UnmarshalText of %q doesn't bring back the %T that it came from", text, key)
	}
	return string(text), nil
}

// equalKeys allows for types whose == is stricter than their meaning, such as those that hold a time or a pointer.
// It compares the parts for which == is exact.
func equalKeys[K any](a, b K) bool { return equalParts(reflect.ValueOf(a), reflect.ValueOf(b)) }

func equalParts(a, b reflect.Value) bool {
	switch a.Kind() {
	case reflect.Pointer, reflect.Interface:
		return true
	case reflect.Struct:
		if _, hasEqual := a.Type().MethodByName("Equal"); hasEqual {
			return true
		}
		for i := range a.NumField() {
			if !equalParts(a.Field(i), b.Field(i)) {
				return false
			}
		}
		return true
	}
	return a.Equal(b)
}

func parseText[K comparable](text string) (key K, err error) {
	if err := any(&key).(textKey).UnmarshalText([]byte(text)); err != nil {
		return key, fmt.Errorf("readthrough: UnmarshalText of a key: %w", err)
	}
	return key, nil
}

// formatAll returns the texts of the keys that have one, and the error of one that doesn't.
func (c keyCodec[K]) formatAll(keys []K) (texts []string, err error) {
	texts = make([]string, 0, len(keys))
	for _, key := range keys {
		if text, bad := c.format(key); bad != nil {
			err = bad
		} else {
			texts = append(texts, text)
		}
	}
	return texts, err
}

func (c keyCodec[K]) formatSeq(keys iter.Seq2[K, error]) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		for key, err := range keys {
			var text string
			if err == nil {
				text, err = c.format(key)
			}
			if !yield(text, err) {
				return
			}
		}
	}
}
