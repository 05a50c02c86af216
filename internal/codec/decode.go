package codec

import (
	"reflect"
	"strings"
	"time"
	"unsafe"

	"github.com/tinylib/msgp/msgp"
)

// windowSize bounds the memory that a short decoded string keeps alive.
const windowSize = 4 << 10

// A decoder fills zero values. On bad input it panics, and decode recovers.
// Every hit in Redis runs it, so unlike the other walks it writes through
// pointers instead of reflect.Values.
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

func decode(p *plan, data string, at unsafe.Pointer) (err *fault) {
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
	d.value(p, at)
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

// store reads one item into the V, or the type defined as V, at the address at.
func (d *decoder) store[V any](at unsafe.Pointer, reader func([]byte) (V, []byte, error)) {
	*(*V)(at) = d.read(reader)
}

func (d *decoder) array() int { return int(d.read(msgp.ReadArrayHeaderBytes)) }

// value fills the p.typ at the address at. Addresses come from the type and
// from lengths just allocated, never from the input.
func (d *decoder) value(p *plan, at unsafe.Pointer) {
	switch p.kind {
	case reflect.Bool:
		d.store(at, msgp.ReadBoolBytes)
	case reflect.Int:
		d.store(at, msgp.ReadIntBytes)
	case reflect.Int8:
		d.store(at, msgp.ReadInt8Bytes)
	case reflect.Int16:
		d.store(at, msgp.ReadInt16Bytes)
	case reflect.Int32:
		d.store(at, msgp.ReadInt32Bytes)
	case reflect.Int64:
		d.store(at, msgp.ReadInt64Bytes)
	case reflect.Uint, reflect.Uintptr:
		d.store(at, msgp.ReadUintBytes)
	case reflect.Uint8:
		d.store(at, msgp.ReadUint8Bytes)
	case reflect.Uint16:
		d.store(at, msgp.ReadUint16Bytes)
	case reflect.Uint32:
		d.store(at, msgp.ReadUint32Bytes)
	case reflect.Uint64:
		d.store(at, msgp.ReadUint64Bytes)
	case reflect.Float32:
		d.store(at, msgp.ReadFloat32Bytes)
	case reflect.Float64:
		d.store(at, msgp.ReadFloat64Bytes)
	case reflect.Complex128:
		d.store(at, msgp.ReadComplex128Bytes)
	case reflect.Complex64:
		*(*complex64)(at) = complex64(d.read(msgp.ReadComplex128Bytes))
	case reflect.String:
		*(*string)(at) = d.string()
	case kindTime:
		*(*time.Time)(at) = d.time()
	case kindByteArray:
		b := d.read(msgp.ReadBytesZC)
		expect(len(b) == p.typ.Len())
		copy(unsafe.Slice((*byte)(at), len(b)), b)
	case reflect.Array:
		expect(d.array() == p.typ.Len())
		d.elements(p.elem, at, p.typ.Len())
	case reflect.Struct:
		expect(d.array() == len(p.fields))
		for i := range p.fields {
			f := &p.fields[i]
			d.value(f.plan, unsafe.Add(at, f.offset))
		}
	default:
		d.nullable(p, at)
	}
}

func (d *decoder) nullable(p *plan, at unsafe.Pointer) {
	switch {
	case msgp.IsNil(d.rest):
		d.rest = d.rest[1:]
	case p.kind == kindBytes:
		*(*[]byte)(at) = append([]byte{}, d.read(msgp.ReadBytesZC)...)
	case p.kind == kindMarshaled:
		if err := p.marshaler.restore(valueAt(p, at), d.read(msgp.ReadBytesZC)); err != nil {
			panic(err)
		}
	case p.kind == reflect.Interface:
		*(*any)(at) = d.dynamic()
	default:
		d.reference(p, at)
	}
}

func valueAt(p *plan, at unsafe.Pointer) reflect.Value { return reflect.NewAt(p.typ, at).Elem() }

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

func (d *decoder) dynamic() any {
	expect(d.array() == 2)
	tag := d.read(msgp.ReadUint64Bytes)
	expect(tag < uint64(len(dynamicPlans)))
	return d.fresh(dynamicPlans[tag]).Elem().Interface()
}

// fresh returns a pointer to a newly decoded value.
func (d *decoder) fresh(p *plan) reflect.Value {
	v := reflect.New(p.typ)
	d.value(p, v.UnsafePointer())
	return v
}

func (d *decoder) reference(p *plan, at unsafe.Pointer) {
	d.depth++
	expect(d.depth <= maxDepth)
	switch p.kind {
	case reflect.Pointer:
		expect(d.count(msgp.ReadArrayHeaderBytes, p.elem.minSize) == 1)
		*(*unsafe.Pointer)(at) = d.fresh(p.elem).UnsafePointer()
	case reflect.Slice:
		d.slice(p, at)
	default:
		d.entries(p, valueAt(p, at))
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

func (d *decoder) slice(p *plan, at unsafe.Pointer) {
	n := d.count(msgp.ReadArrayHeaderBytes, p.elem.minSize)
	if p.elem.kind == reflect.String { // the commonest slice is spared reflection
		s := make([]string, n)
		for i := range s {
			s[i] = d.string()
		}
		*(*[]string)(at) = s
		return
	}
	v := valueAt(p, at)
	makeSlice(p, v, n)
	d.elements(p.elem, v.UnsafePointer(), n)
}

func (d *decoder) elements(elem *plan, first unsafe.Pointer, n int) {
	size := elem.typ.Size()
	for i := range uintptr(n) {
		d.value(elem, unsafe.Add(first, i*size))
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
		d.value(p.key, key.Addr().UnsafePointer())
		d.value(p.elem, elem.Addr().UnsafePointer())
		v.SetMapIndex(key, elem)
		key.SetZero()
		elem.SetZero()
	}
}
