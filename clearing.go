package readthrough

import (
	"context"
	"time"

	"github.com/readthrough/readthrough/internal/entry"
	"github.com/readthrough/readthrough/internal/feed"
	"github.com/readthrough/readthrough/internal/pending"
	"github.com/readthrough/readthrough/internal/store"
)

// A clearing is one attempt to invalidate, hold or block. It changes Redis first and publishes afterwards, so a
// follower that drops its copy can't read the old entry again. Then it waits for the followers, once.
type clearing struct {
	*invalidator
	edit    store.HoldEdit
	writer  entry.Holder
	heldFor time.Duration

	receipt *feed.Receipt // of the last publication
	err     error         // the last failure
}

// targets returns those that it couldn't clear.
func (c *clearing) targets(ctx context.Context, t pending.Targets) (left pending.Targets) {
	left.Keys = c.items(ctx, feed.Rows, t.Keys, c.store.EntryKey)
	left.Tags = c.items(ctx, feed.Tags, t.Tags, c.store.TagKey)
	for _, prefix := range t.Prefixes {
		if !c.prefix(ctx, prefix) {
			left.Prefixes = append(left.Prefixes, prefix)
		}
	}
	left.Guard = t.Guard && !c.publish(ctx, feed.Change{Kind: feed.Guard})
	return left
}

// items clears keys or tags, in chunks, and returns those that it couldn't.
// It goes on while some succeed: they may be on other masters.
func (c *clearing) items(ctx context.Context, kind feed.Kind, items []string, redisKey func(string) string) (left []string) {
	const maxItems, maxBytes = 500, 256 << 10
	for len(items) > 0 && c.ok(ctx.Err()) {
		var keys, cleared []string
		for bytes := 0; len(keys) < min(len(items), maxItems) && bytes < maxBytes; {
			key := redisKey(items[len(keys)])
			keys, bytes = append(keys, key), bytes+len(key)
		}
		replies := c.store.Clear(keys, c.edit)
		for _, item := range items[:len(keys)] {
			if c.ok(replies.Next(ctx).Err) {
				cleared = append(cleared, item)
			} else {
				left = append(left, item)
			}
		}
		items = items[len(keys):]
		if len(cleared) == 0 || !c.publish(ctx, feed.Change{Kind: kind, Items: cleared}) {
			left = append(left, cleared...)
			break
		}
	}
	return append(left, items...)
}

func (c *clearing) prefix(ctx context.Context, prefix string) bool {
	// A key that isn't cached now has no entry to hold, so a lagging source pauses all write-backs.
	if c.sourceLag > 0 && !c.ok(c.store.Pause(ctx, c.sourceLag)) {
		return false
	}
	return c.ok(c.store.ClearPrefix(ctx, prefix)) && c.publish(ctx, feed.Change{Kind: feed.All})
}

func (c *clearing) publish(ctx context.Context, change feed.Change) bool {
	receipt, err := c.feed.Publish(ctx, change, c.writer, c.heldFor)
	if err == nil {
		c.receipt = &receipt
	}
	return c.ok(err)
}

// await reports whether all that was published has reached the followers.
func (c *clearing) await(ctx context.Context) bool {
	return c.receipt == nil || c.ok(c.feed.Await(ctx, *c.receipt))
}

func (c *clearing) ok(err error) bool {
	if err != nil {
		c.err = err
	}
	return err == nil
}
