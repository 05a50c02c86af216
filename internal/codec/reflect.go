package codec

import "reflect"

// stateless reports whether f is padding or a marker such as noCopy.
func stateless(f reflect.StructField) bool {
	return f.Name == "_" || !f.IsExported() && f.Type.Size() == 0
}

// hidden reports whether f is private state. An embedded struct is not, since
// its exported fields and its methods are promoted.
func hidden(f reflect.StructField) bool {
	t := f.Type
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return !f.IsExported() && !stateless(f) && (!f.Anonymous || t.Kind() != reflect.Struct)
}

// immutable reports whether two copies of a t can't affect each other.
func immutable(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Map, reflect.Interface,
		reflect.Func, reflect.Chan, reflect.UnsafePointer:
		return false
	case reflect.Array:
		return immutable(t.Elem())
	case reflect.Struct:
		if isTime(t) || t.PkgPath() == "net/netip" {
			return true
		}
		for f := range t.Fields() {
			if !stateless(f) && !immutable(f.Type) {
				return false
			}
		}
	}
	return true
}

// fieldOf returns a field of an addressable struct, usable even if unexported.
func fieldOf(v reflect.Value, i int) reflect.Value {
	f := v.Field(i)
	if f.CanSet() {
		return f
	}
	return reflect.NewAt(f.Type(), f.Addr().UnsafePointer()).Elem()
}

func newValue(t reflect.Type) reflect.Value { return reflect.New(t).Elem() }

// addressable returns a shallow copy of a value from a map or an interface.
func addressable(v reflect.Value) reflect.Value {
	c := newValue(v.Type())
	c.Set(v)
	return c
}

// makeSlice sets v to n zero elements. Unlike reflect.MakeSlice, it allocates
// no slice header.
func makeSlice(p *plan, v reflect.Value, n int) {
	if n == 0 {
		v.Set(p.empty)
		return
	}
	v.SetZero()
	v.Grow(n)
	v.SetLen(n)
}
