package expiry

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

var (
	errRetired      = errors.New("expiry: the server is no longer a master")
	errResubscribed = errors.New("expiry: go-redis replaced the connection")
)

// A link is the subscription to one server, across reconnections.
type link struct {
	*listener
	server   *redis.Client
	starting bool // Listen began with this server, and hasn't subscribed to it yet
	gap      Gap  // the open gap, or the one that would open if the link broke now
}

// startLink listens to server until ctx ends or retire is called.
func (l *listener) startLink(ctx context.Context, server *redis.Client, starting bool) (retire context.CancelFunc) {
	k := &link{listener: l, server: server, starting: starting, gap: Gap{Server: server.Options().Addr}}
	linkCtx, retire := context.WithCancel(ctx)
	l.wg.Go(func() {
		k.run(linkCtx)
		if ctx.Err() == nil && !k.gap.From.IsZero() { // retired, perhaps with events unread
			k.openGap(errRetired)
			k.closeGap(ctx)
		}
	})
	return retire
}

// run subscribes again whenever a subscription ends, backing off up to one
// heartbeat while they end quickly.
func (k *link) run(ctx context.Context) {
	for pause := time.Duration(0); sleep(ctx, pause); {
		began := time.Now()
		err := fmt.Errorf("expiry: listening to %s: %w", k.gap.Server, k.subscribe(ctx))
		if ctx.Err() != nil {
			return
		}
		k.openGap(err)
		k.fault(ctx, err, k.starting)
		if time.Since(began) > k.heartbeat {
			pause = 0
		}
		pause = min(2*pause+10*time.Millisecond, k.heartbeat)
	}
}

// subscribe delivers the events of one connection, and returns why it ended.
func (k *link) subscribe(ctx context.Context) error {
	name, err := channel(ctx, k.server)
	if err != nil {
		return err
	}
	flags := checkFlags(ctx, k.server, k.configure)
	hidden := errors.Is(flags, errHidden)
	if flags != nil && !hidden {
		return flags
	}

	ctx, end := context.WithCancelCause(ctx)
	sub := k.server.Subscribe(ctx, name)
	var wg sync.WaitGroup
	defer wg.Wait()
	defer end(nil)
	wg.Go(func() {
		<-ctx.Done()
		sub.Close() // nothing else interrupts a receive
	})

	if _, err := sub.ReceiveTimeout(ctx, 3*k.heartbeat); err != nil {
		return fmt.Errorf("subscribing to %s: %w", name, err)
	}
	if hidden && k.gap.From.IsZero() {
		k.log.WarnContext(ctx, "expiry: can't read "+setting+"; no event will come unless it includes E and x", "server", k.gap.Server)
	}
	since := time.Now()
	if !k.closeGap(ctx) {
		return ctx.Err()
	}
	k.starting, k.gap.From, k.gap.Cause = false, since, nil

	wg.Go(func() { end(k.beat(ctx, sub, since, !hidden)) })
	end(k.receive(ctx, sub, since))
	return context.Cause(ctx)
}

// beat pings the server, so that a live link is never silent for long, and
// notices if its events are switched off. A ping carries the time it was made.
func (k *link) beat(ctx context.Context, sub *redis.PubSub, since time.Time, watchFlags bool) error {
	for sleep(ctx, k.heartbeat) {
		stamp := strconv.FormatInt(int64(time.Since(since)), 10)
		if watchFlags {
			// The check uses the client's pool; trouble there is not this link's.
			brief, cancel := context.WithTimeout(ctx, k.heartbeat)
			err := checkFlags(brief, k.server, false)
			cancel()
			if errors.Is(err, ErrDisabled) {
				return err
			}
		}
		if err := sub.Ping(ctx, stamp); err != nil {
			return err
		}
	}
	return nil
}

// receive passes on matching keys until the connection fails or falls silent.
func (k *link) receive(ctx context.Context, sub *redis.PubSub, since time.Time) error {
	for ctx.Err() == nil {
		msg, err := sub.ReceiveTimeout(ctx, 3*k.heartbeat)
		if refused(err) {
			continue // a user who may not PING: the refusal is a sign of life too
		} else if err != nil {
			return err
		}
		switch msg := msg.(type) {
		case *redis.Message:
			if key, ok := strings.CutPrefix(msg.Payload, k.prefix); ok {
				send(ctx, k.keys, key)
			}
		case *redis.Pong:
			// Events from before the ping came ahead of its answer. When a message
			// is read proves nothing, since it may have waited behind a slow callback.
			if elapsed, err := strconv.ParseInt(msg.Payload, 10, 64); err == nil {
				k.gap.From = since.Add(time.Duration(elapsed))
			}
		case *redis.Subscription:
			return errResubscribed
		}
	}
	return nil
}

func (k *link) openGap(cause error) {
	if k.gap.Cause == nil && !k.gap.From.IsZero() {
		k.gap.Cause = cause
	}
}

// closeGap reports whether Listen took the gap before ctx ended.
func (k *link) closeGap(ctx context.Context) bool {
	k.gap.To = time.Now()
	return send(ctx, k.gaps, k.gap)
}
