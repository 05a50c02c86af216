package store

import (
	"context"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/readthrough/readthrough/internal/entry"
)

// plain is the start of a key that means itself in a pattern, on Redis and on miniredis. The rest is compared here.
var plain = regexp.MustCompile(`^[\w:./@=,-]{0,256}`)

// Pause says that nothing may be stored for d.
func (s *Store) Pause(ctx context.Context, d time.Duration) error {
	return s.Clear([]string{s.controlPrefix + "pause"}, HoldEdit{Add: entry.SourceLag, TTL: d}).Wait(ctx)
}

// Paused reports whether a Pause is, or may be, in force.
func (s *Store) Paused(ctx context.Context) bool {
	p := s.Read(nil, s.controlPrefix+"pause")
	reply := p.Next(ctx)
	return reply.Err != nil || reply.Content != ""
}

// ClearPrefix clears every entry whose key starts with prefix and that exists throughout the call.
func (s *Store) ClearPrefix(ctx context.Context, prefix string) error {
	prefix = s.EntryKey(prefix)
	if s.cluster == nil {
		return s.clearOn(ctx, s.rdb, prefix)
	}
	// A key that moves to a master whose scan has passed is missed, so a scan counts only if no slot moved.
	for range 3 {
		before, err := s.layout(ctx)
		if err != nil {
			return err
		}
		var scans errgroup.Group
		for node := range before {
			scans.Go(func() error { return s.clearOn(ctx, node, prefix) })
		}
		if err := scans.Wait(); err != nil {
			return err
		}
		if after, err := s.layout(ctx); err != nil || maps.Equal(before, after) {
			return err
		}
	}
	return errSlotsMoving
}

func (s *Store) clearOn(ctx context.Context, node redis.Cmdable, prefix string) error {
	pattern := plain.FindString(prefix) + "*"
	for cursor := uint64(0); ; {
		var page *redis.ScanCmd
		err := s.slowly(ctx, s.timeout, func(ctx context.Context) error {
			page = node.Scan(ctx, cursor, pattern, 1000)
			return page.Err()
		})
		if err != nil {
			return err
		}
		keys, next := page.Val()
		keys = slices.DeleteFunc(keys, func(key string) bool { return !strings.HasPrefix(key, prefix) })
		if err := s.Clear(keys, HoldEdit{}).Wait(ctx); err != nil || next == 0 {
			return err
		}
		cursor = next
	}
}

var errSlotsMoving = errors.New("the Cluster's slots are moving")

// layout returns each master's own account of its epoch and slots. It fails unless they serve every slot, at rest.
func (s *Store) layout(ctx context.Context) (map[*redis.Client]string, error) {
	type account struct {
		node  *redis.Client
		lines string
	}
	accounts := make(chan account, 1<<14)
	err := s.slowly(ctx, 2*s.timeout, func(ctx context.Context) error { // the client first reloads its list of masters
		return s.cluster.ForEachMaster(ctx, func(ctx context.Context, node *redis.Client) error {
			lines, err := node.ClusterNodes(ctx).Result()
			accounts <- account{node, lines}
			return err
		})
	})
	if err != nil {
		return nil, err
	}
	close(accounts)

	layout, served := map[*redis.Client]string{}, 0
	for a := range accounts {
		for line := range strings.Lines(a.lines) {
			// id address flags master ping pong epoch link slots...
			fields := strings.Fields(line)
			if len(fields) < 8 || !strings.Contains(fields[2], "myself") {
				continue
			}
			layout[a.node] = strings.Join(fields[6:], " ")
			for _, slots := range fields[8:] {
				n, atRest := countSlots(slots)
				if !atRest {
					return nil, errSlotsMoving
				}
				served += n
			}
		}
	}
	if served != 1<<14 {
		return nil, errSlotsMoving
	}
	return layout, nil
}

// countSlots reads "7" or "0-5460". A slot on the move is in brackets.
func countSlots(field string) (n int, atRest bool) {
	first, last, isRange := strings.Cut(field, "-")
	if !isRange {
		last = first
	}
	from, err1 := strconv.Atoi(first)
	to, err2 := strconv.Atoi(last)
	return to - from + 1, err1 == nil && err2 == nil
}
