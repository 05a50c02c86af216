package redistest

import (
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
)

const slots = 16384

// A Cluster is a Redis Cluster. A node counts as failed after 2 s of silence,
// and the other shards keep serving while one is down.
type Cluster struct {
	// Servers lists the masters in slot order, then the replicas: Servers[i]
	// starts as a replica of Servers[i%masters].
	Servers []*Server
}

// StartCluster starts a Cluster with its slots split evenly between the
// masters, and returns once every node knows the layout and every replica is in
// sync. Each server gets args. Automatic failover takes at least three masters.
func StartCluster(t testing.TB, masters, replicasPerMaster int, args ...string) *Cluster {
	t.Helper()
	if masters < 1 || replicasPerMaster < 0 {
		t.Fatalf("redistest: a Cluster can't have %d masters with %d replicas each", masters, replicasPerMaster)
	}
	args = slices.Concat([]string{
		"--cluster-enabled", "yes",
		"--cluster-node-timeout", "2000",
		"--cluster-require-full-coverage", "no",
		"--cluster-replica-validity-factor", "0",
	}, args)

	ctx, c := t.Context(), new(Cluster)
	var nodes []*redis.Client
	for i := range masters * (1 + replicasPerMaster) {
		s := Start(t, args...)
		node := s.Client(t)
		defer node.Close()
		// Distinct epochs, and meeting every node directly, save rounds of gossip.
		must(t, node.Do(ctx, "cluster", "set-config-epoch", i+1).Err())
		if i < masters {
			must(t, node.ClusterAddSlotsRange(ctx, i*slots/masters, (i+1)*slots/masters-1).Err())
		}
		for _, peer := range c.Servers {
			must(t, node.ClusterMeet(ctx, host, peer.port).Err())
		}
		c.Servers, nodes = append(c.Servers, s), append(nodes, node)
	}

	for i, replica := range nodes[masters:] {
		id, err := nodes[i%masters].ClusterMyID(ctx).Result()
		must(t, err)
		await(t, "a replica to meet its master", func() bool { return replica.ClusterReplicate(ctx, id).Err() == nil })
	}
	for _, replica := range nodes[masters:] {
		awaitSync(t, replica)
	}
	for _, node := range nodes {
		await(t, "the Cluster to form", func() bool {
			listed := 0
			for _, shard := range node.ClusterSlots(ctx).Val() { //nolint:staticcheck // Redis 6.2 has no CLUSTER SHARDS
				listed += len(shard.Nodes)
			}
			return listed == len(nodes) && strings.Contains(node.ClusterInfo(ctx).Val(), "cluster_state:ok")
		})
	}
	return c
}

// Addrs returns the addresses of Servers, in the same order.
func (c *Cluster) Addrs() []string {
	addrs := make([]string, len(c.Servers))
	for i, s := range c.Servers {
		addrs[i] = s.Addr
	}
	return addrs
}

// Client returns a new client with default options, closed when the test ends.
func (c *Cluster) Client(t testing.TB) *redis.ClusterClient {
	return closeLater(t, redis.NewClusterClient(&redis.ClusterOptions{Addrs: c.Addrs()}))
}

func awaitSync(t testing.TB, replica *redis.Client) {
	t.Helper()
	await(t, "a replica to sync", func() bool {
		return strings.Contains(replica.Info(t.Context(), "replication").Val(), "master_link_status:up")
	})
}
