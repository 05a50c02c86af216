package batch

import "context"

// A Ticket stands for one queued request.
type Ticket struct {
	batch *outcome
	index int
}

// Failed returns a Ticket for a request that was never queued.
func Failed(err error) Ticket {
	o := &outcome{done: make(chan struct{})}
	o.flushed.Store(true)
	o.finish(nil, err)
	return Ticket{batch: o}
}

// Flush lets the request leave. Adding all of a call's requests before flushing any keeps them together.
func (t Ticket) Flush() {
	if !t.batch.flushed.Load() && !t.batch.flushed.Swap(true) {
		t.batch.queue.dispatch()
	}
}

// Wait returns the reply, or the context's error if that ends first. The request is sent in either case.
func (t Ticket) Wait(ctx context.Context) (any, error) {
	select {
	case <-t.batch.done:
	default:
		select {
		case <-t.batch.done:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	if t.batch.replies == nil {
		return nil, t.batch.err
	}
	reply := t.batch.replies[t.index]
	if err, failed := reply.(error); failed {
		return nil, err
	}
	return reply, nil
}
