package store

import (
	"cmp"
	"context"
	"time"

	"github.com/readthrough/readthrough/internal/batch"
	"github.com/readthrough/readthrough/internal/entry"
)

// LeaseTTL is how long a lease or a writer's hold outlives its last renewal. RenewEvery is the pace of renewals.
const (
	LeaseTTL   = 2 * time.Second
	RenewEvery = LeaseTTL / 4
)

// A Reply is the outcome for one key. Content is empty if the key is absent. OK is a script's yes.
type Reply struct {
	Content string
	OK      bool
	Err     error
}

// A Pending is a set of requests on their way, so that a caller can send several sets in one round trip.
type Pending []batch.Ticket

func (p Pending) flush() Pending {
	for _, t := range p {
		t.Flush()
	}
	return p
}

// Next waits for the first reply, and takes it off p.
func (p *Pending) Next(ctx context.Context) Reply {
	reply, err := (*p)[0].Wait(ctx)
	*p = (*p)[1:]
	content, isText := reply.(string)
	return Reply{Content: content, OK: isText || reply == int64(1), Err: err}
}

// NextStamps takes the replies for n tags off p, and returns their digest.
func (p *Pending) NextStamps(ctx context.Context, n int) (stamps entry.Stamps, err error) {
	for range n {
		reply := p.Next(ctx)
		stamps, err = stamps.With(reply.Content), cmp.Or(err, reply.Err)
	}
	return stamps, err
}

// Wait waits for all replies, and returns the first error.
func (p Pending) Wait(ctx context.Context) (err error) {
	for len(p) > 0 {
		err = cmp.Or(err, p.Next(ctx).Err)
	}
	return err
}

// Read asks for the contents of Redis keys, with no script. It appends to p.
func (s *Store) Read(p Pending, keys ...string) Pending {
	for _, key := range keys {
		p = append(p, s.masterOf(key).read(key))
	}
	return p.flush()
}

// submit queues one call for each item on the given kind of queue.
func submit[I any](s *Store, queue func(*master, call) batch.Ticket, items []I, toCall func(I) call) Pending {
	p := make(Pending, len(items))
	for i, item := range items {
		c := toCall(item)
		p[i] = queue(s.masterOf(c.key), c)
	}
	return p.flush()
}

// A Claim asks for a lease on Key in place of what was Seen there.
type Claim struct {
	Key, ID string
	Seen    string // an entry's head
	Stamps  entry.Stamps
	Carry   bool // keep the seen value inside the lease
}

var leaseMilliseconds any = milliseconds(LeaseTTL)

// Claim tries to take leases, and returns each key's content afterwards.
// A lease whose reply the caller didn't get is released, so that nobody waits for it to expire.
func (s *Store) Claim(ctx context.Context, claims []Claim) []Reply {
	p := submit(s, (*master).load, claims, func(c Claim) call {
		args := []any{c.Seen, c.ID, entry.LeaseBody(c.Stamps), c.Carry, leaseMilliseconds}
		if !c.Carry {
			return call{script: claimScript, key: c.Key, args: args}
		}
		bytes, _ := s.sizes.expect(c.Key) // the reply brings the carried value back
		return call{script: claimScript, key: c.Key, args: args, bytes: bytes}
	})
	replies := make([]Reply, len(claims))
	var unclaimed []Swap
	rest := p
	for i, c := range claims {
		if replies[i] = rest.Next(ctx); replies[i].Err != nil && p[i] != refused {
			unclaimed = append(unclaimed, Swap{Key: c.Key, Token: c.ID})
		}
	}
	if len(unclaimed) > 0 {
		s.group.Go(func() {
			_ = p.Wait(s.group.Context()) // a lease may have been taken whatever the reply
			s.Swap(unclaimed)
		})
	}
	return replies
}

// A Swap replaces the lease Token on Key with Content, or with nothing if that is empty.
type Swap struct {
	Key, Token string
	Content    []byte
	TTL        time.Duration
}

// Swap ends leases. A reply is OK if the lease was still there and the key is now as asked.
func (s *Store) Swap(swaps []Swap) Pending {
	return submit(s, (*master).load, swaps, func(w Swap) call {
		s.sizes.note(w.Key, len(w.Content))
		return call{script: swapScript, key: w.Key, args: []any{w.Token, w.Content, milliseconds(w.TTL)}, bytes: len(w.Content)}
	})
}

// Renew extends those of the leases that are still there.
func (s *Store) Renew(leases []Swap) {
	submit(s, (*master).load, leases, func(w Swap) call {
		return call{script: renewScript, key: w.Key, args: []any{w.Token, leaseMilliseconds}}
	})
}

// Stamp returns the contents of tags' keys, and makes their stamps last for at least ttl.
// With create, it first stamps each tag that has no stamp and isn't held.
func (s *Store) Stamp(tags []string, create bool, ttl time.Duration) Pending {
	return submit(s, (*master).load, tags, func(tag string) call {
		id := ""
		if create {
			id = entry.NewID()
		}
		return call{script: stampScript, key: s.TagKey(tag), args: []any{id, milliseconds(ttl)}}
	})
}

// A HoldEdit removes one holder from a key's hold and adds one for TTL. Either may be empty.
type HoldEdit struct {
	Remove, Add entry.Holder
	TTL         time.Duration
}

// Clear deletes everything but holds from Redis keys, and edits their holds. It is tried whatever the breakers say.
func (s *Store) Clear(keys []string, edit HoldEdit) Pending {
	args := []any{string(edit.Remove), string(edit.Add), milliseconds(edit.TTL)}
	return submit(s, (*master).change, keys, func(key string) call {
		return call{script: clearScript, key: key, args: args}
	})
}
