package readthrough

import (
	"context"
	"time"

	"github.com/readthrough/readthrough/internal/entry"
	"github.com/readthrough/readthrough/internal/store"
)

// leases returns a release for each of the loads' leases.
func (l *Loader[T]) leases(loads []load[T]) (leases []store.Swap) {
	for _, ld := range loads {
		if ld.lease.Kind == entry.Lease {
			leases = append(leases, store.Swap{Key: l.store.EntryKey(ld.key), Token: ld.token})
		}
	}
	return leases
}

// writeBack ends each lease: with the fetched entry, with the previous value if the fetch failed, or with nothing.
// An invalidation removes the lease, so a load that it overtook stores nothing and serves nothing stale.
func (l *Loader[T]) writeBack(loads []load[T], results []result[T]) {
	ctx := context.Background() // the store bounds each round trip
	swaps := l.leases(loads)
	var leased []int
	var tags []string
	var longest time.Duration
	for i := range loads {
		if ld := &loads[i]; ld.lease.Kind == entry.Lease {
			swap := &swaps[len(leased)]
			swap.Content, swap.TTL = l.successor(ld, &results[i])
			leased, tags, longest = append(leased, i), append(tags, ld.tags...), max(longest, swap.TTL)
		}
	}
	stamped, swapped := l.store.Stamp(tags, false, longest), l.store.Swap(swaps)

	var gone []store.IndexQuery
	for n, i := range leased {
		ld, res := &loads[i], &results[i]
		stamps, err := stamped.NextStamps(ctx, len(ld.tags))
		if !swapped.Next(ctx).OK || err != nil || stamps != ld.lease.Stamps {
			continue
		}
		res.stored = swaps[n].Content != nil
		if res.kind == failed && res.stored && l.staleOnError > 0 && !l.closed.Load() {
			res.kind, res.entry = failedWithStale, ld.lease.Previous(l.shape)
		}
		if res.entry.Kind == entry.NotFound && ld.indexed.Header != "" {
			gone = append(gone, ld.indexed)
		}
	}
	_ = l.store.Index(gone).Wait(ctx) // a key that stays in the index costs one fetch per null TTL
}

// successor returns what is to replace a load's lease, or nil.
func (l *Loader[T]) successor(ld *load[T], res *result[T]) (content []byte, ttl time.Duration) {
	if res.kind != answered {
		previous := ld.lease.Previous(l.shape)
		if !l.usable(ld.lease.Stamps, &previous, l.staleOnError) {
			return nil, 0
		}
		if ttl = previous.Left(l.now(), 1); previous.Lingers {
			ttl += l.staleOnError
		}
		return []byte(previous.Raw), ttl
	}
	e := &res.entry
	if e.Life == 0 {
		return nil, 0
	}
	if ttl = time.Duration(e.Life) * time.Millisecond; e.Lingers {
		ttl += l.staleOnError
	}
	e.Stamps = ld.lease.Stamps
	return e.Encode(ld.token, l.shape), ttl
}
