package main

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/redis/go-redis/v9"
)

// A meter is a go-redis hook that counts round trips: one for a command, and one for a pipeline.
type meter struct {
	feed  atomic.Int64 // those with nothing but scripts of the change feed
	other atomic.Int64
}

func (m *meter) count(cmds ...redis.Cmder) {
	if slices.ContainsFunc(cmds, func(cmd redis.Cmder) bool { return !onFeed(cmd) }) {
		m.other.Add(1)
	} else {
		m.feed.Add(1)
	}
}

// onFeed reports whether cmd is a script whose first key is rt:{<name>}:feed.
func onFeed(cmd redis.Cmder) bool {
	if !strings.HasPrefix(cmd.Name(), "eval") || len(cmd.Args()) < 4 {
		return false
	}
	key, _ := cmd.Args()[3].(string)
	return strings.HasPrefix(key, "rt:{") && strings.HasSuffix(key, "}:feed")
}

func (m *meter) DialHook(next redis.DialHook) redis.DialHook { return next }

func (m *meter) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		m.count(cmd)
		return next(ctx, cmd)
	}
}

func (m *meter) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		m.count(cmds...)
		return next(ctx, cmds)
	}
}
