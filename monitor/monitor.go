// Package monitor watches the Loaders of one process. It raises an [Alarm] when a hit rate falls sharply or reads of
// absent keys surge, names the keys that miss most, and serves a status page.
//
// Its memory is bounded for each Loader name, and it sends nothing to Redis.
package monitor

import (
	"context"
	"sync"
	"time"

	"github.com/readthrough/readthrough"
)

// A Monitor is a [readthrough.Observer] for any number of Loaders, and the [net/http.Handler] of their status page.
// Loaders with one name are watched as one, until the last is closed.
type Monitor struct {
	config Config
	queue  chan Alarm // on their way to OnAlarm

	stop    context.CancelFunc
	stopped chan struct{}

	mu      sync.Mutex
	watches map[string]*watch
}

// New starts a Monitor. Give it to each Loader with [readthrough.WithObserver], and Close it when you are done.
func New(config Config) (*Monitor, error) {
	config, err := config.complete()
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	m := &Monitor{
		config: config, queue: make(chan Alarm, maxQueuedAlarms),
		stop: stop, stopped: make(chan struct{}), watches: map[string]*watch{},
	}
	go m.run(ctx)
	go m.deliver(ctx)
	return m, nil
}

// Close ends the watch, and drops the alarms that wait for OnAlarm. It doesn't wait for a call of OnAlarm that has
// begun, so OnAlarm may call it. The Loaders carry on. It may be called again.
func (m *Monitor) Close() {
	m.stop()
	<-m.stopped
}

// Attach implements [readthrough.Observer].
func (m *Monitor) Attach(name string, stats func() readthrough.Stats) readthrough.Hooks {
	m.mu.Lock()
	defer m.mu.Unlock()
	w := m.watches[name]
	if w == nil {
		w = newWatch(name, &m.config)
		m.watches[name] = w
	}
	s := &source{stats: stats}
	w.sources[s] = true
	return readthrough.Hooks{Read: w.read, Detach: func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		w.collect(s)
		if delete(w.sources, s); len(w.sources) == 0 {
			delete(m.watches, name)
		}
	}}
}

func (m *Monitor) run(ctx context.Context) {
	defer close(m.stopped)
	for ticks := time.Tick(m.config.Window / perWindow); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
			for _, alarm := range m.sample() {
				m.raise(alarm)
			}
		}
	}
}

func (m *Monitor) sample() (alarms []Alarm) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, w := range m.watches {
		alarms = append(alarms, w.sample(time.Now())...)
	}
	return alarms
}
