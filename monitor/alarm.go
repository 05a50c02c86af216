package monitor

import (
	"context"
	"fmt"
	"runtime/debug"
	"sync"
	"time"
)

// A Kind is what an alarm is about.
type Kind string

const (
	// AbsentSurge means that reads of keys with no row have grown far more than the other reads have.
	AbsentSurge Kind = "absent_surge"

	// HitRateFall means that the hit rate is well below the usual. Reads of absent keys are left out of it,
	// so that a flood of them raises one alarm and not two.
	HitRateFall Kind = "hit_rate_fall"
)

// An Alarm is the start of an incident.
type Alarm struct {
	Kind   Kind
	Loader string // its name
	Time   time.Time

	// Rate is the share of reads that were of absent keys, or the hit rate, over the last window.
	// Usual is what it was before.
	Rate, Usual float64

	// Keys are up to ten keys that stand out, worst first, byte for byte as [readthrough.Loader.Block] takes them.
	// For AbsentSurge they had no row. For HitRateFall they missed, and blocking them would hide rows that exist.
	// A flood that never repeats a key has none.
	Keys []string
}

// String describes the alarm, without its keys.
func (a Alarm) String() string { return a.Loader + ": " + a.symptom() }

func (a Alarm) symptom() string {
	what := "the hit rate fell"
	if a.Kind == AbsentSurge {
		what = "reads of absent keys rose"
	}
	return fmt.Sprintf("%s from %.0f%% to %.0f%%", what, 100*a.Usual, 100*a.Rate)
}

const maxQueuedAlarms = 64

// raise never waits for OnAlarm.
func (m *Monitor) raise(a Alarm) {
	m.config.Logger.Warn("cache alarm", "loader", a.Loader, "kind", a.Kind, "rate", a.Rate, "usual", a.Usual)
	if m.config.OnAlarm == nil {
		return
	}
	select {
	case m.queue <- a:
	default:
		m.config.Logger.Error("OnAlarm is too slow, and misses an alarm", "loader", a.Loader, "kind", a.Kind)
	}
}

func (m *Monitor) deliver(ctx context.Context) {
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case a := <-m.queue:
			var call sync.WaitGroup // a goroutine for each, since OnAlarm may end its own
			call.Go(func() {
				defer func() {
					if p := recover(); p != nil {
						m.config.Logger.Error("OnAlarm panicked", "panic", p, "stack", string(debug.Stack()))
					}
				}()
				m.config.OnAlarm(a)
			})
			call.Wait()
		}
	}
}
