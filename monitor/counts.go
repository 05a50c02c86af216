package monitor

import "github.com/readthrough/readthrough"

// counts are numbers of reads, by outcome.
type counts [readthrough.Bypassed + 1]uint64

func (c *counts) add(other counts) {
	for outcome, n := range other {
		c[outcome] += n
	}
}

func (c counts) all() (sum uint64) {
	for _, n := range c {
		sum += n
	}
	return sum
}

// A split divides some reads into the part that a rate is about, and the rest.
type split struct{ part, rest float64 }

func (s split) total() float64 { return s.part + s.rest }

func (s split) rate() float64 {
	if s.total() == 0 {
		return 0
	}
	return s.part / s.total()
}

// hits is the split of [readthrough.Stats.Hits] and [readthrough.Stats.Misses].
func (c counts) hits() split {
	s := c.valueHits()
	return split{s.part + float64(c[readthrough.NullHit]), s.rest + float64(c[readthrough.Absent])}
}

// valueHits is hits without the absent keys.
func (c counts) valueHits() split {
	return split{
		float64(c[readthrough.LocalHit] + c[readthrough.RedisHit]),
		float64(c[readthrough.Loaded] + c[readthrough.Stale] + c[readthrough.Failed]),
	}
}

// absent leaves out blocked reads, so that blocking a flood ends its incident.
func (c counts) absent() split {
	return split{float64(c[readthrough.NullHit] + c[readthrough.Rejected] + c[readthrough.Absent]), c.valueHits().total()}
}
