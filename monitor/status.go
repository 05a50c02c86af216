package monitor

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/readthrough/readthrough"
)

// status is the JSON reply, and what the page shows. It shares no memory that changes.
type status struct {
	Time          time.Time      `json:"time"`
	WindowSeconds float64        `json:"window_seconds"`
	Loaders       []loaderStatus `json:"loaders"`
}

type loaderStatus struct {
	Name  string `json:"name"`
	point        // the last window

	Outcomes  []outcomeStatus  `json:"outcomes"`
	TopKeys   []keyStatus      `json:"top_keys"`
	Incidents []incidentStatus `json:"incidents"` // newest first
	History   []point          `json:"history"`   // oldest first

	RedisDown            bool                   `json:"redis_down"`
	RedisFaults          uint64                 `json:"redis_faults"`
	PendingInvalidations int                    `json:"pending_invalidations"`
	Guard                readthrough.GuardState `json:"guard"`
	GuardKeys            uint64                 `json:"guard_keys"`
	GuardFill            float64                `json:"guard_fill"`
	LocalEntries         int                    `json:"local_entries"`
}

// A point describes the period up to its time. A rate is nil if no read bears on it.
type point struct {
	Time           time.Time `json:"time,omitzero"`
	ReadsPerSecond float64   `json:"reads_per_second"`
	HitRate        *float64  `json:"hit_rate"`
	AbsentRate     *float64  `json:"absent_rate"`
}

type outcomeStatus struct {
	Outcome string  `json:"outcome"`
	Recent  uint64  `json:"recent"`
	Share   float64 `json:"share"` // of the recent reads
	Total   uint64  `json:"total"`
}

type keyStatus struct {
	Key    string `json:"key"`
	Reads  uint64 `json:"reads"`
	Absent bool   `json:"absent"`
}

type incidentStatus struct {
	Kind    Kind      `json:"kind"`
	Symptom string    `json:"symptom"`
	Start   time.Time `json:"start"`
	End     time.Time `json:"end,omitzero"`
	Keys    []string  `json:"keys"`
}

func (m *Monitor) status() status {
	m.mu.Lock()
	defer m.mu.Unlock()
	s := status{Time: time.Now(), WindowSeconds: m.config.Window.Seconds()}
	for _, name := range slices.Sorted(maps.Keys(m.watches)) {
		s.Loaders = append(s.Loaders, m.watches[name].status())
	}
	return s
}

func (w *watch) status() loaderStatus {
	window := w.window()
	l := loaderStatus{Name: w.name, point: window.point(), Guard: readthrough.GuardOff}
	for s := range w.sources {
		l.addState(s.stats())
	}
	for outcome, n := range window.reads {
		share := split{float64(n), float64(window.reads.all() - n)}.rate()
		l.Outcomes = append(l.Outcomes, outcomeStatus{readthrough.Outcome(outcome).String(), n, share, w.total[outcome]})
	}
	for _, r := range []*ranking{&w.absent, &w.missed} {
		for _, k := range r.top() {
			l.TopKeys = append(l.TopKeys, keyStatus{keyText(k.key), k.count, r == &w.absent})
		}
	}
	slices.SortStableFunc(l.TopKeys, func(a, b keyStatus) int { return cmp.Compare(b.Reads, a.Reads) })
	l.TopKeys = l.TopKeys[:min(len(l.TopKeys), topKeys)]
	for _, in := range slices.Backward(w.incidents) {
		is := incidentStatus{Kind: in.Kind, Symptom: in.symptom(), Start: in.Time, End: in.ended}
		for _, key := range in.Keys {
			is.Keys = append(is.Keys, keyText(key))
		}
		l.Incidents = append(l.Incidents, is)
	}
	for _, s := range w.samples {
		l.History = append(l.History, s.point())
	}
	return l
}

// addState merges in the state of one of the Loaders. The worse state shows.
func (l *loaderStatus) addState(s readthrough.Stats) {
	l.RedisDown = l.RedisDown || s.RedisDown
	l.RedisFaults += s.RedisFaults
	l.PendingInvalidations += s.PendingInvalidations
	l.LocalEntries += s.LocalEntries
	l.GuardKeys, l.GuardFill = max(l.GuardKeys, s.GuardKeys), max(l.GuardFill, s.GuardFill)
	if l.Guard == readthrough.GuardOff || s.Guard == readthrough.GuardWaiting {
		l.Guard = s.Guard
	}
}

func (s sample) point() point {
	rate := func(s split) *float64 {
		if s.total() == 0 {
			return nil
		}
		return new(s.rate())
	}
	p := point{Time: s.end, HitRate: rate(s.reads.hits()), AbsentRate: rate(s.reads.absent())}
	if s.end.After(s.start) {
		p.ReadsPerSecond = float64(s.reads.all()) / s.end.Sub(s.start).Seconds()
	}
	return p
}

// keyText returns a key as it is if it reads unmistakably, and otherwise as a Go string literal.
// So a text that starts with a quote is a literal, and strconv.Unquote gives back every byte.
func keyText(key string) string {
	if quoted := strconv.Quote(key); key == "" || len(quoted) != len(key)+2 || strings.TrimSpace(key) != key {
		return quoted
	}
	return key
}
