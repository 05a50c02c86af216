package readthrough_test

import (
	"context"
	"iter"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	rt "github.com/readthrough/readthrough"
)

func wantRefusal(t *testing.T, err error, words ...string) {
	t.Helper()
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			t.Errorf("got the error %v, want one with %q", err, word)
		}
	}
}

func TestNewNamesTheBadOption(t *testing.T) {
	w := miniWorld(t)
	ints := func(context.Context) iter.Seq2[int, error] { return nil }
	for _, c := range []struct {
		opt   rt.Option
		words string
	}{
		{rt.WithTTL(0), "WithTTL: 0s positive"},
		{rt.WithTTL(math.MaxInt64), "WithTTL: years"},
		{rt.WithNullTTL(-1), "WithNullTTL zero"},
		{rt.WithJitter(1), "WithJitter below"},
		{rt.WithJitter(math.NaN()), "WithJitter NaN"},
		{rt.WithRefreshAhead(-0.1), "WithRefreshAhead"},
		{rt.WithStaleOnError(-1), "WithStaleOnError"},
		{rt.WithSourceLag(-1), "WithSourceLag"},
		{rt.WithMaxLoads(0), "WithMaxLoads"},
		{rt.WithLoadTimeout(0), "WithLoadTimeout"},
		{rt.WithRedisTimeout(0), "WithRedisTimeout"},
		{rt.WithGuardRebuild(0), "WithGuardRebuild"},
		{rt.WithLocal(0), "WithLocal:"},
		{rt.WithLocalTTL(0), "WithLocalTTL"},
		{rt.WithLocalMaxBytes(-1), "WithLocalMaxBytes"},
		{rt.WithNotFound(nil), "WithNotFound nil"},
		{rt.WithCodec(nil), "WithCodec nil"},
		{rt.WithLogger(nil), "WithLogger nil"},
		{rt.WithObserver(nil), "WithObserver nil"},
		{rt.WithClock(nil), "WithClock nil"},
		{rt.WithTags[string](nil), "WithTags nil"},
		{rt.WithIndex[string](nil), "WithIndex nil"},
		{rt.WithBloom(w.db.keys, 0, 0.01), "WithBloom capacity"},
		{rt.WithBloom(w.db.keys, 10, 1), "WithBloom rate"},
		{rt.WithBloom(w.db.keys, 1e9, 0.001), "WithBloom MiB"},
		{rt.WithOptions(rt.WithBitmap(w.db.keys), rt.WithIndex(w.db.keys)), "WithIndex WithBitmap one"},
		{rt.WithOptions(rt.WithTTL(0), rt.WithLocal(0)), "WithTTL WithLocal"},
		{rt.WithBitmap(ints), "WithBitmap Seq2[int Seq2[string"},
		{rt.WithTags(func(int) []string { return nil }), "WithTags func(int) func(string)"},
		{rt.WithTTLFunc(func(int) time.Duration { return 0 }), "WithTTLFunc func(string)"},
		{rt.WithBatchFetch(func(context.Context, []string) (map[string]int, error) { return nil, nil }), "WithBatchFetch map[string]string"},
	} {
		_, err := rt.New(w.admin, "t", w.db.fetch, c.opt)
		wantRefusal(t, err, strings.Fields(c.words)...)
	}
}

func TestNewRefusesBadNamesTypesAndClients(t *testing.T) {
	w := miniWorld(t)
	for _, name := range []string{"", "a:b", "{a}", "é", "a b", "a\n"} {
		_, err := rt.New(w.admin, name, w.db.fetch)
		wantRefusal(t, err, "letters")
	}
	_, err := rt.New[string](w.admin, "t", nil)
	wantRefusal(t, err, "fetch")
	_, err = rt.New(w.admin, "t", constant(struct{ Done chan int }{}))
	wantRefusal(t, err, "Done", "WithCodec")
	_, err = rt.NewKeyed(w.admin, "t", func(context.Context, float64) (int, error) { return 0, nil })
	wantRefusal(t, err, "float64", "MarshalText")

	ring := redis.NewRing(&redis.RingOptions{})
	defer ring.Close()
	replicas := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{w.addr}, RouteRandomly: true})
	defer replicas.Close()
	for word, client := range map[string]redis.UniversalClient{
		"Ring": ring, "replicas": replicas, "nil": nil, "is nil": (*redis.Client)(nil), "MultiDB": new(redis.MultiDBClient),
	} {
		_, err := rt.New(client, "t", w.db.fetch)
		wantRefusal(t, err, word)
	}
}
