package codec

import (
	"reflect"
	"strings"
	"unsafe"

	"github.com/tinylib/msgp/msgp"
)

// windowSize bounds the memory that a short decoded string keeps alive.
const windowSize = 4 << 10

// A decoder fills zero values. On bad input it panics, and decode recovers.
type decoder struct {
	data  string
	rest  []byte // the unread end of data; never written to or handed out
	depth int
	// credit is the input not yet spoken for. Every element pays its least
	// encoded size before it is allocated, so a false length can't cost more
	// memory than a true value of the same size.
	credit int
	// Strings are cut from window, which equals data from windowStart on.
	window      string
	windowStart int
}

func decode(p *plan, data string, v reflect.Value) (err *fault) {
	defer func() {
		if r := recover(); r != nil {
			if err, _ = r.(*fault); err == nil { // such as a slice for a map's key
				err = malformed()
			}
		}
	}()
	d := decoder{data: data, rest: unsafe.Slice(unsafe.StringData(data), len(data)), credit: len(data)}
	if len(data) <= windowSize {
		d.window = data
	}
	d.value(p, v)
	expect(len(d.rest) == 0)
	return nil
}

func malformed() *fault { return faultf("the payload is malformed") }

func expect(ok bool) {
	if !ok {
		panic(malformed())
	}
}

// read consumes one item with one of msgp's readers.
func (d *decoder) read[V any](reader func([]byte) (V, []byte, error)) V {
	v, rest, err := reader(d.rest)
	expect(err == nil)
	d.rest = rest
	return v
}

func (d *decoder) array() int { return int(d.read(msgp.ReadArrayHeaderBytes)) }

func (d *decoder) value(p *plan, v reflect.Value) {
	switch p.kind {
	case reflect.Bool:
		v.SetBool(d.read(msgp.ReadBoolBytes))
	case reflect.Int, reflect.Int8, reflect.Int16, reflect.Int32, reflect.Int64:
		n := d.read(msgp.ReadInt64Bytes)
		v.SetInt(n)
		expect(v.Int() == n)
	case reflect.Uint, reflect.Uint8, reflect.Uint16, reflect.Uint32, reflect.Uint64, reflect.Uintptr:
		n := d.read(msgp.ReadUint64Bytes)
		v.SetUint(n)
		expect(v.Uint() == n)
	case reflect.Float32, reflect.Float64:
		v.SetFloat(d.read(msgp.ReadFloat64Bytes))
	case reflect.Complex64, reflect.Complex128:
		v.SetComplex(d.read(msgp.ReadComplex128Bytes))
	case reflect.String:
		v.SetString(d.string())
	case kindByteArray:
		b := d.read(msgp.ReadBytesZC)
		expect(len(b) == v.Len())
		copy(v.Bytes(), b)
	case kindTime:
		*timeOf(v) = d.time()
	case reflect.Array:
		expect(d.array() == v.Len())
		d.elements(p, v)
	case reflect.Struct:
		expect(d.array() == len(p.fields))
		for i := range p.fields {
			f := &p.fields[i]
			d.value(f.plan, fieldOf(v, f.index))
		}
	default:
		d.nullable(p, v)
	}
}

func (d *decoder) nullable(p *plan, v reflect.Value) {
	switch {
	case msgp.IsNil(d.rest):
		d.rest = d.rest[1:]
	case p.kind == kindBytes:
		v.SetBytes(append([]byte{}, d.read(msgp.ReadBytesZC)...))
	case p.kind == kindMarshaled:
		if err := p.marshaler.restore(v, d.read(msgp.ReadBytesZC)); err != nil {
			panic(err)
		}
	case p.kind == reflect.Interface:
		d.dynamic(v)
	default:
		d.reference(p, v)
	}
}

// string allocates once per window, not once per string, and not at all when
// the whole input is one window.
func (d *decoder) string() string {
	n := len(d.read(msgp.ReadStringZC))
	if n == 0 {
		return ""
	}
	end := len(d.data) - len(d.rest)
	start := end - n
	if end > d.windowStart+len(d.window) {
		d.windowStart = start
		d.window = strings.Clone(d.data[start:min(start+max(n, windowSize), len(d.data))])
	}
	return d.window[start-d.windowStart : end-d.windowStart]
}

func (d *decoder) dynamic(v reflect.Value) {
	expect(d.array() == 2)
	tag := d.read(msgp.ReadUint64Bytes)
	expect(tag < uint64(len(dynamicPlans)))
	p := dynamicPlans[tag]
	elem := newValue(p.typ)
	d.value(p, elem)
	v.Set(elem)
}

func (d *decoder) reference(p *plan, v reflect.Value) {
	d.depth++
	expect(d.depth <= maxDepth)
	switch p.kind {
	case reflect.Pointer:
		expect(d.count(msgp.ReadArrayHeaderBytes, p.elem.minSize) == 1)
		v.Set(reflect.New(p.elem.typ))
		d.value(p.elem, v.Elem())
	case reflect.Slice:
		makeSlice(p, v, d.count(msgp.ReadArrayHeaderBytes, p.elem.minSize))
		d.elements(p, v)
	default:
		d.entries(p, v)
	}
	d.depth--
}

// count reads a number of elements and pays for them.
func (d *decoder) count(header func([]byte) (uint32, []byte, error), minSize int) int {
	n := uint64(d.read(header))
	cost := n * uint64(minSize)
	expect(cost <= uint64(d.credit))
	d.credit -= int(cost)
	return int(n)
}

func (d *decoder) elements(p *plan, v reflect.Value) {
	for i := range v.Len() {
		d.value(p.elem, v.Index(i))
	}
}

func (d *decoder) entries(p *plan, v reflect.Value) {
	n := d.count(msgp.ReadMapHeaderBytes, p.key.minSize+p.elem.minSize)
	v.Set(reflect.MakeMapWithSize(p.typ, n))
	if n == 0 {
		return
	}
	key, elem := newValue(p.key.typ), newValue(p.elem.typ)
	for range n {
		d.value(p.key, key)
		d.value(p.elem, elem)
		v.SetMapIndex(key, elem)
		key.SetZero()
		elem.SetZero()
	}
}
