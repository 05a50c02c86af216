package store

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/readthrough/readthrough/internal/batch"
	"github.com/readthrough/readthrough/internal/life"
)

// A master has its own queues and breakers, so that one bad shard leaves the others fast.
// Large values travel apart from small ones.
type master struct {
	store *Store

	reads, largeReads *batch.Queue[string]
	loads, largeLoads *batch.Queue[call] // leases and write-backs
	changes           *batch.Queue[call] // invalidations and the feed, which no breaker stops

	// A full Redis still serves hits, so reading and loading fail separately.
	reading, loading breaker
	maybeReplica     atomic.Bool
}

func (s *Store) newMaster() *master {
	m := &master{store: s}
	reads := batch.Config[string]{Group: s.group, Timeout: s.timeout, Send: m.sendReads,
		Report: func(key string, err error) { m.report(&m.reading, key, err) }}
	loads := batch.Config[call]{Group: s.group, Timeout: s.timeout, Send: s.sendCalls,
		Report: func(c call, err error) { m.report(&m.loading, c.key, err) }}
	changes := loads
	changes.Report = func(c call, err error) { m.report(nil, c.key, err) }

	m.reads, m.largeReads = batch.NewQueue(reads), batch.NewQueue(reads)
	m.loads, m.largeLoads = batch.NewQueue(loads), batch.NewQueue(loads)
	m.changes = batch.NewQueue(changes)
	m.reading.probe = func(key string) batch.Ticket { return m.reads.Add(key, 0) }
	m.loading.probe = func(key string) batch.Ticket { return m.loads.Add(call{script: probeScript, key: key}, 0) }
	return m
}

func (m *master) down() bool { return m.reading.open.Load() || m.loading.open.Load() }

var refused = batch.Failed(errors.New("not sent: Redis is failing"))

func (m *master) read(key string) batch.Ticket {
	if m.reading.open.Load() {
		return refused
	}
	bytes, large := m.store.sizes.expect(key)
	if large {
		return m.largeReads.Add(key, bytes)
	}
	return m.reads.Add(key, bytes)
}

func (m *master) load(c call) batch.Ticket {
	switch {
	case m.down():
		return refused
	case c.bytes >= largeSize:
		return m.largeLoads.Add(c, c.bytes)
	}
	return m.loads.Add(c, len(c.key)+c.bytes)
}

func (m *master) change(c call) batch.Ticket { return m.changes.Add(c, len(c.key)+c.bytes) }

// sendReads returns each key's content, or nil if it is absent or not a string.
func (m *master) sendReads(ctx context.Context, keys []string) ([]any, error) {
	s := m.store
	if m.maybeReplica.Load() { // a replica may not have heard of an invalidation yet
		_, err := s.sendCalls(ctx, []call{{script: probeScript, key: keys[0]}})
		if err != nil && !redis.IsOOMError(err) {
			return nil, err
		}
		m.maybeReplica.Store(false)
	}
	get := s.getTogether
	if s.cluster != nil {
		get = s.getEach
	}
	replies, err := get(ctx, keys)
	s.sizes.learn(keys, replies)
	return replies, err
}

func (s *Store) getTogether(ctx context.Context, keys []string) ([]any, error) {
	args := make([]any, 1+len(keys))
	args[0] = "mget"
	for i := range keys {
		args[1+i] = keys[i]
	}
	cmd := redis.NewSliceCmd(ctx, args...)
	s.process(ctx, cmd)
	if cmd.Err() != nil {
		return nil, cmd.Err()
	} else if len(cmd.Val()) != len(keys) {
		return nil, errReply
	}
	return cmd.Val(), nil
}

func (s *Store) getEach(ctx context.Context, keys []string) (replies []any, fault error) {
	cmds := make([]redis.Cmder, len(keys))
	for i, key := range keys {
		cmds[i] = redis.NewStringCmd(ctx, "get", key)
	}
	s.process(ctx, cmds...)
	replies = make([]any, len(keys))
	for i, cmd := range cmds {
		switch content, err := cmd.(*redis.StringCmd).Result(); {
		case err == nil:
			replies[i] = content
		case !errors.Is(err, redis.Nil) && !redis.HasErrorPrefix(err, "WRONGTYPE"):
			replies[i], fault = err, err
		}
	}
	return replies, fault
}

// A breaker opens after a few failures in a row. While it is open only a probe in the background is sent,
// so that no caller pays for finding out whether the fault has ended.
type breaker struct {
	failures atomic.Int32
	open     atomic.Bool
	probe    func(key string) batch.Ticket
}

const (
	failuresToOpen = 3
	longestProbe   = 500 * time.Millisecond
)

func (m *master) report(b *breaker, key string, err error) {
	s := m.store
	if err == nil || s.group.Context().Err() != nil {
		if b != nil {
			b.failures.Store(0)
		}
		return
	}
	s.faults.Add(1)
	s.log.Warn("a round trip to Redis failed", "error", err)
	if redis.IsReadOnlyError(err) {
		m.maybeReplica.Store(true)
	}
	if b != nil && b.failures.Add(1) >= failuresToOpen && !b.open.Swap(true) {
		s.log.Warn("Redis is failing: reads that need it go to the database", "error", err)
		s.group.Go(func() { m.heal(b, key) })
	}
}

func (m *master) heal(b *breaker, key string) {
	s := m.store
	ctx := s.group.Context()
	for failures := 0; life.Sleep(ctx, life.Backoff(failures, longestProbe)) == nil; failures++ {
		if s.cluster != nil {
			s.cluster.ReloadState(ctx) // the key may have a new master
		}
		probe := b.probe(key)
		probe.Flush()
		if _, err := probe.Wait(ctx); err == nil {
			b.open.Store(false)
			s.log.Info("Redis works again")
			return
		}
	}
}
