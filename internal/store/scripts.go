package store

import (
	"context"
	"embed"
	"errors"
	"strings"

	"github.com/redis/go-redis/v9"
)

//go:embed lua
var sources embed.FS

// A script either treats each of its keys alike, so that calls can be merged, or works on the control keys.
type script struct {
	source, sha string
	control     bool
}

var (
	claimScript = perKey("claim")
	swapScript  = perKey("swap")
	renewScript = perKey("renew")
	clearScript = perKey("clear")
	stampScript = perKey("stamp")
	probeScript = perKey("probe")
	indexScript = perKey("index")

	joinScript      = onControlKeys("join")
	ackScript       = onControlKeys("ack")
	followersScript = onControlKeys("followers")
	publishScript   = onControlKeys("publish")
	beginScript     = onControlKeys("begin")
	buildScript     = onControlKeys("build")
	downloadScript  = onControlKeys("download")
)

func perKey(name string) *script        { return newScript(false, "lib", name) }
func onControlKeys(name string) *script { return newScript(true, "lib", "control", name) }

func newScript(control bool, files ...string) *script {
	var source strings.Builder
	for _, name := range files {
		text, err := sources.ReadFile("lua/" + name + ".lua")
		if err != nil {
			panic(err)
		}
		source.Write(text)
	}
	return &script{source: source.String(), sha: redis.NewScript(source.String()).Hash(), control: control}
}

// A call is one run of a control script, or one key's part in a run of a per-key script.
type call struct {
	script *script
	key    string // decides the master
	args   []any
	bytes  int
}

// A run is one EVALSHA, and the positions of the calls that it serves.
type run struct {
	script *script
	calls  []int
}

// merge makes as few runs as possible. A Cluster takes only keys of one slot in a run.
func (s *Store) merge(calls []call) []run {
	type group struct {
		script *script
		key    string
	}
	var runs []run
	position := map[group]int{}
	for i, c := range calls {
		g := group{script: c.script}
		if s.cluster != nil {
			g.key = c.key
		}
		at, found := position[g]
		if !found || c.script.control {
			at, position[g] = len(runs), len(runs)
			runs = append(runs, run{script: c.script})
		}
		runs[at].calls = append(runs[at].calls, i)
	}
	return runs
}

func (s *Store) command(ctx context.Context, r run, calls []call, withSource bool) *redis.Cmd {
	args := make([]any, 0, 3+len(s.controlKeys)+len(r.calls)*(1+len(calls[r.calls[0]].args)))
	if args = append(args, "evalsha", r.script.sha); withSource {
		args[0], args[1] = "eval", r.script.source
	}
	if r.script.control {
		args = append(append(args, len(s.controlKeys)), s.controlKeys...)
	} else {
		args = append(args, len(r.calls))
		for _, i := range r.calls {
			args = append(args, calls[i].key)
		}
	}
	for _, i := range r.calls {
		args = append(args, calls[i].args...)
	}
	cmd := redis.NewCmd(ctx, args...)
	cmd.SetFirstKeyPos(3)
	return cmd
}

// sendCalls runs the calls in one round trip, and in a second those whose script Redis didn't have.
func (s *Store) sendCalls(ctx context.Context, calls []call) (replies []any, fault error) {
	replies = make([]any, len(calls))
	runs := s.merge(calls)
	for withSource := false; len(runs) > 0; withSource = true {
		cmds := make([]redis.Cmder, len(runs))
		for i, r := range runs {
			cmds[i] = s.command(ctx, r, calls, withSource)
		}
		s.process(ctx, cmds...)

		var unknown []run
		for i, r := range runs {
			reply, err := cmds[i].(*redis.Cmd).Result()
			if !withSource && err != nil && (errors.Is(err, redis.ErrNoScript) || redis.HasErrorPrefix(err, "NOSCRIPT")) {
				unknown = append(unknown, r)
			} else if err = r.deliver(replies, reply, err); err != nil {
				fault = err
			}
		}
		runs = unknown
	}
	return replies, fault
}

var errReply = errors.New("unexpected reply from Redis")

// deliver hands each call its part of the run's reply, or the run's error.
func (r run) deliver(replies []any, reply any, err error) error {
	parts, _ := reply.([]any)
	if r.script.control {
		parts = []any{reply}
	}
	if err == nil && (reply == nil || len(parts) != len(r.calls)) {
		err = errReply
	}
	for n, i := range r.calls {
		if err != nil {
			replies[i] = err
		} else {
			replies[i] = parts[n]
		}
	}
	return err
}
