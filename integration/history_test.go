package integration

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/anishathalye/porcupine"
)

// freshness is the model's state for one key. A read may return any version from the last one whose invalidation
// has returned nil up to the newest. An invalidation that reports pending changes nothing here, so its write may
// show at any later time.
type freshness struct {
	newest, newestAbsent int
	oldest               int // the oldest version that a read may return as a value
	oldestAbsent         int // and as a not-found, which a guard may give until an invalidation names the key
}

// An event is something that happened to one key. Version 0 is a row that has never existed.
type event struct {
	kind    eventKind
	version int
	by      string
}

type eventKind string

const (
	stored         eventKind = "committed"
	deleted        eventKind = "deleted as"
	cleared        eventKind = "invalidated"
	entriesCleared eventKind = "invalidated, but not in the guard,"
	readValue      eventKind = "read"
	readAbsent     eventKind = "read not-found"
)

func (s freshness) step(e event) (allowed bool, next freshness) {
	switch e.kind {
	case stored:
		s.newest = e.version
	case deleted:
		s.newest, s.newestAbsent = e.version, e.version
	case cleared:
		s.oldest, s.oldestAbsent = max(s.oldest, e.version), max(s.oldestAbsent, e.version)
	case entriesCleared:
		s.oldest = max(s.oldest, e.version)
	case readValue:
		return s.oldest <= e.version && e.version <= s.newest, s
	case readAbsent:
		return s.oldestAbsent <= s.newestAbsent, s
	}
	return true, s
}

// window is how many operations porcupine gets at once. Its memory grows with the square of that.
const window = 200

// A history records one key's events on a logical clock. Reads don't change the model's state, so they can be checked
// a window at a time and forgotten, together with the changes that no running read overlaps.
type history struct {
	mu      sync.Mutex
	clock   int64
	initial freshness
	changes []porcupine.Operation
	reads   []porcupine.Operation
	running []int64 // the starts of reads, in order
	err     error   // the first violation
}

// change records an event that takes no time.
func (h *history) change(e event) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.clock++
	h.changes = append(h.changes, porcupine.Operation{Input: e, Call: h.clock, Return: h.clock})
}

// read records the start of a read. End it with the zero event if it gave no answer.
func (h *history) read() (end func(event)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.clock++
	start := h.clock
	h.running = append(h.running, start)
	return func(e event) {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.clock++
		h.running = slices.DeleteFunc(h.running, func(s int64) bool { return s == start })
		if e.kind != "" {
			h.reads = append(h.reads, porcupine.Operation{Input: e, Call: start, Return: h.clock})
		}
		if len(h.reads) >= window {
			h.checkWindow()
		}
	}
}

// check returns the first violation among all reads that have ended.
func (h *history) check() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.checkWindow()
	return h.err
}

func (h *history) checkWindow() {
	if h.err == nil && !h.allows(h.reads...) {
		h.err = h.explain()
	}
	h.reads = h.reads[:0]
	for len(h.changes) > 0 && (len(h.running) == 0 || h.changes[0].Return < h.running[0]) {
		_, h.initial = h.initial.step(h.changes[0].Input.(event))
		h.changes = h.changes[1:]
	}
}

func (h *history) allows(reads ...porcupine.Operation) bool {
	initial := h.initial
	return porcupine.CheckOperationsTimeout(porcupine.Model{
		Init: func() any { return initial },
		Step: func(state, input, _ any) (bool, any) { return state.(freshness).step(input.(event)) },
	}, slices.Concat(h.changes, reads), patience) == porcupine.Ok
}

// explain names the first read that is wrong by itself, and the changes before its end.
func (h *history) explain() error {
	at := slices.IndexFunc(h.reads, func(read porcupine.Operation) bool { return !h.allows(read) })
	if at < 0 {
		return fmt.Errorf("porcupine gave up on %d reads", len(h.reads))
	}
	var lines []string
	for _, op := range append(slices.Clone(h.changes), h.reads[at]) {
		if e := op.Input.(event); op.Return <= h.reads[at].Return {
			lines = append(lines, fmt.Sprintf("%d to %d: %s %s %d", op.Call, op.Return, e.by, e.kind, e.version))
		}
	}
	return fmt.Errorf("a read was not fresh; from %+v:\n%s", h.initial, strings.Join(lines[max(0, len(lines)-12):], "\n"))
}

func TestHistoryTellsFreshFromStale(t *testing.T) {
	is := func(kind eventKind, version int) event { return event{kind: kind, version: version} }
	for name, c := range map[string]struct {
		before, during []event
		read           event
		fresh          bool
	}{
		"old, while pending":        {[]event{is(stored, 1), is(stored, 2)}, nil, is(readValue, 1), true},
		"old, once invalidated":     {[]event{is(stored, 1), is(stored, 2), is(cleared, 2)}, nil, is(readValue, 1), false},
		"old, once its tag is":      {[]event{is(stored, 1), is(stored, 2), is(entriesCleared, 2)}, nil, is(readValue, 1), false},
		"old, invalidated midway":   {[]event{is(stored, 1)}, []event{is(stored, 2), is(cleared, 2)}, is(readValue, 1), true},
		"new, committed midway":     {[]event{is(stored, 1)}, []event{is(stored, 2)}, is(readValue, 2), true},
		"never committed":           {[]event{is(stored, 1)}, nil, is(readValue, 2), false},
		"absent, after an insert":   {[]event{is(stored, 1), is(cleared, 1)}, nil, is(readAbsent, 0), false},
		"absent, unknown to guards": {[]event{is(stored, 1), is(entriesCleared, 1)}, nil, is(readAbsent, 0), true},
		"absent for a moment": {
			[]event{is(stored, 1), is(cleared, 1)}, []event{is(deleted, 2), is(stored, 3), is(cleared, 3)}, is(readAbsent, 0), true,
		},
	} {
		var h history
		for _, e := range c.before {
			h.change(e)
		}
		end := h.read()
		for _, e := range c.during {
			h.change(e)
			must(t, h.check()) // a window ends under the read
		}
		if end(c.read); (h.check() == nil) != c.fresh {
			t.Errorf("%s: got %v, want fresh = %v", name, h.check(), c.fresh)
		}
	}
}
