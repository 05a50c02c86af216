package integration

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/readthrough/readthrough"
)

// Traffic is a random mix of every kind of read and write on busyKeys.
type traffic struct {
	seed     uint64
	guarded  bool // some instance has a guard, so only a write that names its key may insert
	untagged bool
}

// run keeps an instance busy until ctx ends. A call that is running then gets calls as its context.
func (tr traffic) run(ctx, calls context.Context, in *instance) {
	var workers sync.WaitGroup
	for i, work := range []func(context.Context, *instance, *rand.Rand){tr.read, tr.read, tr.write, tr.write} {
		workers.Go(func() {
			for random := rand.New(rand.NewPCG(tr.seed, uint64(i))); ctx.Err() == nil; {
				work(calls, in, random)
			}
		})
	}
	workers.Wait()
}

// pick favours the first keys, so that reads and writes meet there while the last ones stay cached.
func pick(random *rand.Rand) string {
	return busyKeys[min(random.IntN(len(busyKeys)), random.IntN(len(busyKeys)))]
}

func (traffic) read(ctx context.Context, in *instance, random *rand.Rand) {
	defer nap(ctx, 10*time.Millisecond)
	switch n := random.IntN(20); {
	case n < 10:
		in.get(ctx, pick(random))
	case n < 14:
		in.peek(ctx, pick(random))
	case n < 18:
		in.getMany(ctx, pick(random), pick(random), pick(random), pick(random), pick(random))
	case n < 19:
		in.get(ctx, absentKeys[random.IntN(len(absentKeys))])
	default:
		hurried, cancel := context.WithTimeout(ctx, time.Duration(random.IntN(2000))*time.Microsecond)
		defer cancel()
		in.get(hurried, pick(random))
	}
}

func (tr traffic) write(ctx context.Context, in *instance, random *rand.Rand) {
	defer nap(ctx, 100*time.Millisecond)
	key, s := pick(random), []statement{upsert, upsert, remove}[random.IntN(3)]
	groupKind, groupStatement := cleared, s
	if tr.guarded {
		groupKind, groupStatement = entriesCleared, func(existed bool) bool { return existed && s(existed) }
	}
	var err error
	switch n := random.IntN(20); {
	case n < 1:
		err = in.invalidatePrefix(ctx, groupKind, groupStatement, key)
	case n < 4 && !tr.untagged:
		err = in.invalidateTag(ctx, groupKind, groupStatement, key)
	case n < 8:
		err = in.write(ctx, s, key, pick(random))
	case n < 11:
		err = in.refresh(ctx, s, key)
	default:
		err = in.invalidate(ctx, s, key)
	}
	if err != nil && !errors.Is(err, readthrough.ErrInvalidationPending) && ctx.Err() == nil {
		in.t.Errorf("%s: writing %s: %v", in.label, key, err)
	}
}
