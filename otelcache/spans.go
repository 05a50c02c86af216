package otelcache

import (
	"context"
	"errors"
	"sync/atomic"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/readthrough/readthrough"
)

// spans makes one Loader's spans. It is also the context key of the tally of that Loader's current read.
type spans struct {
	tracer trace.Tracer
	loader attribute.KeyValue
}

// A tally counts the outcomes of one Get or GetMany.
type tally [readthrough.Bypassed + 1]atomic.Int64

func (s *spans) begin(ctx context.Context, op readthrough.Op, keys int) (context.Context, func(error)) {
	var outcomes *tally
	if op == readthrough.OpGet || op == readthrough.OpGetMany {
		if !trace.SpanFromContext(ctx).SpanContext().IsSampled() {
			return ctx, func(error) {}
		}
		outcomes = new(tally)
		ctx = context.WithValue(ctx, s, outcomes)
	}
	attrs := []attribute.KeyValue{s.loader, keysKey.Int(keys)}
	if keys == 0 {
		attrs = attrs[:1]
	}
	ctx, span := s.tracer.Start(ctx, "readthrough."+string(op), trace.WithAttributes(attrs...))
	return ctx, func(err error) {
		if outcomes != nil {
			outcomes.describe(span, op)
		}
		if kind := errorKind(op, err); kind != "" {
			span.SetAttributes(errorKey.String(kind))
			span.SetStatus(codes.Error, kind)
		}
		span.End()
	}
}

func (s *spans) read(ctx context.Context, _ string, outcome readthrough.Outcome) {
	if outcomes, ok := ctx.Value(s).(*tally); ok {
		outcomes[outcome].Add(1)
	}
}

func (t *tally) describe(span trace.Span, op readthrough.Op) {
	for i := range t {
		switch outcome, n := readthrough.Outcome(i).String(), t[i].Load(); {
		case n == 0:
		case op == readthrough.OpGet:
			span.SetAttributes(outcomeKey.String(outcome))
		default:
			span.SetAttributes(attribute.Int64("readthrough.reads."+outcome, n))
		}
	}
}

// errorKind names a failure with one of a few fixed words, since an error's text can hold keys.
// It returns "" for success, and for an answer that only takes the form of an error.
func errorKind(op readthrough.Op, err error) string {
	switch {
	case err == nil:
		return ""
	case errors.Is(err, readthrough.ErrInvalidationPending):
		return "invalidation_pending"
	case errors.Is(err, readthrough.ErrOverloaded):
		return "overloaded"
	case errors.Is(err, readthrough.ErrClosed):
		return "closed"
	case errors.Is(err, context.DeadlineExceeded):
		return "timeout"
	case errors.Is(err, context.Canceled):
		return "canceled"
	case op != readthrough.OpGet && op != readthrough.OpWrite: // the others report nothing but failures
	case errors.Is(err, readthrough.ErrNotFound), errors.Is(err, readthrough.ErrBlocked):
		return ""
	}
	return "other"
}
