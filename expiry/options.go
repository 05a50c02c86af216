package expiry

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"
)

// An Option changes how [Listen] works.
type Option func(*config) error

type config struct {
	onGap     func(context.Context, Gap)
	configure bool
	heartbeat time.Duration
	log       *slog.Logger
}

func newConfig(opts []Option) (config, error) {
	c := config{onGap: func(context.Context, Gap) {}, heartbeat: 3 * time.Second, log: slog.Default()}
	for _, opt := range opts {
		if opt == nil {
			return c, errors.New("expiry: an Option is nil")
		}
		if err := opt(&c); err != nil {
			return c, err
		}
	}
	return c, nil
}

// WithGapHandler has f called at the end of every [Gap], starting with one per
// server when Listen first subscribes to it. The subscription is in place by
// then, so nothing falls between what f catches up on and the events after it.
func WithGapHandler(f func(context.Context, Gap)) Option {
	return func(c *config) error {
		if f == nil {
			return errors.New("expiry: WithGapHandler needs a function")
		}
		c.onGap = f
		return nil
	}
}

// WithConfigure lets Listen add E and x to notify-keyspace-events on any server
// that lacks them, also after a restart or a failover. Other flags are kept,
// and nothing is undone when Listen returns.
func WithConfigure() Option {
	return func(c *config) error {
		c.configure = true
		return nil
	}
}

// WithHeartbeat sets how often Listen pings each server, checks its setting and
// looks for new Cluster masters. A link that stays silent for three heartbeats
// is replaced. The default is 3 s; d must be from 10 ms to an hour.
func WithHeartbeat(d time.Duration) Option {
	return func(c *config) error {
		if d < 10*time.Millisecond || d > time.Hour {
			return fmt.Errorf("expiry: WithHeartbeat(%v) must be from 10ms to 1h", d)
		}
		c.heartbeat = d
		return nil
	}
}

// WithLogger sets where faults are logged. The default is [slog.Default].
func WithLogger(log *slog.Logger) Option {
	return func(c *config) error {
		if log == nil {
			return errors.New("expiry: WithLogger needs a logger")
		}
		c.log = log
		return nil
	}
}
