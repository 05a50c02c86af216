package store

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/readthrough/readthrough/internal/batch"
	"github.com/readthrough/readthrough/internal/entry"
)

func (s *Store) controlCall(sc *script, args ...any) call {
	c := call{script: sc, key: s.controlPrefix + "feed", args: args}
	for _, arg := range args {
		if text, ok := arg.(string); ok {
			c.bytes += len(text)
		}
	}
	return c
}

// control runs a script on the control keys, batched with invalidations.
func (s *Store) control(sc *script, args ...any) batch.Ticket {
	c := s.controlCall(sc, args...)
	ticket := s.masterOf(c.key).change(c)
	ticket.Flush()
	return ticket
}

// A FeedState is the content of the feed's hash. Its epoch is empty if no follower has joined.
type FeedState struct {
	Epoch     string
	Seq       uint64
	Followers map[string]Record
}

// A Record is what a follower last sent. Each renewal changes it.
type Record string

// NewRecord returns the record of a follower's n-th renewal.
func NewRecord(applied uint64, n int) Record { return Record(fmt.Sprint(applied, " ", n)) }

// Applied returns the last sequence number that the follower has acknowledged.
func (r Record) Applied() uint64 {
	digits, _, _ := strings.Cut(string(r), " ")
	applied, _ := strconv.ParseUint(digits, 10, 64) // an unreadable record has acknowledged nothing
	return applied
}

const followerField = "follower:"

func feedState(reply any) FeedState {
	state := FeedState{Followers: map[string]Record{}}
	for pairs := texts(reply); len(pairs) >= 2; pairs = pairs[2:] {
		switch id, isFollower := strings.CutPrefix(pairs[0], followerField); {
		case isFollower:
			state.Followers[id] = Record(pairs[1])
		case id == "epoch":
			state.Epoch = pairs[1]
		case id == "seq":
			state.Seq, _ = strconv.ParseUint(pairs[1], 10, 64) // HINCRBY wrote it
		}
	}
	return state
}

// Join starts an epoch if there is none or the server has changed, and drops a guard that may have missed an add.
func (s *Store) Join(ctx context.Context, lostLink bool) (FeedState, error) {
	reply, err := s.control(joinScript, strconv.FormatUint(rand.Uint64(), 36), lostLink).Wait(ctx)
	return feedState(reply), err
}

// Followers returns the feed's state.
func (s *Store) Followers(ctx context.Context) (FeedState, error) {
	reply, err := s.Forget(nil).Wait(ctx)
	return feedState(reply), err
}

// Forget removes the followers that still have the given records. An empty record matches any.
func (s *Store) Forget(followers map[string]Record) batch.Ticket {
	var args []any
	for id, record := range followers {
		args = append(args, followerField+id, string(record))
	}
	return s.control(followersScript, args...)
}

// A GuardState is what each renewal tells a follower about the guard.
type GuardState struct {
	Header string // empty if there is no guard
	Due    bool   // its time for a rebuild has come
}

// ErrEpochEnded means that the feed was lost or replaced.
var ErrEpochEnded = errors.New("the change feed's epoch has ended")

// Ack registers or renews a follower, and returns the last sequence number published.
func (s *Store) Ack(ctx context.Context, epoch, follower string, record Record) (uint64, GuardState, error) {
	reply, err := s.control(ackScript, epoch, followerField+follower, string(record)).Wait(ctx)
	if err != nil {
		return 0, GuardState{}, err
	}
	fields := texts(reply)
	if len(fields) != 3 {
		return 0, GuardState{}, ErrEpochEnded
	}
	seq, err := strconv.ParseUint(fields[0], 10, 64)
	return seq, GuardState{Header: fields[1], Due: fields[2] == ""}, err
}

// A Publication is one message for the followers, with its effect on the guard.
type Publication struct {
	Message string
	// Edit returns what to do to the guard with the given header. It is nil if guards stay as they are.
	Edit func(header string) GuardEdit
	Keys []string
	// Writer, if set, holds Keys for HeldFor, or lets them go if that is zero.
	Writer  entry.Holder
	HeldFor time.Duration
}

// Publish edits the guard, and the one being built, and publishes in one step. It returns the feed's state then.
func (s *Store) Publish(ctx context.Context, p Publication) (FeedState, error) {
	for range 4 {
		headers := *s.guardHeaders.Load()
		args := append(make([]any, 0, 8+len(p.Keys)), p.Message)
		for _, header := range headers {
			edit := GuardEdit("none")
			if p.Edit != nil {
				edit = ""
				if header != "" {
					edit = p.Edit(header)
				}
			}
			args = append(args, header, string(edit))
		}
		args = append(args, entry.NewID(), string(p.Writer), p.HeldFor.Milliseconds())
		for _, key := range p.Keys {
			args = append(args, key)
		}

		reply, err := s.control(publishScript, args...).Wait(ctx)
		parts, _ := reply.([]any)
		switch {
		case err != nil:
			return FeedState{}, err
		case len(parts) != 2:
			return FeedState{}, errReply
		case parts[0] == int64(1):
			return feedState(parts[1]), nil
		}
		copy(headers[:], texts(parts[1]))
		s.guardHeaders.Store(&headers)
	}
	return FeedState{}, errors.New("the guard keeps being replaced")
}

// Subscribe sends the messages of an epoch to messages, after one empty message that confirms the subscription.
// It uses a connection outside the client's pool, and returns when that is lost or ctx ends.
func (s *Store) Subscribe(ctx context.Context, epoch string, messages chan<- string) error {
	sub := s.rdb.Subscribe(ctx, s.controlPrefix+"feed:"+epoch)
	defer sub.Close()
	defer context.AfterFunc(ctx, func() { _ = sub.Close() })() // Receive ignores its context

	for confirmed := false; ; confirmed = true {
		received, err := sub.Receive(ctx)
		if err != nil {
			return fmt.Errorf("subscription: %w", err)
		}
		var payload string
		if message, ok := received.(*redis.Message); ok {
			payload = message.Payload
		} else if confirmed {
			return errors.New("subscription: the client reconnected")
		}
		select {
		case messages <- payload:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
