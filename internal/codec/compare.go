package codec

import (
	"math"
	"reflect"
)

// compare names the first field that differs after a trip through an encoding
// whose bytes this package doesn't control.
func compare(encoding string, value, back reflect.Value) *fault {
	return comparer{encoding: encoding, seen: map[visit]bool{}}.values(value, back)
}

// A comparer is reflect.DeepEqual with a path, and with allowances for NaN,
// times and private state.
type comparer struct {
	encoding string
	depth    int
	private  bool           // inside an unexported field, where nil and empty look alike
	seen     map[visit]bool // private state may have cycles, as a linked list does
}

type visit struct {
	typ  reflect.Type
	a, b uintptr
}

func (c comparer) values(a, b reflect.Value) *fault {
	switch a.Kind() {
	case reflect.Struct:
		return c.structs(a, b)
	case reflect.Array:
		return c.elements(a, b)
	case reflect.Slice, reflect.Map, reflect.Pointer, reflect.Interface:
		if c.depth++; c.depth > 2*maxDepth { // interfaces count here too
			return tooDeep()
		}
		return c.references(a, b)
	case reflect.Float32, reflect.Float64:
		return c.require(a.Equal(b) || math.IsNaN(a.Float()) && math.IsNaN(b.Float()))
	case reflect.Func:
		return c.require(a.Pointer() == b.Pointer())
	default:
		return c.require(a.Equal(b))
	}
}

func (c comparer) require(same bool) *fault {
	if same {
		return nil
	}
	return faultf("%s doesn't bring the value back unchanged", c.encoding)
}

func (c comparer) references(a, b reflect.Value) *fault {
	if a.Kind() == reflect.Slice || a.Kind() == reflect.Map {
		if a.Len() != b.Len() || a.IsNil() != b.IsNil() && !c.private {
			return c.require(false)
		}
		if a.Kind() == reflect.Map {
			return c.entries(a, b)
		}
		return c.elements(a, b)
	}
	switch {
	case a.IsNil() || b.IsNil() || a.Elem().Type() != b.Elem().Type():
		return c.require(a.IsNil() && b.IsNil())
	case a.Kind() == reflect.Interface:
		return c.values(addressable(a.Elem()), addressable(b.Elem()))
	}
	v := visit{a.Type(), a.Pointer(), b.Pointer()}
	if v.a == v.b || c.seen[v] {
		return nil
	}
	c.seen[v] = true
	err := c.values(a.Elem(), b.Elem())
	c.seen[v] = err == nil
	return err
}

func (c comparer) elements(a, b reflect.Value) *fault {
	for i := range a.Len() {
		if err := c.values(a.Index(i), b.Index(i)); err != nil {
			return err.at(i)
		}
	}
	return nil
}

func (c comparer) entries(a, b reflect.Value) *fault {
	for key, elem := range a.Seq2() {
		other := b.MapIndex(key)
		if !other.IsValid() {
			return c.require(false).in("[key]")
		}
		if err := c.values(addressable(elem), addressable(other)); err != nil {
			return err.in("[]")
		}
	}
	return nil
}

func (c comparer) structs(a, b reflect.Value) *fault {
	t := a.Type()
	if isTime(t) {
		return c.require(sameTime(*timeOf(a), *timeOf(b)))
	}
	for i := range t.NumField() {
		f, inner := t.Field(i), c
		if stateless(f) {
			continue
		}
		inner.private = c.private || hidden(f)
		if err := inner.values(fieldOf(a, i), fieldOf(b, i)); err != nil {
			if hidden(f) && equalByMethod(a, b) {
				continue
			}
			return err.in("." + f.Name)
		}
	}
	return nil
}

// equalByMethod lets a type's Equal or Cmp method excuse a difference in its
// private state, such as a cached result or another form of the same number.
func equalByMethod(a, b reflect.Value) (equal bool) {
	says := func(method reflect.Value, want any) bool {
		for _, arg := range []reflect.Value{b, b.Addr()} {
			signature := reflect.FuncOf([]reflect.Type{arg.Type()}, []reflect.Type{reflect.TypeOf(want)}, false)
			if method.IsValid() && method.Type() == signature {
				return method.Call([]reflect.Value{arg})[0].Interface() == want
			}
		}
		return false
	}
	// Constant names keep the linker's dead code elimination working.
	return try("Equal", func() error {
		equal = says(a.Addr().MethodByName("Equal"), true) || says(a.Addr().MethodByName("Cmp"), 0)
		return nil
	}) == nil && equal
}
