package integration

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/readthrough/readthrough"
	"github.com/readthrough/readthrough/internal/redistest"
)

var (
	faultsFor  = flag.Duration("faults.for", 10*time.Second, "how long the fault test injects faults")
	faultsSeed = flag.Uint64("faults.seed", 1, "seeds the fault test's faults and operations, though not their timing")
)

// Four fleets run side by side, each on its own Redis. The one with no guard also inserts by tag and by prefix.
func TestFreshUnderRandomFaults(t *testing.T) {
	t.Parallel()
	for i, name := range []string{"bloom", "bitmap", "index", "unguarded"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newStorm(t, guards[name], rand.New(rand.NewPCG(*faultsSeed, uint64(i))))
			// A stalled machine gets more time to exercise everything.
			for start := time.Now(); !t.Failed(); s.strike() {
				if late := time.Since(start) - *faultsFor; late > patience || (late > 0 && len(s.unexercised()) == 0) {
					break
				}
			}
			if missing := s.unexercised(); len(missing) > 0 {
				t.Errorf("too few %q", missing)
			}
			s.end()
			t.Logf("seed %d: %v", *faultsSeed, s.totals())
		})
	}
}

// A storm is a fleet under traffic, whose links fail and whose instances die.
type storm struct {
	t       *testing.T
	db      *database
	server  *redistest.Server
	random  *rand.Rand
	guarded bool

	members []*member
	faults  []string       // those still to come in this round
	counts  map[string]int // of faults, and of what the dead did
	running sync.WaitGroup
}

type member struct {
	*instance
	link *link
	opts readthrough.Option
	stop context.CancelFunc // ends its traffic
	kill func()
}

func newStorm(t *testing.T, g guard, random *rand.Rand) *storm {
	s := &storm{t: t, db: newDatabase(t), server: redistest.Start(t), random: random, guarded: g != nil, counts: map[string]int{}}
	s.db.setDawdle(func(ctx context.Context) {
		if nap(ctx, 5*time.Millisecond); rand.N(5) == 0 {
			nap(ctx, 100*time.Millisecond)
		}
	})
	var guarded readthrough.Option
	if g != nil {
		guarded = readthrough.WithOptions(g(s.db), readthrough.WithGuardRebuild(300*time.Millisecond))
	}
	t.Cleanup(func() {
		for _, m := range s.members {
			m.kill()
		}
		s.running.Wait()
	})
	expiring := readthrough.WithOptions(readthrough.WithTTL(time.Second), readthrough.WithRefreshAhead(0.2))
	for _, opts := range [][]readthrough.Option{{guarded, local}, {guarded, local}, {guarded}, {}, {expiring}} {
		s.members = append(s.members, s.start(readthrough.WithOptions(opts...)))
	}
	return s
}

func (s *storm) start(opts readthrough.Option) *member {
	s.counts["instances"]++
	m := &member{link: newLink(s.t, s.server.Addr), opts: opts}
	rdb := m.link.client()
	m.instance = s.db.open(s.t, fmt.Sprint("instance ", s.counts["instances"]), rdb, tagged, opts)

	alive, die := context.WithCancel(context.Background())
	busy, stop := context.WithCancel(alive)
	tr := traffic{seed: s.random.Uint64(), guarded: s.guarded}
	s.running.Go(func() { tr.run(busy, alive, m.instance) })
	m.stop, m.kill = stop, sync.OnceFunc(func() {
		m.link.cut() // so that Redis hears nothing of what follows
		die()
		go func() {
			_ = m.Close() // what is pending dies with it
			_ = rdb.Close()
		}()
	})
	return m
}

// faults are what can happen to a link, besides the death of its instance.
var faults = map[string]func(l *link, direction string){
	"cut":     func(l *link, _ string) { l.cut() },
	"delay":   func(l *link, direction string) { l.delay(direction, 1, 60*time.Millisecond) },
	"stall":   func(l *link, direction string) { l.delay(direction, 1, 3*time.Second) },
	"stutter": func(l *link, direction string) { l.delay(direction, 0.4, 3*time.Second) }, // the subscription alone, at times
	"swallow": (*link).swallow,
}

// strike lets one or two members suffer for up to two follower leases, and then all recover for a moment.
// Faults come in shuffled rounds, so that a short run sees each.
func (s *storm) strike() {
	var victims []*member
	for _, i := range s.random.Perm(len(s.members))[:1+s.random.IntN(2)] {
		if len(s.faults) == 0 {
			s.faults = append(slices.Sorted(maps.Keys(faults)), "kill")
			s.random.Shuffle(len(s.faults), func(i, j int) { s.faults[i], s.faults[j] = s.faults[j], s.faults[i] })
		}
		name, m := s.faults[0], s.members[i]
		s.faults = s.faults[1:]
		s.counts["faults"]++
		s.counts["faults:"+name]++
		if name == "kill" {
			m.kill()
			m.addTo(s.counts)
			s.members[i] = s.start(m.opts)
			continue
		}
		faults[name](m.link, []string{"upstream", "downstream", "downstream"}[s.random.IntN(3)])
		victims = append(victims, m)
	}
	time.Sleep(50 * time.Millisecond << s.random.IntN(6))
	for _, m := range victims {
		m.link.mend()
	}
	time.Sleep(100 * time.Millisecond << s.random.IntN(4))
}

func (m *member) addTo(counts map[string]int) {
	stats := m.Stats()
	for name, n := range map[string]uint64{
		"reads": m.reads.Load(), "writes": m.writes.Load(), "writes:pending": m.pending.Load(), "fetches": stats.Fetches,
		"hits:local": stats.LocalHits, "hits:redis": stats.RedisHits, "hits:null": stats.NullHits, "rejections": stats.Rejected,
	} {
		counts[name] += int(n)
	}
}

func (s *storm) totals() map[string]int {
	counts := maps.Clone(s.counts)
	for _, m := range s.members {
		m.addTo(counts)
	}
	return counts
}

func (s *storm) unexercised() (missing []string) {
	least := map[string]int{
		"faults": len(faults) + 1, "writes": 200, "writes:pending": 1, "hits:local": 200, "hits:redis": 500, "hits:null": 50,
	}
	if s.guarded {
		least["rejections"] = 50
	}
	totals := s.totals()
	for name, n := range least {
		if totals[name] < n {
			missing = append(missing, name)
		}
	}
	return missing
}

// end stops the traffic, and checks that the survivors recover.
func (s *storm) end() {
	f := fleet{t: s.t, db: s.db}
	for _, m := range s.members {
		m.stop()
		f.instances = append(f.instances, m.instance)
	}
	s.running.Wait()
	eventually(s.t, "what died unsaid is invalidated", func() bool { return f.instances[0].invalidate(s.t.Context(), update, busyKeys...) == nil })
	f.recovers()
}
