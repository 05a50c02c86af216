// Package store speaks Redis for one Loader: key names, commands and scripts, batched per master.
// Every method returns when its context ends or a round trip times out, whatever the client's settings.
package store

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/readthrough/readthrough/internal/life"
)

// A Store is the part of Redis that belongs to one name.
type Store struct {
	rdb     redis.UniversalClient
	cluster clusterClient // nil unless rdb is one
	timeout time.Duration
	log     *slog.Logger
	group   *life.Group

	entryPrefix, controlPrefix string
	controlKeys                []any                     // KEYS of every control script
	guardHeaders               atomic.Pointer[[2]string] // of the guard and the next one, as last seen

	only    *master     // the only master; on a Cluster, the stand-in until its slots are known
	routed  atomic.Bool // the client knows the Cluster's slots, so asking it for a master doesn't block
	masters sync.Map    // address to *master
	sizes   sizes
	faults  atomic.Uint64
}

type clusterClient interface {
	Options() *redis.ClusterOptions
	MasterForKey(context.Context, string) (*redis.Client, error)
	ForEachMaster(context.Context, func(context.Context, *redis.Client) error) error
	ReloadState(context.Context)
}

// New refuses a client that can bring old entries back. It sends nothing.
func New(rdb redis.UniversalClient, name string, timeout time.Duration, log *slog.Logger) (*Store, error) {
	s := &Store{
		rdb: rdb, timeout: timeout, log: log, group: life.NewGroup(),
		entryPrefix: "rt:" + name + ":", controlPrefix: "rt:{" + name + "}:",
	}
	for _, key := range []string{"feed", "guard", "guard:next", "guard:fresh", "held", "scratch", "scratch2"} {
		s.controlKeys = append(s.controlKeys, s.controlPrefix+key)
	}
	s.guardHeaders.Store(new([2]string))
	s.sizes.init()
	s.only = s.newMaster()

	if rdb == nil || rdb == (*redis.Client)(nil) || rdb == (*redis.ClusterClient)(nil) {
		return nil, errors.New("the Redis client is nil: pass one from redis.NewClient")
	}
	switch c := rdb.(type) {
	case clusterClient:
		if c.Options().ReadOnly {
			return nil, errors.New("the client reads from replicas, which can return invalidated entries: " +
				"use one without ReadOnly, ReplicaOnly, RouteByLatency and RouteRandomly")
		}
		s.cluster = c
	case interface{ Options() *redis.Options }:
		// A Sentinel client doesn't tell whether it was made with ReplicaOnly.
		s.only.maybeReplica.Store(c.Options().Addr == "FailoverClient")
	default:
		return nil, fmt.Errorf("a %T may move keys between servers, which can bring back invalidated entries: "+
			"pass a *redis.Client (standalone or Sentinel) or a *redis.ClusterClient", rdb)
	}
	return s, nil
}

// Close ends the senders. One that is stuck in a read ends with the client's read timeout.
func (s *Store) Close() { s.group.Stop(min(s.timeout, time.Second)) }

// EntryKey returns the Redis key of a key's entry.
func (s *Store) EntryKey(key string) string { return s.entryPrefix + key }

// TagKey returns the Redis key of a tag's stamp.
func (s *Store) TagKey(tag string) string { return s.controlPrefix + "tag:" + tag }

// Faults returns the number of round trips that failed.
func (s *Store) Faults() uint64 { return s.faults.Load() }

// Down reports whether a breaker is open.
func (s *Store) Down() bool {
	down := s.only.down()
	s.masters.Range(func(_, m any) bool {
		down = down || m.(*master).down()
		return !down
	})
	return down
}

func (s *Store) masterOf(key string) *master {
	if !s.routed.Load() {
		return s.only
	}
	node, err := s.cluster.MasterForKey(s.group.Context(), key)
	if err != nil {
		return s.only
	}
	addr := node.Options().Addr
	m, found := s.masters.Load(addr)
	if !found {
		m, _ = s.masters.LoadOrStore(addr, s.newMaster())
	}
	return m.(*master)
}

// process sends the commands in one round trip and leaves each one's error in it.
// They go through the user's client, which follows redirections and runs the user's hooks.
func (s *Store) process(ctx context.Context, cmds ...redis.Cmder) {
	ctx = redis.WithoutCache(ctx)
	var err error
	if len(cmds) == 1 {
		err = s.rdb.Process(ctx, cmds[0])
	} else {
		pipe := s.rdb.Pipeline()
		_ = pipe.BatchProcess(ctx, cmds...) // it only queues
		_, err = pipe.Exec(ctx)
	}
	_, answered := errors.AsType[redis.Error](err)
	if s.cluster != nil && !s.routed.Load() && (err == nil || errors.Is(err, redis.Nil)) {
		s.routed.Store(true)
	}
	if err == nil || answered {
		return
	}
	for _, cmd := range cmds {
		if cmd.Err() != nil {
			return
		}
	}
	for _, cmd := range cmds { // a hook failed the pipeline without saying so in the commands
		cmd.SetErr(err)
	}
}

// slowTimeout is for round trips that no read waits for, and that may move a lot of data.
const slowTimeout = 10 * time.Second

// slowly runs fn outside the batches.
func (s *Store) slowly(ctx context.Context, timeout time.Duration, fn func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return s.group.Try(ctx, func() error { return fn(ctx) })
}

// milliseconds rounds up, so that no TTL becomes zero.
func milliseconds(d time.Duration) int64 { return max(1, (d-1).Milliseconds()+1) }

func texts(reply any) []string {
	items, _ := reply.([]any)
	result := make([]string, len(items))
	for i, item := range items {
		result[i], _ = item.(string)
	}
	return result
}
