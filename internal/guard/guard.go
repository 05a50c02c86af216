// Package guard knows which keys can't exist. A guard lives in Redis, is built by one instance of the fleet from a
// listing of all keys, and receives every invalidated key as an add. When in doubt it lets a key through.
package guard

import (
	"context"
	"iter"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/readthrough/readthrough/internal/entry"
	"github.com/readthrough/readthrough/internal/feed"
	"github.com/readthrough/readthrough/internal/life"
	"github.com/readthrough/readthrough/internal/store"
)

// chunkSize is how many bytes of bits one command moves.
const chunkSize = 128 << 10

// A Spec describes the guard that this instance builds. It uses whichever guard is stored.
type Spec struct {
	Kind      Kind
	Keys      func(context.Context) iter.Seq2[string, error]
	Capacity  uint
	Rate      float64
	Every     time.Duration
	SourceLag time.Duration
}

// A Guard is one instance's view of a name's guard. It is a feed.Copy: its answers count only while the follower
// is current.
type Guard struct {
	spec  Spec
	store *store.Store
	feed  *feed.Feed
	group *life.Group
	log   *slog.Logger

	mirror atomic.Pointer[mirror]
	built  atomic.Pointer[mirror] // the bits of our own last build, so that they needn't be allocated twice
	fault  atomic.Pointer[error]

	building chan struct{} // a lock, which guards the fields below
	id       string
	builds   uint16
	failures int
	notUntil time.Time
}

// A mirror follows the stored guard with one header. It takes adds from its creation, and is ready once downloaded.
type mirror struct {
	header         string
	filter         *filter // nil for an index
	ready, damaged atomic.Bool
}

// New returns a Guard that does nothing until a follower calls it.
func New(spec Spec, s *store.Store, f *feed.Feed, group *life.Group, log *slog.Logger) *Guard {
	return &Guard{spec: spec, store: s, feed: f, group: group, log: log, building: make(chan struct{}, 1), id: entry.NewID()}
}

func (g *Guard) inUse() *mirror {
	if m := g.mirror.Load(); m != nil && m.ready.Load() {
		return m
	}
	return nil
}

// Rejects reports whether the mirrored bits show that key doesn't exist.
func (g *Guard) Rejects(key string) bool {
	m := g.inUse()
	return m != nil && m.filter != nil && !m.filter.mayHave(key)
}

// Index returns the header of the index in Redis, or nothing if no index is in use.
func (g *Guard) Index() string {
	if m := g.inUse(); m != nil && m.filter == nil {
		return m.header
	}
	return ""
}

// Status describes the guard in use.
type Status struct {
	Ready          bool
	Keys, Capacity uint64
	Bytes          int
	Fault          error // of the last build, if it failed
}

// Status returns the current Status.
func (g *Guard) Status() (s Status) {
	if err := g.fault.Load(); err != nil {
		s.Fault = *err
	}
	m := g.inUse()
	if s.Ready = m != nil; s.Ready && m.filter != nil {
		s.Keys, s.Bytes = m.filter.usage()
		s.Capacity = m.filter.capacity
	}
	return s
}

// Reset implements feed.Copy.
func (g *Guard) Reset() { g.mirror.Store(nil) }

// Apply implements feed.Copy.
func (g *Guard) Apply(c feed.Change) {
	switch m := g.mirror.Load(); {
	case m == nil:
	case c.Kind == feed.Rows && m.filter != nil:
		m.filter.add(c.Items)
	case c.Kind == feed.Guard && (len(c.Items) == 0 || c.Items[0] != m.header):
		g.Reset()
	}
}

// Observe keeps up with the stored guard: it mirrors a new one, and starts a build when one is needed.
func (g *Guard) Observe(stored store.GuardState) {
	m := g.mirror.Load()
	if m == nil || m.header != stored.Header {
		m = g.follow(stored.Header)
	}
	status := g.Status()
	if m == nil || m.damaged.Load() || stored.Due || (m.filter != nil && m.filter.outgrown(status.Keys)) {
		g.buildInBackground(stored.Header)
	}
}

// follow replaces the mirror. Adds up to now are in Redis, and later ones arrive through Apply, so none is missed.
func (g *Guard) follow(header string) *mirror {
	l, ok := parse(header)
	if !ok {
		g.Reset()
		return nil
	}
	m := g.built.Load()
	if m == nil || m.header != header || !g.built.CompareAndSwap(m, nil) {
		m = newMirror(header, l)
	}
	m.ready.Store(m.filter == nil)
	g.mirror.Store(m)
	if m.filter != nil {
		g.group.Go(func() { g.download(m) })
	}
	return m
}

func newMirror(header string, l layout) *mirror {
	if l.kind == Index {
		return &mirror{header: header}
	}
	return &mirror{header: header, filter: newFilter(l)}
}

func (g *Guard) download(m *mirror) {
	limit := int(m.filter.bits / 8)
	if m.filter.kind == Bitmap {
		limit = bitmapLimit / 8
	}
	for offset := 0; g.mirror.Load() == m; offset += chunkSize {
		chunk, err := g.store.Download(g.group.Context(), m.header, offset, chunkSize)
		if err != nil {
			g.mirror.CompareAndSwap(m, nil) // the next renewal starts over
			return
		}
		end, last := offset+len(chunk), len(chunk) < chunkSize
		if end > limit || (last && end < m.filter.size()) {
			m.damaged.Store(true)
			return
		}
		if m.filter.merge(offset, chunk); last {
			m.filter.recount()
			m.ready.Store(true)
			return
		}
	}
}
