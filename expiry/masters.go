package expiry

import (
	"context"
	"fmt"
	"sync"

	"github.com/redis/go-redis/v9"
)

// followMasters keeps one link to each master until ctx ends. A key expires on
// its master, and a Cluster doesn't pass the event on to other nodes.
func (l *listener) followMasters(ctx context.Context) {
	links := map[*redis.Client]context.CancelFunc{}
	starting := true
	for ok := true; ok; ok = sleep(ctx, l.heartbeat) {
		masters, err := l.masters(ctx)
		if err != nil {
			l.fault(ctx, fmt.Errorf("expiry: listing the Cluster's masters: %w", err), starting)
			continue
		}
		for server, retire := range links {
			if !masters[server] {
				retire()
				delete(links, server)
			}
		}
		for server := range masters {
			if links[server] == nil {
				links[server] = l.startLink(ctx, server, starting)
			}
		}
		starting = false
	}
}

func (l *listener) masters(ctx context.Context) (map[*redis.Client]bool, error) {
	cluster, ok := l.rdb.(*redis.ClusterClient)
	if !ok {
		return map[*redis.Client]bool{l.rdb.(*redis.Client): true}, nil
	}
	var mu sync.Mutex
	masters := map[*redis.Client]bool{}
	// ForEachMaster asks the Cluster for its present layout first.
	err := cluster.ForEachMaster(ctx, func(_ context.Context, server *redis.Client) error {
		mu.Lock()
		defer mu.Unlock()
		masters[server] = true
		return nil
	})
	return masters, err
}
