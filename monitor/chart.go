package monitor

import (
	"fmt"
	"strings"
	"time"
)

// A chart is a Loader's history as SVG paths, in a box 1000 wide and 100 high.
type chart struct {
	Hit, Absent, Traffic, Incidents string

	Peak  float64 // the reads per second at the top of the box
	Times [5]time.Time
}

func newChart(s status, l loaderStatus) (c chart) {
	// The time axis grows with the history, so that a young Loader's line isn't a speck.
	end, span := s.Time, time.Duration(s.WindowSeconds*float64(time.Second))
	if n := len(l.History); n > 0 {
		end = l.History[n-1].Time
		span = max(span, end.Sub(l.History[0].Time))
	}
	x := func(t time.Time) float64 { return max(0, min(1000, 1000-1000*float64(end.Sub(t))/float64(span))) }
	for i := range c.Times {
		c.Times[i] = end.Add(-span / 4 * time.Duration(4-i))
	}

	// line breaks where there is no value. Each point's own h0 makes a lone one show as a dot.
	line := func(value func(point) *float64) string {
		var path strings.Builder
		pen := 'M'
		for _, p := range l.History {
			if v := value(p); v == nil {
				pen = 'M'
			} else {
				fmt.Fprintf(&path, "%c%.1f %.1fh0", pen, x(p.Time), 100-100**v)
				pen = 'L'
			}
		}
		return path.String()
	}
	c.Hit = line(func(p point) *float64 { return p.HitRate })
	c.Absent = line(func(p point) *float64 { return p.AbsentRate })
	for _, p := range l.History {
		c.Peak = max(c.Peak, p.ReadsPerSecond)
	}
	if c.Peak > 0 {
		c.Traffic = line(func(p point) *float64 { return new(p.ReadsPerSecond / c.Peak) }) +
			fmt.Sprintf("V100H%.1fZ", x(l.History[0].Time))
	}
	for _, in := range l.Incidents {
		until := in.End
		if until.IsZero() {
			until = end
		}
		c.Incidents += fmt.Sprintf("M%.1f 0V100H%.1fV0Z", x(in.Start), x(until))
	}
	return c
}
