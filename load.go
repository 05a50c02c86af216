package readthrough

import (
	"context"
	"slices"
	"time"

	"github.com/readthrough/readthrough/internal/entry"
	"github.com/readthrough/readthrough/internal/store"
)

// maxRounds is how many leases a read waits for in vain before it fetches without one, so that constant writes
// can't starve it.
const maxRounds = 4

// load settles the reads that lookUp left. fetch must be able to take them all at once.
func (l *Loader[T]) load(ctx context.Context, reads []read[T], fetch fetcher[T]) {
	caller := l.enclosingFetch(ctx)
	for i := range reads {
		if r := &reads[i]; caller.fetching(r.key) {
			r.fail(Failed, errOwnKey)
		} else {
			r.missed = true
		}
	}
	if bypassed(ctx) {
		l.fetchDirectly(ctx, reads, fetch)
		return
	}
	defer caller.lendSlot()(ctx)

	for round := 0; slices.ContainsFunc(reads, func(r read[T]) bool { return !r.done() }); round++ {
		l.claim(ctx, reads)
		l.join(ctx, reads, fetch, round >= maxRounds)
		l.wait(ctx, reads)
	}
}

// claim asks for the leases that are to be had, under the current stamps of their tags.
func (l *Loader[T]) claim(ctx context.Context, reads []read[T]) {
	if l.tagged {
		l.stamp(ctx, reads)
	}
	var claims []store.Claim
	for r := range at(claim, reads) {
		claims = append(claims, store.Claim{
			Key: l.store.EntryKey(r.key), ID: entry.NewID(), Seen: r.seen.Head(), Stamps: r.stamps,
			Carry: l.usable(r.stamps, &r.seen, l.staleOnError) && (r.early || l.staleOnError > 0),
		})
	}
	replies := l.store.Claim(ctx, claims)
	for r := range at(claim, reads) {
		id, reply := claims[0].ID, replies[0]
		claims, replies = claims[1:], replies[1:]
		if reply.Err != nil {
			l.withoutRedis(ctx, r)
		} else if lease := entry.Parse(reply.Content, l.shape); lease.LeasedTo(id) {
			r.seen, r.step = lease, fetchLease
		} else if l.interpret(ctx, r, reply.Content); r.step == claim && r.seen.Kind == entry.Hold {
			r.step = fetchNext
		}
	}
	if l.sourceLag > 0 {
		l.yieldToPause(ctx, reads)
	}
}

// stamp makes sure that the tags of the reads that are about to claim have stamps.
func (l *Loader[T]) stamp(ctx context.Context, reads []read[T]) {
	var tags []string
	for r := range at(claim, reads) {
		tags = append(tags, r.tags...)
	}
	replies := l.store.Stamp(tags, true, l.loadTimeout+time.Minute)
	for r := range at(claim, reads) {
		if stamps, err := replies.NextStamps(ctx, len(r.tags)); err != nil || stamps == entry.NoStamps {
			l.withoutRedis(ctx, r) // or a tag is held, which comes to the same
		} else if stamps != r.stamps {
			r.stamps = stamps
			l.interpret(ctx, r, r.seen.Raw)
		}
	}
}

// yieldToPause gives new leases back while the source may lag behind an invalidation of a prefix.
// It looks after the leases exist: a pause that starts later is followed by a scan, which removes them.
func (l *Loader[T]) yieldToPause(ctx context.Context, reads []read[T]) {
	var leases []store.Swap
	for r := range at(fetchLease, reads) {
		leases = append(leases, store.Swap{Key: l.store.EntryKey(r.key), Token: r.seen.Token()})
	}
	if len(leases) == 0 || !l.store.Paused(ctx) {
		return
	}
	l.store.Swap(leases)
	for r := range at(fetchLease, reads) {
		l.withoutRedis(ctx, r)
	}
}

// join puts each read on a flight, and starts the work that new flights need.
func (l *Loader[T]) join(ctx context.Context, reads []read[T], fetch fetcher[T], starving bool) {
	var loads []load[T]
	var watched []watch[T]
	for i := range reads {
		r := &reads[i]
		if starving && (r.step == claim || r.step == watchLease) {
			r.step = fetchNext
		}
		if r.early && r.step != fetchLease {
			r.step = done
		}
		first := true
		switch r.step {
		case fetchLease:
			r.flight = l.flights.own(r.key, r.seen.Token())
			loads = append(loads, load[T]{r.flight, r.tags, r.seen, r.indexed})
		case watchLease:
			if r.flight, first = l.flights.join(r.key, r.seen.Token()); first {
				watched = append(watched, watch[T]{r.flight, r.seen.Head(), time.Now()})
			}
			first = false
		case fetchNext:
			if r.flight, first = l.flights.join(r.key, nextFetch); first {
				loads = append(loads, load[T]{flight: r.flight})
			}
		case fetchAlone:
			r.flight, _ = l.flights.join(r.key, entry.NewID())
			loads = append(loads, load[T]{flight: r.flight})
		default:
		}
		if !first {
			l.meter.sharedLoads.Add(1)
		}
	}
	if len(loads) > 0 {
		l.group.Go(func() { l.run(ctx, loads, fetch) })
	}
	if len(watched) > 0 {
		l.group.Go(func() { l.watch(watched) })
	}
}

// wait moves each read on by the result of its flight.
func (l *Loader[T]) wait(ctx context.Context, reads []read[T]) {
	for i := range reads {
		r := &reads[i]
		if r.flight == nil {
			continue
		}
		f := r.flight
		r.flight = nil
		select {
		case <-f.done:
			l.take(ctx, r, &f.result)
		case <-ctx.Done():
			l.flights.leave(f)
			r.fail(Failed, ctx.Err())
		}
	}
}

// take gives a read its own copy of a flight's result.
func (l *Loader[T]) take(ctx context.Context, r *read[T], res *result[T]) {
	switch res.kind {
	case failed:
		r.fail(Failed, res.err)
	case failedWithStale:
		if l.accept(r, &res.entry, false) {
			r.outcome = Stale
		} else {
			r.fail(Failed, res.err)
		}
	case answered:
		if res.entry.Kind != entry.None && l.accept(r, &res.entry, res.stored) {
			break
		}
		// The codec can't copy this value, so only one caller can have it.
		if r.step = fetchAlone; !res.original.taken.Swap(true) {
			r.succeed(Loaded, res.original.value)
		}
	case leaseEnded:
		l.interpret(ctx, r, res.entry.Raw)
	case leaseDead:
		r.seen, r.step = res.entry, claim
	case unanswered:
		r.step = fetchNext
	case dropped:
		if r.step == watchLease {
			r.step = claim
		}
	}
}
