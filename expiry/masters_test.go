package expiry_test

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/readthrough/readthrough/expiry"
	"github.com/readthrough/readthrough/internal/redistest"
)

func TestHearsEveryClusterMasterIncludingALaterOne(t *testing.T) {
	t.Parallel()
	c := redistest.StartCluster(t, 3, 1)
	rdb := c.Client(t)
	r := record(t, rdb, "k", strconv.Atoi, expiry.WithConfigure(), expiry.WithHeartbeat(time.Second))
	awaitGaps := func(servers ...string) {
		t.Helper()
		find(t, r.gaps, func(gap expiry.Gap) bool {
			servers = slices.DeleteFunc(servers, func(s string) bool { return s == gap.Server })
			return len(servers) == 0
		})
	}
	wantEachKeyOnce := func() {
		t.Helper()
		got, want := map[int]int{}, map[int]int{}
		for i := range 20 { // enough to fall on all three masters
			expire(t, rdb, fmt.Sprint("k", i))
			got[next(t, r.keys)]++
			want[i] = 1
		}
		if !maps.Equal(got, want) {
			t.Fatalf("events per key: %v; want one each", got)
		}
	}

	awaitGaps(c.Addrs()[:3]...)
	wantEachKeyOnce()

	old, heir := c.Servers[0], c.Servers[3]
	must(t, heir.Client(t).ClusterFailover(t.Context()).Err())
	awaitGaps(old.Addr, heir.Addr)
	wantEachKeyOnce()
}

func TestFollowsASentinelFailover(t *testing.T) {
	t.Parallel()
	s := redistest.StartSentinel(t)
	r := listen(t, s.Client(t), expiry.WithConfigure())
	s.Master.Kill()
	next(t, r.gaps)
	expire(t, s.Replica.Client(t), "k")
	r.wantKey(t, "k")
}
