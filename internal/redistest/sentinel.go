package redistest

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/redis/go-redis/v9"
)

// MasterName is the name under which a [Sentinel] monitors its master.
const MasterName = "primary"

// A Sentinel is a master, its replica, and one sentinel that promotes the
// replica after 1 s of silence from the master.
type Sentinel struct {
	// Addr is the sentinel's own host:port.
	Addr string
	// Master and Replica are named for the roles that they start in.
	Master, Replica *Server
}

// StartSentinel returns once the sentinel is able to fail over.
func StartSentinel(t testing.TB) *Sentinel {
	t.Helper()
	master := Start(t)
	replica := Start(t, "--replicaof", host, master.port)
	rdb := replica.Client(t)
	defer rdb.Close()
	// A sentinel looks for replicas when it starts, and then only every 10 s.
	awaitSync(t, rdb)

	dir := t.TempDir()
	conf := filepath.Join(dir, "sentinel.conf")
	must(t, os.WriteFile(conf, fmt.Appendf(nil, `sentinel monitor %[1]s %[2]s %[3]s 1
sentinel down-after-milliseconds %[1]s 1000
sentinel failover-timeout %[1]s 5000
`, MasterName, host, master.port), 0o600))
	s := &Sentinel{Addr: start(t, dir, []string{conf, "--sentinel"}, nil).Addr, Master: master, Replica: replica}

	sentinel := redis.NewSentinelClient(&redis.Options{Addr: s.Addr})
	defer sentinel.Close()
	await(t, "the sentinel to find the replica", func() bool {
		found := sentinel.Replicas(t.Context(), MasterName).Val()
		return len(found) == 1 && found[0]["flags"] == "slave" && found[0]["master-link-status"] == "ok"
	})
	return s
}

// Client returns a new client that follows the master through failovers,
// closed when the test ends.
func (s *Sentinel) Client(t testing.TB) *redis.Client {
	return closeLater(t, redis.NewFailoverClient(&redis.FailoverOptions{
		MasterName:    MasterName,
		SentinelAddrs: []string{s.Addr},
	}))
}
