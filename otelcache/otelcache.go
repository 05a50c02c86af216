// Package otelcache reports a Loader's work as OpenTelemetry metrics and spans.
//
// Neither ever holds a key, a value or the text of an error. docs/monitoring.md in the repository lists them.
package otelcache

import (
	"context"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/readthrough/readthrough"
)

const scope = "github.com/readthrough/readthrough/otelcache"

const (
	loaderKey  attribute.Key = "readthrough.loader"
	outcomeKey attribute.Key = "readthrough.outcome"
	keysKey    attribute.Key = "readthrough.keys"
	errorKey   attribute.Key = "error.type"
)

// An Option configures [Instrument].
type Option func(*providers)

type providers struct {
	meter  metric.MeterProvider
	tracer trace.TracerProvider
}

// WithMeterProvider says where metrics go. The default, and the meaning of nil, is the global provider.
func WithMeterProvider(mp metric.MeterProvider) Option { return func(p *providers) { p.meter = mp } }

// WithTracerProvider says where spans go. The default, and the meaning of nil, is the global provider.
func WithTracerProvider(tp trace.TracerProvider) Option { return func(p *providers) { p.tracer = tp } }

// Instrument returns the option that gives a Loader metrics and spans. Any number of Loaders may share it.
// Those with one name are reported as one, and closing one never makes a counter fall.
//
// Counts are read from the Loader's Stats when they are collected. A Get or a GetMany has a span only inside a
// sampled trace, so other hits pay next to nothing. A provider's errors go to [otel.Handle].
func Instrument(opts ...Option) readthrough.Option {
	var p providers
	for _, opt := range opts {
		if opt != nil {
			opt(&p)
		}
	}
	if p.meter == nil {
		p.meter = otel.GetMeterProvider()
	}
	if p.tracer == nil {
		p.tracer = otel.GetTracerProvider()
	}
	return readthrough.WithObserver(&observer{metricsOf(p.meter.Meter(scope)), p.tracer.Tracer(scope)})
}

type observer struct {
	metrics *metrics
	tracer  trace.Tracer
}

func (o *observer) Attach(name string, stats func() readthrough.Stats) readthrough.Hooks {
	s := &spans{o.tracer, loaderKey.String(name)}
	return readthrough.Hooks{
		Read:   s.read,
		Detach: o.metrics.attach(name, stats),
		Begin: func(ctx context.Context, op readthrough.Op, keys int) (context.Context, func(error)) {
			ctx, end := s.begin(ctx, op, keys)
			if op != readthrough.OpFetch {
				return ctx, end
			}
			return o.timeFetch(ctx, s.loader, end)
		},
	}
}

// timeFetch records a fetch under its span's context, so that an exemplar can point to the trace.
func (o *observer) timeFetch(ctx context.Context, loader attribute.KeyValue, end func(error)) (context.Context, func(error)) {
	start := time.Now()
	return ctx, func(err error) {
		attrs := []attribute.KeyValue{loader}
		if kind := errorKind(readthrough.OpFetch, err); kind != "" {
			attrs = append(attrs, errorKey.String(kind))
		}
		o.metrics.fetchTime.Record(ctx, time.Since(start).Seconds(), metric.WithAttributes(attrs...))
		end(err)
	}
}
