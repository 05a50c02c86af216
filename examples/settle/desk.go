package main

import (
	"context"
	_ "embed"
	"encoding/json/v2"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/redis/go-redis/v9"
)

// A Request is a bid for an id. The higher bid is better; in a tie, the first.
type Request struct {
	ID  string
	Ref string // tells the two requests for an id from one that was sent twice
	Bid int32
}

// An Outcome is what Submit decided about a request.
type Outcome string

// The outcomes. Executing a request is left to a [Worker].
const (
	Held Outcome = "held" // a first: it is executed unless a better second comes in time
	Won  Outcome = "won"  // a better second: it is executed instead of the first or, if late, after it
	Lost Outcome = "lost" // a second that is no better: only the first is executed
)

// ErrThird refuses a request for an id that has had its two.
var ErrThird = errors.New("the id already has two requests")

// A Desk takes requests and decides which of them are executed. Any number of
// processes may share one: each decision is a single script in Redis.
//
// Database 1 holds the truth: a record per id, and the agenda, a sorted set of
// the times at which ids need a worker. The timer keys in database 0 only wake
// workers up, so losing one, or its event, means a delay until the next sweep.
type Desk struct {
	timers, records *redis.Client // databases 0 and 1
	prefix          string

	hold   time.Duration // how long a first waits for a second
	memory time.Duration // how long an id is remembered, from its first request
	lease  time.Duration // how long a worker has to execute a request
}

// NewDesk returns a Desk whose keys start with prefix.
func NewDesk(timers, records *redis.Client, prefix string) *Desk {
	return &Desk{timers: timers, records: records, prefix: prefix, hold: 30 * time.Second, memory: 24 * time.Hour, lease: time.Minute}
}

var (
	//go:embed submit.lua
	submitLua string
	//go:embed claim.lua
	claimLua string
	//go:embed finish.lua
	finishLua string

	submit, claim, finish = redis.NewScript(submitLua), redis.NewScript(claimLua), redis.NewScript(finishLua)
)

// Submit records r and decides on it. After an error it is safe to call again:
// while the id is remembered, a Ref counts once and keeps its outcome.
func (d *Desk) Submit(ctx context.Context, r Request) (Outcome, error) {
	if r.ID == "" || r.Ref == "" {
		return "", fmt.Errorf("request %+v needs an ID and a Ref", r)
	}
	encoded, err := json.Marshal(r)
	if err != nil {
		return "", fmt.Errorf("request %+v: %w", r, err)
	}
	reply, err := d.run(ctx, submit, r.ID, r.Ref, r.Bid, encoded, d.hold.Milliseconds(), d.memory.Milliseconds()).Slice()
	if err != nil {
		return "", fmt.Errorf("submitting for %s: %w", r.ID, err)
	}
	outcome, wait := Outcome(reply[0].(string)), time.Duration(reply[1].(int64))*time.Millisecond
	if outcome == "third" {
		return "", fmt.Errorf("submitting for %s: %w", r.ID, ErrThird)
	}
	if wait >= 0 {
		if err := d.timers.Set(ctx, d.timerPrefix()+r.ID, "", max(wait, time.Millisecond)).Err(); err != nil {
			slog.WarnContext(ctx, "no timer; the sweep will find it", "id", r.ID, "error", err)
		}
	}
	return outcome, nil
}

// run calls one of the scripts, which all take an id's record, the agenda and the id.
func (d *Desk) run(ctx context.Context, script *redis.Script, id string, args ...any) *redis.Cmd {
	return script.Run(ctx, d.records, []string{d.record(id), d.agenda()}, append([]any{id}, args...)...)
}

func (d *Desk) timerPrefix() string     { return d.prefix + "timer:" }
func (d *Desk) record(id string) string { return d.prefix + "record:" + id }
func (d *Desk) agenda() string          { return d.prefix + "agenda" }
