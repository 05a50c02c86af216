package otelcache

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/metric/noop"

	"github.com/readthrough/readthrough"
)

// metrics reports all the Loaders of one Meter.
type metrics struct {
	fetchTime metric.Float64Histogram
	reads     metric.Int64ObservableCounter
	counters  [len(counters)]metric.Int64ObservableCounter
	gauges    [len(gauges)]metric.Float64ObservableGauge

	mu     sync.Mutex
	byName map[string]*namesakes
}

// namesakes are the Loaders with one name.
type namesakes struct {
	open   []*func() stats
	closed totals
}

type totals struct {
	reads    [readthrough.Bypassed + 1]uint64
	counters [len(counters)]uint64
}

func (t *totals) add(s stats) {
	for outcome, n := range s.Reads() {
		t.reads[outcome] += n
	}
	for i, c := range counters {
		t.counters[i] += c.value(s)
	}
}

// byMeter lets separate calls of Instrument share one callback. OpenTelemetry leaves it undefined what happens
// when two callbacks observe one series, as they would for two Loaders with one name.
var byMeter sync.Map // metric.Meter to func() *metrics

func metricsOf(meter metric.Meter) *metrics {
	get := sync.OnceValue(func() *metrics {
		m, err := newMetrics(meter)
		if err != nil {
			otel.Handle(fmt.Errorf("otelcache: creating the metrics: %w", err))
			m, _ = newMetrics(noop.Meter{}) // which can't fail
		}
		return m
	})
	if reflect.ValueOf(meter).Comparable() {
		first, _ := byMeter.LoadOrStore(meter, get)
		get = first.(func() *metrics)
	}
	return get()
}

func newMetrics(meter metric.Meter) (*metrics, error) {
	m := &metrics{byName: map[string]*namesakes{}}
	var failed, err error
	var observables []metric.Observable
	m.fetchTime, failed = meter.Float64Histogram("readthrough.fetch.duration", metric.WithUnit("s"),
		metric.WithDescription("Time in the fetch or the batch fetch."), metric.WithExplicitBucketBoundaries(fetchBuckets...))
	m.reads, err = meter.Int64ObservableCounter("readthrough.reads", metric.WithUnit("{read}"),
		metric.WithDescription("Keys read by Get and GetMany, by outcome."))
	observables, failed = append(observables, m.reads), errors.Join(failed, err)
	for i, c := range counters {
		m.counters[i], err = meter.Int64ObservableCounter(c.name, metric.WithUnit(c.unit), metric.WithDescription(c.help))
		observables, failed = append(observables, m.counters[i]), errors.Join(failed, err)
	}
	for i, g := range gauges {
		m.gauges[i], err = meter.Float64ObservableGauge(g.name, metric.WithUnit(g.unit), metric.WithDescription(g.help))
		observables, failed = append(observables, m.gauges[i]), errors.Join(failed, err)
	}
	if failed != nil {
		return nil, failed
	}
	_, err = meter.RegisterCallback(m.collect, observables...)
	return m, err
}

// attach reports a Loader. After detach its counts remain, and nothing refers to it.
func (m *metrics) attach(name string, current func() stats) (detach func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	n := m.byName[name]
	if n == nil {
		n = new(namesakes)
		m.byName[name] = n
	}
	n.open = append(n.open, &current)
	return func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		n.closed.add(current())
		n.open = slices.DeleteFunc(n.open, func(f *func() stats) bool { return f == &current })
	}
}

func (m *metrics) collect(_ context.Context, o metric.Observer) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	for name, n := range m.byName {
		loader := loaderKey.String(name)
		attrs, all, state := metric.WithAttributes(loader), n.closed, map[int]float64{}
		for _, current := range n.open {
			s := (*current)()
			all.add(s)
			for i, g := range gauges {
				if g.guarded && s.Guard == readthrough.GuardOff {
					continue
				} else if other, ok := state[i]; ok {
					state[i] = g.merge(other, g.value(s))
				} else {
					state[i] = g.value(s)
				}
			}
		}
		for outcome, count := range all.reads {
			o.ObserveInt64(m.reads, int64(count),
				metric.WithAttributes(loader, outcomeKey.String(readthrough.Outcome(outcome).String())))
		}
		for i, count := range all.counters {
			o.ObserveInt64(m.counters[i], int64(count), attrs)
		}
		for i, value := range state {
			o.ObserveFloat64(m.gauges[i], value, attrs)
		}
	}
	return nil
}
