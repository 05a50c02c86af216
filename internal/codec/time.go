package codec

import (
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tinylib/msgp/msgp"
)

var timeType = reflect.TypeFor[time.Time]()

// isTime reports whether the struct type t is time.Time or defined as it.
func isTime(t reflect.Type) bool { return t.ConvertibleTo(timeType) }

func timeOf(v reflect.Value) *time.Time { return (*time.Time)(v.Addr().UnsafePointer()) }

// Kinds of zone. The numbers are in stored entries.
const (
	zoneLocal = iota
	zoneFixed
	zoneNamed // from the time zone database
)

type zone struct {
	kind   int
	name   string
	offset int // seconds east of UTC, at the instant in question
}

// time writes [seconds, nanoseconds] for UTC. Elsewhere the zone's kind, name
// and offset follow.
func (e *encoder) time(t time.Time) *fault {
	if t.Location() == time.UTC {
		e.array(2)
		e.out = msgp.AppendInt(msgp.AppendInt64(e.out, t.Unix()), t.Nanosecond())
		return nil
	}
	z := zoneOf(t)
	if _, ok := z.apply(t); !ok {
		return faultf("the time's location is not the one of that name in the time zone database")
	}
	e.array(5)
	e.out = msgp.AppendInt(msgp.AppendInt64(e.out, t.Unix()), t.Nanosecond())
	e.out = msgp.AppendInt(msgp.AppendString(msgp.AppendInt(e.out, z.kind), z.name), z.offset)
	return nil
}

func (d *decoder) time() time.Time {
	n := d.array()
	t := time.Unix(d.read(msgp.ReadInt64Bytes), d.read(msgp.ReadInt64Bytes))
	if n == 2 {
		return t.UTC()
	}
	expect(n == 5)
	t, ok := zone{d.read(msgp.ReadIntBytes), d.string(), d.read(msgp.ReadIntBytes)}.apply(t)
	if !ok {
		panic(faultf("a time's location is missing from this machine's time zone database, or differs there"))
	}
	return t
}

func zoneOf(t time.Time) zone {
	name, offset := t.Zone()
	if t.Location() == time.Local {
		return zone{zoneLocal, name, offset}
	}
	if start, end := t.ZoneBounds(); start.IsZero() && end.IsZero() && name == t.Location().String() {
		return zone{zoneFixed, name, offset}
	}
	return zone{zoneNamed, t.Location().String(), offset}
}

// apply moves t into z, and reports whether its clock then reads as it did for
// the writer. Another machine's Local becomes a fixed zone, so that it does.
func (z zone) apply(t time.Time) (time.Time, bool) {
	if z.kind == zoneLocal {
		if _, offset := t.Local().Zone(); offset == z.offset {
			return t.Local(), true
		}
		z.kind = zoneFixed
	}
	loc := z.location()
	if loc == nil {
		return t, false
	}
	t = t.In(loc)
	_, offset := t.Zone()
	return t, offset == z.offset
}

// locations saves reading a file for each time. Its keys come from stored
// entries, so it is emptied whenever it grows too large.
var locations struct {
	sync.Map // zone to *time.Location
	added    atomic.Int64
}

const maxLocations = 2048

func (z zone) location() *time.Location {
	if loc, ok := locations.Load(z); ok {
		return loc.(*time.Location)
	}
	name := strings.Clone(z.name)
	loc := time.FixedZone(name, z.offset)
	if z.kind != zoneFixed {
		var err error
		if loc, err = time.LoadLocation(name); err != nil {
			return nil
		}
	}
	if locations.added.Add(1)%maxLocations == 0 {
		locations.Clear()
	}
	locations.Store(zone{z.kind, name, z.offset}, loc)
	return loc
}

// sameTime compares instant, offset and the location's name. UTC, Local and
// nameless zones stand for each other, since RFC 3339 can't tell them apart.
func sameTime(a, b time.Time) bool {
	identify := func(t time.Time) zone {
		_, offset := t.Zone()
		if loc := t.Location(); loc != time.UTC && loc != time.Local {
			return zone{name: loc.String(), offset: offset}
		}
		return zone{offset: offset}
	}
	return a.Equal(b) && identify(a) == identify(b)
}
