package otelcache

import "github.com/readthrough/readthrough"

type stats = readthrough.Stats

// A counter is a metric that only grows. The reads, which are split by outcome, are apart from these.
type counter struct {
	name, unit, help string
	value            func(stats) uint64
}

var counters = [...]counter{
	{"readthrough.shared_loads", "{load}", "Waits for a load that another caller had started.",
		func(s stats) uint64 { return s.SharedLoads }},
	{"readthrough.overloads", "{load}", "Loads that ended in ErrOverloaded.",
		func(s stats) uint64 { return s.Overloads }},
	{"readthrough.fetches", "{fetch}", "Calls of the fetch or the batch fetch that have returned.",
		func(s stats) uint64 { return s.Fetches }},
	{"readthrough.fetch.errors", "{fetch}", "Fetches that failed. A not-found is no failure.",
		func(s stats) uint64 { return s.FetchErrors }},
	{"readthrough.redis.faults", "{fault}", "Round trips to Redis that failed or timed out.",
		func(s stats) uint64 { return s.RedisFaults }},
}

// A gauge is a metric of the open Loaders' state.
type gauge struct {
	name, unit, help string
	merge            func(a, b float64) float64 // for Loaders with one name
	value            func(stats) float64
	guarded          bool // only Loaders with a guard have it
}

var gauges = [...]gauge{
	{"readthrough.redis.down", "", "1 while some master's breaker is open.",
		highest, func(s stats) float64 { return bit(s.RedisDown) }, false},
	{"readthrough.invalidations.pending", "{invalidation}", "Keys, tags and prefixes whose invalidation is being retried.",
		sum, func(s stats) float64 { return float64(s.PendingInvalidations) }, false},
	{"readthrough.ready", "", "1 while the guard and the local tier are in use, or there is neither.",
		lowest, func(s stats) float64 { return bit(s.Ready) }, false},
	{"readthrough.local.entries", "{entry}", "Entries in the local tier.",
		sum, func(s stats) float64 { return float64(s.LocalEntries) }, false},
	{"readthrough.guard.ready", "", "1 while the guard is rejecting keys.",
		lowest, func(s stats) float64 { return bit(s.Guard == readthrough.GuardReady) }, true},
	{"readthrough.guard.keys", "{key}", "About how many keys a Bloom filter or a bitmap holds.",
		highest, func(s stats) float64 { return float64(s.GuardKeys) }, true},
	{"readthrough.guard.fill", "1", "Keys as a share of a Bloom filter's capacity.",
		highest, func(s stats) float64 { return s.GuardFill }, true},
	{"readthrough.guard.memory", "By", "Memory of the guard's mirror.",
		sum, func(s stats) float64 { return float64(s.GuardBytes) }, true},
}

// fetchBuckets are in seconds, and end at the default load timeout.
var fetchBuckets = []float64{.0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30}

func sum(a, b float64) float64     { return a + b }
func highest(a, b float64) float64 { return max(a, b) }
func lowest(a, b float64) float64  { return min(a, b) }

func bit(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
