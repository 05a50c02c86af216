package main

import (
	"context"
	"encoding/json/v2"
	"errors"
	"log/slog"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/readthrough/readthrough/expiry"
)

// A Worker executes the requests that a Desk has chosen. Run Sweep on every
// worker, and Listen beside it to act without waiting for the next sweep.
//
// What happens once is the decision: which requests are executed, and in which
// order. Execute is called once per chosen request as long as it succeeds within
// the lease and Redis hears so. If it fails, or its worker dies or stalls, nobody
// can tell whether it took effect, so when the lease ends it is called again with
// the same request, perhaps while the stalled call is still running. For the
// effect to happen once too, Execute must store the request's ID and Ref
// atomically with the effect and skip a pair that it has seen, as [Ledger] does.
//
// All this lasts as long as Redis keeps database 1: use persistence and no eviction.
type Worker struct {
	Desk    *Desk
	Execute func(context.Context, Request) error
}

// Listen settles ids as their timers expire, and sweeps after every gap in the
// events. It returns as [expiry.Listen] does.
func (w *Worker) Listen(ctx context.Context, opts ...expiry.Option) error {
	expired := func(ctx context.Context, id string) { report(ctx, w.settle(ctx, id)) }
	catchUp := expiry.WithGapHandler(func(ctx context.Context, _ expiry.Gap) { report(ctx, w.sweep(ctx)) })
	return expiry.Listen(ctx, w.Desk.timers, w.Desk.timerPrefix(), expiry.String, expired, append([]expiry.Option{catchUp}, opts...)...)
}

// Sweep settles whatever is due, at every interval until ctx ends. It finds the
// ids whose event nobody heard, and those whose worker died.
func (w *Worker) Sweep(ctx context.Context, every time.Duration) {
	for ctx.Err() == nil {
		report(ctx, w.sweep(ctx))
		select {
		case <-ctx.Done():
		case <-time.After(every):
		}
	}
}

func (w *Worker) sweep(ctx context.Context) error {
	now, err := w.Desk.records.Time(ctx).Result() // the workers' clocks may differ
	if err != nil {
		return err
	}
	for {
		// Settling an id takes it out of this range, even when Execute fails.
		due, err := w.Desk.records.ZRangeArgs(ctx, redis.ZRangeArgs{
			Key: w.Desk.agenda(), ByScore: true, Start: "-inf", Stop: now.UnixMilli(), Count: 100,
		}).Result()
		if err != nil || len(due) == 0 {
			return err
		}
		for _, id := range due {
			if err := w.settle(ctx, id); err != nil {
				return err
			}
		}
	}
}

// settle executes what is due for id, unless another worker has claimed it.
func (w *Worker) settle(ctx context.Context, id string) error {
	for {
		claimed, err := w.Desk.run(ctx, claim, id, w.Desk.lease.Milliseconds()).Text()
		if errors.Is(err, redis.Nil) {
			return nil
		} else if err != nil {
			return err
		}
		if err := w.execute(ctx, claimed); err != nil {
			slog.WarnContext(ctx, "execution failed; it is tried again when its lease ends", "id", id, "error", err)
			return nil
		}
		// A shutdown just now must not cause a repeat.
		if more, err := w.Desk.run(context.WithoutCancel(ctx), finish, id, claimed).Bool(); !more {
			return err
		}
	}
}

func (w *Worker) execute(ctx context.Context, claimed string) error {
	var r Request
	if err := json.Unmarshal([]byte(claimed), &r); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, w.Desk.lease)
	defer cancel()
	return w.Execute(ctx, r)
}

func report(ctx context.Context, err error) {
	if err != nil && ctx.Err() == nil {
		slog.WarnContext(ctx, "settling failed; the next sweep tries again", "error", err)
	}
}
