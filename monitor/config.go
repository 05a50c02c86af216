package monitor

import (
	"cmp"
	"fmt"
	"log/slog"
	"math"
	"time"
)

// Config configures a Monitor. A field that is left zero has its default.
type Config struct {
	// OnAlarm is called once for each incident, one call at a time, on a goroutine that does nothing else.
	// It may use the Loaders. A panic is logged, and while it is slow up to 64 alarms wait for it.
	OnAlarm func(Alarm)

	// Window is how much recent traffic is compared with the usual. It sets every other period: a Loader is
	// sampled five times in a window and raises no alarm in its first three, an incident ends after three calm
	// ones, and the chart shows 60. The default is 10 seconds, and the least is 10 milliseconds.
	Window time.Duration

	// MinReads is the fewest reads in a window that can raise an alarm: of absent keys for [AbsentSurge], and of
	// the others for [HitRateFall]. The default is 100.
	MinReads int

	// HitRateFall is how far the hit rate must fall, between 0 and 1. The default is 0.25, as from 95% to 70%.
	HitRateFall float64

	// AbsentSurge is the factor, above 1, by which reads of absent keys must exceed the usual. The default is 5.
	AbsentSurge float64

	// Logger gets each alarm, without its keys, and the faults of OnAlarm. The default is [slog.Default].
	Logger *slog.Logger
}

// The periods, in samples.
const (
	perWindow = 5
	warmUp    = 3 * perWindow  // before a Loader's first alarm
	calmDown  = 3 * perWindow  // without the symptom, to end an incident
	memory    = 30 * perWindow // the mean age of what counts as usual
	history   = 60 * perWindow // on the chart; an incident that lasts so long is the new usual
)

func (c Config) complete() (Config, error) {
	c.Window = cmp.Or(c.Window, 10*time.Second)
	c.MinReads = cmp.Or(c.MinReads, 100)
	c.HitRateFall = cmp.Or(c.HitRateFall, 0.25)
	c.AbsentSurge = cmp.Or(c.AbsentSurge, 5)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	switch {
	case c.Window < 10*time.Millisecond:
		return c, fmt.Errorf("monitor: Window is %v, and must be at least 10ms", c.Window)
	case c.MinReads < 0:
		return c, fmt.Errorf("monitor: MinReads is %d, and must be positive", c.MinReads)
	case math.IsNaN(c.HitRateFall) || c.HitRateFall < 0 || c.HitRateFall >= 1:
		return c, fmt.Errorf("monitor: HitRateFall is %v, and must be between 0 and 1", c.HitRateFall)
	case math.IsNaN(c.AbsentSurge) || c.AbsentSurge <= 1:
		return c, fmt.Errorf("monitor: AbsentSurge is %v, and must be above 1", c.AbsentSurge)
	}
	return c, nil
}
