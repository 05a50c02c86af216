package monitor

import "time"

// A detector learns what is usual for one rate, and opens an incident when a window departs from it.
type detector struct {
	kind   Kind
	config *Config

	usual   split   // a sum of the samples outside incidents, in which the older count for less
	samples float64 // their number, counted in the same way

	open      *incident // nil while all is well
	during    split     // the sum of its samples
	age, calm int       // of the open incident, in samples
}

type incident struct {
	Alarm
	ended time.Time
}

func (d *detector) measure(c counts) split {
	if d.kind == AbsentSurge {
		return c.absent()
	}
	return c.valueHits()
}

// learn takes a sample that has left the window.
func (d *detector) learn(c counts) {
	const keep = 1 - 1.0/memory
	if s := d.measure(c); d.open == nil {
		d.usual, d.samples = split{d.usual.part*keep + s.part, d.usual.rest*keep + s.rest}, d.samples*keep+1
	} else {
		d.during = split{d.during.part + s.part, d.during.rest + s.rest}
	}
}

// judge returns the incident that the window opens, if any.
func (d *detector) judge(now time.Time, window counts) *incident {
	recent := d.measure(window)
	severity := d.severity(recent)
	if d.open == nil {
		if severity >= 1 {
			d.open = &incident{Alarm: Alarm{Kind: d.kind, Time: now, Rate: recent.rate(), Usual: d.usual.rate()}}
			d.during, d.age, d.calm = split{}, 0, 0
		}
		return d.open
	}

	d.age, d.calm = d.age+1, d.calm+1
	if severity >= 0.5 { // a rate that hovers at the threshold is one incident
		d.calm = 0
	}
	if d.age == history {
		d.usual, d.samples = d.during, history
	}
	if d.calm == calmDown || d.age == history {
		d.open.ended, d.open = now, nil
	}
	return nil
}

// severity is 0 for a usual window, and 1 at the threshold.
func (d *detector) severity(recent split) float64 {
	minReads := float64(d.config.MinReads)
	if d.kind == HitRateFall {
		if d.usual.total() < minReads {
			return 0
		}
		return min((d.usual.rate()-recent.rate())/d.config.HitRateFall, recent.total()/minReads)
	}
	// Absent keys may grow with the other reads. The ones added here make an idle Loader expect as many of each.
	expected := (d.usual.part + 1) * max(perWindow/d.samples, recent.rest/(d.usual.rest+1))
	expected = max(expected, recent.total()/100) // many times a trace is still a trace
	return min((recent.part/expected-1)/(d.config.AbsentSurge-1), recent.part/minReads)
}
