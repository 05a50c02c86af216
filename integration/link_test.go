package integration

import (
	"context"
	"fmt"
	"net"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/Shopify/toxiproxy/v2"
	"github.com/redis/go-redis/v9"
	"github.com/rs/zerolog"
)

// A link is one instance's way to Redis, through a toxiproxy of its own.
type link struct {
	t        *testing.T
	upstream string

	mu    sync.RWMutex
	proxy *toxiproxy.Proxy // nil while the link is cut
}

func newLink(t *testing.T, upstream string) *link {
	l := &link{t: t, upstream: upstream}
	l.mend()
	return l
}

// client dials whichever proxy is running, since another program may take the port of one that has stopped.
func (l *link) client() *redis.Client {
	return redis.NewClient(&redis.Options{Addr: l.upstream, Dialer: func(ctx context.Context, network, _ string) (net.Conn, error) {
		l.mu.RLock()
		defer l.mu.RUnlock()
		if l.proxy == nil {
			return nil, &net.OpError{Op: "dial", Net: network, Err: syscall.ECONNREFUSED}
		}
		return new(net.Dialer).DialContext(ctx, network, l.proxy.Listen)
	}})
}

// cut closes all connections, and refuses new ones.
func (l *link) cut() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.proxy != nil {
		l.proxy.Stop()
		l.proxy = nil
	}
}

// delay holds back the given share of the connections in one direction. What they hold arrives when the link is mended.
func (l *link) delay(direction string, share float64, d time.Duration) {
	l.poison(direction, share, "latency", fmt.Sprintf(`"latency": %d, "jitter": %d`, d.Milliseconds(), d.Milliseconds()/2))
}

// swallow loses all that travels in one direction. The connections close when the link is mended.
func (l *link) swallow(direction string) { l.poison(direction, 1, "timeout", `"timeout": 0`) }

func (l *link) poison(direction string, share float64, toxic, attributes string) {
	spec := fmt.Sprintf(`{"stream": %q, "toxicity": %v, "type": %q, "attributes": {%s}}`, direction, share, toxic, attributes)
	if _, err := l.proxy.Toxics.AddToxicJson(strings.NewReader(spec)); err != nil {
		l.t.Error(err)
	}
}

func (l *link) mend() {
	if l.proxy != nil {
		l.proxy.Toxics.ResetToxics(context.Background())
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	server := toxiproxy.NewServer(toxiproxy.NewMetricsContainer(nil), zerolog.Nop())
	l.proxy = toxiproxy.NewProxy(server, "redis", "127.0.0.1:0", l.upstream)
	must(l.t, l.proxy.Start())
}
