package codec

import (
	"encoding"
	"encoding/json"
	"fmt"
	"hash/fnv"
	"io"
	"reflect"
	"slices"
	"strings"
)

// fingerprint hashes a description of c and t. Any change to the description
// turns every stored entry into a miss.
func fingerprint(t reflect.Type, c Codec, plans map[reflect.Type]*plan) uint64 {
	h := fnv.New64a()
	d := describer{out: h, codec: c, plans: plans, seen: map[reflect.Type]int{}}
	switch c {
	case nil:
		d.say("msgpack", 1)
	case JSON:
		d.say("json", 1)
	default:
		d.say("custom", 1, fullName(reflect.TypeOf(c)))
	}
	d.describe(t)
	return h.Sum64()
}

type describer struct {
	out   io.Writer
	codec Codec
	plans map[reflect.Type]*plan
	seen  map[reflect.Type]int
}

func (d *describer) say(words ...any) { fmt.Fprintln(d.out, words...) }

func (d *describer) describe(t reflect.Type) {
	if n, ok := d.seen[t]; ok {
		d.say("again", n)
		return
	}
	if method := d.marshaler(t); method != "" {
		d.say(method, fullName(t))
	}
	d.say(t.Kind())
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		d.seen[t] = len(d.seen)
		if t.Kind() == reflect.Array {
			d.say(t.Len())
		} else if t.Kind() == reflect.Map {
			d.describe(t.Key())
		}
		d.describe(t.Elem())
	case reflect.Struct:
		d.seen[t] = len(d.seen)
		d.fields(t)
	}
}

// fields covers private fields too, since a marshaler's bytes follow them.
// Those of the standard library are left out: they change with Go's version.
func (d *describer) fields(t reflect.Type) {
	for f := range t.Fields() {
		if stateless(f) {
			continue
		}
		if isStandard(f.PkgPath) {
			d.say("private", f.PkgPath)
			break
		}
		d.say("field", f.Name, f.Anonymous)
		if d.codec != nil {
			d.say(f.Tag)
		}
		d.describe(f.Type)
	}
	d.say("end")
}

// marshaler names the methods that may define t's bytes, if there are any.
func (d *describer) marshaler(t reflect.Type) string {
	if d.codec == nil {
		if p := d.plans[t]; p != nil && p.marshaler != nil {
			return p.marshaler.id
		}
		return ""
	}
	switch reflect.New(t).Interface().(type) {
	case json.Marshaler, encoding.TextMarshaler:
		return "marshaler"
	}
	if d.codec != JSON && ownMarshaler(t, false) != nil {
		return "marshaler"
	}
	return ""
}

// isStandard knows the parts of the standard library that turn up in models. A
// path without a dot won't do: it may be the user's module.
func isStandard(pkgPath string) bool {
	root, _, _ := strings.Cut(pkgPath, "/")
	return slices.Contains([]string{
		"bytes", "container", "crypto", "database", "encoding", "log", "math",
		"net", "reflect", "regexp", "strings", "sync", "time", "unique",
	}, root)
}

func fullName(t reflect.Type) string {
	if t.Kind() == reflect.Pointer && t.Name() == "" {
		t = t.Elem()
	}
	return t.PkgPath() + "." + t.Name()
}
