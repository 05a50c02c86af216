package monitor

import (
	"context"
	"slices"
	"time"

	"github.com/readthrough/readthrough"
)

const (
	topKeys      = 10
	maxIncidents = 5 // remembered for each name
)

// A watch follows the Loaders with one name. Monitor.mu guards all but the sketches.
type watch struct {
	absent, missed ranking

	name      string
	sources   map[*source]bool
	total     counts
	next      sample   // the one being gathered
	samples   []sample // oldest first
	detectors [2]detector
	incidents []*incident // oldest first
}

// A source is one Loader.
type source struct {
	stats func() readthrough.Stats
	seen  counts
}

type sample struct {
	start, end time.Time
	reads      counts
}

// A ranking is the most frequent keys of the last window.
type ranking struct {
	sketch
	recent [][]keyCount // by sample
}

func (r *ranking) sample()         { r.recent = keepLast(perWindow, r.recent, r.drain(2*topKeys)) }
func (r *ranking) top() []keyCount { return top(topKeys, r.recent...) }

func newWatch(name string, config *Config) *watch {
	return &watch{
		name: name, sources: map[*source]bool{}, next: sample{start: time.Now()},
		detectors: [...]detector{{kind: AbsentSurge, config: config}, {kind: HitRateFall, config: config}},
	}
}

// read is on the path of every read. Counts come from Stats, so a value's hit has nothing to do here.
func (w *watch) read(_ context.Context, key string, outcome readthrough.Outcome) {
	switch outcome {
	case readthrough.NullHit, readthrough.Rejected, readthrough.Absent:
		w.absent.add(key)
	case readthrough.Loaded, readthrough.Stale, readthrough.Failed:
		w.missed.add(key)
	}
}

// collect adds the source's new reads to the next sample.
func (w *watch) collect(s *source) {
	for outcome, n := range s.stats().Reads() {
		w.next.reads[outcome] += n - s.seen[outcome]
		s.seen[outcome] = n
	}
}

// sample ends the next sample, and returns the alarms that it raises.
func (w *watch) sample(now time.Time) (alarms []Alarm) {
	for s := range w.sources {
		w.collect(s)
	}
	w.absent.sample()
	w.missed.sample()
	w.total.add(w.next.reads)
	w.next.end = now
	w.samples, w.next = keepLast(history, w.samples, w.next), sample{start: now}

	window := w.window().reads
	for i := range w.detectors {
		d := &w.detectors[i]
		if left := len(w.samples) - perWindow - 1; left >= 0 {
			d.learn(w.samples[left].reads)
		}
		if len(w.samples) <= warmUp {
			continue
		}
		if in := d.judge(now, window); in != nil {
			in.Loader, in.Keys = w.name, w.culprits(d.kind, window)
			w.remember(in)
			alarm := in.Alarm
			alarm.Keys = slices.Clone(alarm.Keys) // OnAlarm may change them
			alarms = append(alarms, alarm)
		}
	}
	return alarms
}

// window returns the sum of the last window's samples.
func (w *watch) window() (sum sample) {
	for i, s := range w.samples[max(len(w.samples)-perWindow, 0):] {
		if i == 0 {
			sum.start = s.start
		}
		sum.end = s.end
		sum.reads.add(s.reads)
	}
	return sum
}

// culprits returns the repeated keys that each have a hundredth or more of the reads behind an alarm.
func (w *watch) culprits(kind Kind, window counts) (keys []string) {
	ranked, reads := &w.absent, window.absent().part
	if kind == HitRateFall {
		ranked, reads = &w.missed, window.valueHits().rest
	}
	for _, k := range ranked.top() {
		if k.count > 1 && float64(k.count) >= reads/100 {
			keys = append(keys, k.key)
		}
	}
	return keys
}

// remember makes room by forgetting the oldest incident that has ended.
func (w *watch) remember(in *incident) {
	if w.incidents = append(w.incidents, in); len(w.incidents) > maxIncidents {
		i := slices.IndexFunc(w.incidents, func(in *incident) bool { return !in.ended.IsZero() })
		w.incidents = slices.Delete(w.incidents, i, i+1)
	}
}

func keepLast[T any](n int, list []T, item T) []T {
	return append(slices.Delete(list, 0, max(len(list)+1-n, 0)), item)
}
