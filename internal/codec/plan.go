package codec

import (
	"maps"
	"net/url"
	"reflect"
)

// Kinds of plan beyond those of reflect.
const (
	kindBytes     = reflect.UnsafePointer + 1 + iota // a slice of bytes
	kindByteArray                                    // an array of bytes
	kindTime                                         // time.Time, or a type defined as it
	kindMarshaled                                    // left to the type's own marshaler
)

// A plan says how to walk the values of one type. The plans of a recursive type
// form a cycle.
type plan struct {
	typ       reflect.Type
	kind      reflect.Kind
	key, elem *plan
	fields    []field
	marshaler *marshaler
	empty     reflect.Value // a slice of this type that is empty but not nil
	immutable bool          // assignment makes an independent copy
	minSize   int           // no encoding is shorter
}

type field struct {
	*plan
	name   string
	index  int
	offset uintptr
}

// A planner compiles the plans for one root type.
type planner struct {
	json  bool // accept only what JSON can carry
	plans map[reflect.Type]*plan
}

// compile returns the plan for t, or names the first field that can't be kept.
func (c *planner) compile(t reflect.Type) (*plan, *fault) {
	root, err := c.plan(t)
	if err != nil {
		return nil, err
	}
	for _, p := range c.plans {
		p.minSize = minSize(p)
	}
	return root, nil
}

// plan prefers a type's structure to its marshaler: a marshaler may round or
// redact, or be promoted from one embedded field and ignore the others.
func (c *planner) plan(t reflect.Type) (*plan, *fault) {
	if p := c.plans[t]; p != nil {
		return p, nil
	}
	p := &plan{typ: t, kind: t.Kind(), immutable: immutable(t)}
	c.plans[t] = p
	m := ownMarshaler(t, c.json)
	if m == nil {
		return p, c.structure(p)
	}
	before := maps.Clone(c.plans)
	if c.structure(p) != nil {
		// Forget the plans of the failed attempt, which may be half built.
		maps.DeleteFunc(c.plans, func(t reflect.Type, _ *plan) bool { return before[t] == nil })
		*p = plan{typ: t, kind: kindMarshaled, marshaler: m, immutable: p.immutable}
	}
	return p, nil
}

func (c *planner) structure(p *plan) (err *fault) {
	t := p.typ
	switch p.kind {
	case reflect.Func, reflect.Chan, reflect.UnsafePointer:
		return faultf("a %s can't be encoded", p.kind)
	case reflect.Complex64, reflect.Complex128:
		if c.json {
			return faultf("JSON has no complex numbers")
		}
	case reflect.Interface:
		if t.NumMethod() > 0 {
			return faultf("the type inside the interface %s can't be restored", t)
		}
	case reflect.Struct:
		return c.fields(p)
	case reflect.Pointer:
		p.elem, err = c.plan(t.Elem())
	case reflect.Map:
		if t.Key().Kind() == reflect.Pointer || c.json && !isJSONKey(t.Key()) {
			return faultf("map keys of type %s can't be restored", t.Key())
		}
		if p.key, err = c.plan(t.Key()); err != nil {
			return err.in("[key]")
		}
		return c.elements(p)
	case reflect.Slice:
		p.empty = reflect.MakeSlice(t, 0, 0)
		if t.Elem().Kind() == reflect.Uint8 {
			p.kind = kindBytes
		}
		return c.elements(p)
	case reflect.Array:
		if t.Elem().Kind() == reflect.Uint8 {
			p.kind = kindByteArray
		}
		return c.elements(p)
	}
	return err
}

func (c *planner) elements(p *plan) (err *fault) {
	if p.elem, err = c.plan(p.typ.Elem()); err != nil {
		return err.in("[]")
	}
	return nil
}

func (c *planner) fields(p *plan) *fault {
	if isTime(p.typ) {
		p.kind = kindTime
		return nil
	}
	// A URL's text doesn't keep all of its fields, so it is walked instead,
	// down to the plain strings of its Userinfo.
	open := p.typ == reflect.TypeFor[url.Userinfo]() && !c.json
	for f := range p.typ.Fields() {
		if stateless(f) {
			continue
		}
		if hidden(f) && !open {
			return faultf("the field is unexported and %s has no marshaler of its own", p.typ).in("." + f.Name)
		}
		fp, err := c.plan(f.Type)
		if err != nil {
			return err.in("." + f.Name)
		}
		p.fields = append(p.fields, field{fp, f.Name, f.Index[0], f.Offset})
	}
	return nil
}

func minSize(p *plan) int {
	size := 1
	switch p.kind {
	case reflect.Array, kindByteArray:
		size += p.typ.Len() * minSize(p.elem)
	case reflect.Struct:
		for _, f := range p.fields {
			size += minSize(f.plan)
		}
	}
	return size
}
