package expiry

import (
	"context"
	"errors"
	"strings"

	"github.com/redis/go-redis/v9"
)

// fault ends Listen if err calls for that, and logs it otherwise. A wrong set-up
// is worth stopping for at the start, when someone is watching. Later on,
// stopping would lose the other servers' events too.
func (l *listener) fault(ctx context.Context, err error, starting bool) {
	switch {
	case ctx.Err() != nil:
	case starting && (errors.Is(err, ErrDisabled) || redis.IsAuthError(err) || refused(err)):
		l.fail(err)
	// A ClusterClient that is open also closes its clients of departed nodes.
	case errors.Is(err, redis.ErrClosed) && errors.Is(l.rdb.Ping(ctx).Err(), redis.ErrClosed):
		l.fail(err)
	default:
		l.log.WarnContext(ctx, "expiry: events may be lost; retrying", "error", err)
	}
}

// refused reports whether the server forbids a command or doesn't know it, as
// opposed to being unable to run it just now.
func refused(err error) bool {
	reply, ok := errors.AsType[redis.Error](err)
	if !ok || redis.IsMaxClientsError(err) {
		return false
	}
	return redis.IsPermissionError(err) || strings.HasPrefix(reply.Error(), "ERR ")
}
