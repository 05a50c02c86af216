package readthrough

import (
	"github.com/readthrough/readthrough/internal/entry"
	"github.com/readthrough/readthrough/internal/local"
)

// askLocal ends the read if the local tier has its key. The follower must be current.
func (l *Loader[T]) askLocal(r *read[T]) bool {
	if l.local == nil {
		return false
	}
	switch thaw, found := l.local.Get(r.key); {
	case !found:
	case thaw == nil:
		r.fail(NullHit, l.notFound)
	default:
		if value, err := thaw(); err == nil {
			r.succeed(LocalHit, value)
		}
	}
	return r.done()
}

// keepLocal offers a read's result to the local tier. It leaves the tier before the entry expires or is due for a
// refresh, so that a read from Redis notices either.
func (l *Loader[T]) keepLocal(r *read[T], e *entry.Entry) {
	share := 1.0
	if e.Kind == entry.Value && l.refreshAhead > 0 {
		share = l.refreshAhead
	}
	item := local.Item[T]{Life: min(l.localTTL, e.Left(l.now(), share)), Mark: r.mark, Tags: r.tags}
	if item.Life <= 0 || !l.follower.Current() {
		return
	}
	if e.Kind == entry.Value {
		item.Thaw, item.Bytes = l.values.Freeze(r.value, e.Payload)
	}
	l.local.Put(r.key, item)
}
