package readthrough

import (
	"context"
	"sync"
	"time"

	"github.com/readthrough/readthrough/internal/entry"
	"github.com/readthrough/readthrough/internal/life"
)

// refreshIfDue starts a load in the background for a hit that is late in its life. The lease carries the value,
// so readers go on hitting meanwhile.
func (l *Loader[T]) refreshIfDue(ctx context.Context, hit *read[T]) {
	due := hit.seen.Kind == entry.Value && !hit.missed && hit.seen.Left(l.now(), l.refreshAhead) <= 0
	if !due || !l.refreshing.add(hit.key) {
		return
	}
	reads := []read[T]{{key: hit.key, step: claim, early: true, mark: hit.mark, tags: hit.tags, stamps: hit.stamps, seen: hit.seen}}
	// If the hit was read by a fetch, that fetch doesn't wait for this load.
	background := context.WithValue(detached{l.group.Context(), ctx}, frameKey{l.slots}, (*frame)(nil))
	pause := min(time.Duration(hit.seen.Life)*time.Millisecond/20, time.Second)
	l.group.Go(func() {
		defer l.refreshing.remove(reads[0].key)
		if l.load(background, reads, l.fetchOne); reads[0].outcome == Failed || reads[0].outcome == Stale {
			l.log.Warn("a refresh ahead of expiry failed", "error", reads[0].err)
			_ = life.Sleep(background, pause) // or each hit would try again
		}
	})
}

// maxRefreshing bounds the refreshes under way. A hit that finds no room leaves its refresh to a later one.
const maxRefreshing = 1024

type refreshSet struct {
	mu   sync.Mutex
	keys map[string]bool
}

func (s *refreshSet) add(key string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.keys[key] || len(s.keys) >= maxRefreshing {
		return false
	}
	if s.keys == nil {
		s.keys = map[string]bool{}
	}
	s.keys[key] = true
	return true
}

func (s *refreshSet) remove(key string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.keys, key)
}
