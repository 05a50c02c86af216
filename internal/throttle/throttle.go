// Package throttle keeps a fault that repeats from flooding the log.
package throttle

import (
	"context"
	"log/slog"
	"sync"
	"time"
)

const period = 10 * time.Second

// Logger returns a logger that passes each distinct message to log at most once in ten seconds.
// Messages must be constants: one timestamp is kept for each.
func Logger(log *slog.Logger) *slog.Logger {
	return slog.New(&handler{Handler: log.Handler(), last: map[string]time.Time{}})
}

type handler struct {
	slog.Handler
	mu   sync.Mutex
	last map[string]time.Time
}

func (h *handler) Handle(ctx context.Context, r slog.Record) error {
	h.mu.Lock()
	due := r.Time.Sub(h.last[r.Message]) >= period
	if due {
		h.last[r.Message] = r.Time
	}
	h.mu.Unlock()
	if !due {
		return nil
	}
	return h.Handler.Handle(ctx, r)
}
