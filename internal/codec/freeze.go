package codec

import (
	"reflect"
	"strings"
)

// Freeze keeps value, whose encoding is encoded, for the in-process tier. The
// caller may go on editing value. Each call of thaw, from any goroutine, returns
// a copy that shares no mutable memory. bytes estimates the heap that thaw keeps
// alive.
func (v *Values[T]) Freeze(value T, encoded string) (thaw func() (T, error), bytes int) {
	const closure = 48
	t := reflect.TypeFor[T]()
	if v.plan == nil && immutable(t) {
		return func() (T, error) { return value, nil }, closure + int(t.Size()) + len(encoded)
	}
	if v.plan != nil {
		frozen, c := value, copier{freezing: true}
		dst := reflect.ValueOf(&frozen).Elem()
		if c.unshare(v.plan, dst, reflect.ValueOf(&value).Elem()); !c.opaque {
			// The encoding's length stands in for private strings, which c can't see.
			return v.thawer(&frozen), closure + max(allocated(int(t.Size()))+c.bytes, len(encoded))
		}
	}
	return func() (T, error) { return v.Decode(encoded) }, closure + len(encoded)
}

func (v *Values[T]) thawer(frozen *T) func() (T, error) {
	if v.plan.immutable {
		return func() (T, error) { return *frozen, nil }
	}
	return func() (T, error) {
		value := *frozen
		new(copier).unshare(v.plan, reflect.ValueOf(&value).Elem(), reflect.ValueOf(frozen).Elem())
		return value, nil
	}
}

// A copier makes deep copies of values that were encoded, and so have no cycle.
type copier struct {
	// freezing copies strings too. A substring keeps its whole buffer alive,
	// which bytes would miss.
	freezing bool
	bytes    int  // allocated so far
	opaque   bool // something could not be copied
}

// skips reports whether a shallow copy is already enough.
func (c *copier) skips(p *plan) bool { return p.immutable && !c.freezing }

// unshare turns dst, a shallow copy of src, into a deep one.
func (c *copier) unshare(p *plan, dst, src reflect.Value) {
	switch p.kind {
	case reflect.String:
		if c.freezing {
			dst.SetString(strings.Clone(src.String()))
			c.bytes += allocated(src.Len())
		}
	case reflect.Struct:
		for i := range p.fields {
			if f := &p.fields[i]; !c.skips(f.plan) {
				c.unshare(f.plan, fieldOf(dst, f.index), fieldOf(src, f.index))
			}
		}
	case reflect.Array:
		c.elements(p, dst, src)
	case kindMarshaled:
		c.opaque = c.opaque || !p.immutable && !src.IsZero()
	case reflect.Pointer, reflect.Slice, kindBytes, reflect.Map, reflect.Interface:
		if !src.IsNil() {
			c.reference(p, dst, src)
		}
	}
}

func (c *copier) reference(p *plan, dst, src reflect.Value) {
	switch p.kind {
	case reflect.Pointer:
		dst.Set(c.clone(p.elem, src.Elem()).Addr())
	case reflect.Map:
		c.entries(p, dst, src)
	case reflect.Interface:
		tag, ok := dynamicTags[src.Elem().Type()]
		if !ok { // a user's UnmarshalJSON can put anything there
			c.opaque = true
		} else if p := dynamicPlans[tag]; !c.skips(p) {
			dst.Set(c.clone(p, src.Elem()))
		}
	default:
		makeSlice(p, dst, src.Len())
		reflect.Copy(dst, src)
		c.bytes += dst.Cap() * int(p.elem.typ.Size())
		c.elements(p, dst, src)
	}
}

func (c *copier) clone(p *plan, src reflect.Value) reflect.Value {
	dst := addressable(src)
	c.bytes += allocated(int(p.typ.Size()))
	c.unshare(p, dst, src)
	return dst
}

func (c *copier) elements(p *plan, dst, src reflect.Value) {
	if c.skips(p.elem) || p.elem.kind <= reflect.Complex128 { // numbers hold no strings
		return
	}
	for i := range src.Len() {
		c.unshare(p.elem, dst.Index(i), src.Index(i))
	}
}

func (c *copier) entries(p *plan, dst, src reflect.Value) {
	dst.Set(reflect.MakeMapWithSize(p.typ, src.Len()))
	c.bytes += mapBytes(p, src.Len())
	key, elem, original := newValue(p.key.typ), newValue(p.elem.typ), newValue(p.elem.typ)
	for it := src.MapRange(); it.Next(); {
		key.SetIterKey(it)
		elem.SetIterValue(it)
		if c.freezing { // a key that was encoded holds nothing mutable, only strings
			c.unshare(p.key, key, addressable(key))
		}
		if !c.skips(p.elem) {
			original.Set(elem)
			c.unshare(p.elem, elem, original)
		}
		dst.SetMapIndex(key, elem)
	}
}

// allocated rounds a size up roughly as the allocator does.
func allocated(size int) int { return (size + 7) &^ 7 }

// mapBytes estimates a map: a header, and a power of two of slots, at most 7/8
// full, with a control byte each.
func mapBytes(p *plan, n int) int {
	const header, group = 48, 8
	if n == 0 {
		return header
	}
	slots := group
	for n > group && slots*7/8 < n {
		slots *= 2
	}
	return header + slots*(1+allocated(int(p.key.typ.Size()+p.elem.typ.Size())))
}
