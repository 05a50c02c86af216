package codec

import (
	"math"
	"reflect"
	"slices"

	"github.com/tinylib/msgp/msgp"
)

const (
	// maxDepth bounds the nesting of pointers, slices and maps, and so the stack.
	maxDepth = 1000
	// maxOutput is far above the size of any entry. It stops a small graph whose
	// shared pointers unfold into an enormous tree.
	maxOutput = 64 << 20
)

func tooDeep() *fault { return faultf("the value is nested more than %d levels deep", maxDepth) }

type encoder struct {
	out    []byte
	open   []reference // from the root to the current value
	finite bool        // refuse NaN and infinities, as JSON does
}

// A reference identifies what a pointer, slice or map refers to.
type reference struct {
	plan   *plan
	addr   uintptr
	length int
}

func encode(p *plan, v reflect.Value) ([]byte, *fault) {
	e := encoder{out: make([]byte, 0, 512)}
	err := e.value(p, v)
	return e.out, err
}

func (e *encoder) value(p *plan, v reflect.Value) *fault {
	if len(e.out) > maxOutput {
		return faultf("the value is too large")
	}
	switch p.kind {
	case reflect.Bool:
		e.out = msgp.AppendBool(e.out, v.Bool())
	case reflect.Int, reflect.Int8, reflect.Int16, reflect.Int32, reflect.Int64:
		e.out = msgp.AppendInt64(e.out, v.Int())
	case reflect.Uint, reflect.Uint8, reflect.Uint16, reflect.Uint32, reflect.Uint64, reflect.Uintptr:
		e.out = msgp.AppendUint64(e.out, v.Uint())
	case reflect.Float32, reflect.Float64:
		return e.float(v)
	case reflect.Complex64, reflect.Complex128:
		e.out = msgp.AppendComplex128(e.out, v.Complex())
	case reflect.String:
		e.out = msgp.AppendString(e.out, v.String())
	case kindByteArray:
		e.out = msgp.AppendBytes(e.out, v.Bytes())
	case kindTime:
		return e.time(*timeOf(v))
	case reflect.Array:
		return e.elements(p, v)
	case reflect.Struct:
		e.array(len(p.fields))
		for _, f := range p.fields {
			if err := e.value(f.plan, fieldOf(v, f.index)); err != nil {
				return err.in("." + f.name)
			}
		}
	default:
		return e.nullable(p, v)
	}
	return nil
}

// nullable encodes the kinds whose zero value is written as nil.
func (e *encoder) nullable(p *plan, v reflect.Value) *fault {
	switch {
	case v.IsZero():
		e.out = msgp.AppendNil(e.out)
	case p.kind == kindBytes:
		e.out = msgp.AppendBytes(e.out, v.Bytes())
	case p.kind == kindMarshaled:
		data, err := p.marshaler.save(v)
		e.out = msgp.AppendBytes(e.out, data)
		return err
	case p.kind == reflect.Interface:
		return e.dynamic(v.Elem())
	default:
		return e.reference(p, v)
	}
	return nil
}

func (e *encoder) array(n int) { e.out = msgp.AppendArrayHeader(e.out, uint32(n)) }

func (e *encoder) float(v reflect.Value) *fault {
	switch f := v.Float(); {
	case e.finite && (math.IsNaN(f) || math.IsInf(f, 0)):
		return faultf("JSON has only finite numbers")
	case v.Kind() == reflect.Float32:
		e.out = msgp.AppendFloat32(e.out, float32(f))
	default:
		e.out = msgp.AppendFloat(e.out, f) // in 32 bits where that is exact
	}
	return nil
}

func (e *encoder) dynamic(v reflect.Value) *fault {
	tag, ok := dynamicTags[v.Type()]
	if !ok {
		return faultf("a %s inside an interface can't be restored", v.Type())
	}
	e.array(2)
	e.out = msgp.AppendInt(e.out, tag)
	if v.Kind() == reflect.Struct || v.Kind() == reflect.Array { // only these are read by address
		v = addressable(v)
	}
	return e.value(dynamicPlans[tag], v)
}

func (e *encoder) reference(p *plan, v reflect.Value) (err *fault) {
	ref := reference{plan: p, addr: v.Pointer()}
	if p.kind == reflect.Slice {
		ref.length = v.Len()
	}
	switch {
	case slices.Contains(e.open, ref):
		return faultf("the value contains itself")
	case len(e.open) == maxDepth:
		return tooDeep()
	}
	e.open = append(e.open, ref)
	switch p.kind {
	case reflect.Pointer:
		e.array(1) // tells a pointer to nil from a nil pointer
		err = e.value(p.elem, v.Elem())
	case reflect.Slice:
		err = e.elements(p, v)
	default:
		err = e.entries(p, v)
	}
	e.open = e.open[:len(e.open)-1]
	return err
}

func (e *encoder) elements(p *plan, v reflect.Value) *fault {
	e.array(v.Len())
	for i := range v.Len() {
		if err := e.value(p.elem, v.Index(i)); err != nil {
			return err.at(i)
		}
	}
	return nil
}

func (e *encoder) entries(p *plan, v reflect.Value) *fault {
	e.out = msgp.AppendMapHeader(e.out, uint32(v.Len()))
	key, elem := newValue(p.key.typ), newValue(p.elem.typ)
	for it := v.MapRange(); it.Next(); {
		key.SetIterKey(it)
		elem.SetIterValue(it)
		if err := e.key(p.key, key); err != nil {
			return err.in("[key]")
		}
		if err := e.value(p.elem, elem); err != nil {
			return err.in("[]")
		}
	}
	return nil
}

// key checks that a key will still find its element. One that holds a pointer,
// as a time in a named zone does, comes back as another key.
func (e *encoder) key(p *plan, key reflect.Value) *fault {
	start := len(e.out)
	if err := e.value(p, key); err != nil {
		return err
	}
	switch key.Kind() {
	case reflect.Struct, reflect.Array, reflect.Interface:
		back := newValue(p.typ)
		if decode(p, string(e.out[start:]), back.Addr().UnsafePointer()) != nil || !back.Equal(key) {
			return faultf("the key would not be == to its decoded copy")
		}
	}
	return nil
}
