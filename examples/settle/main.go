// Settle chooses between two requests for one id, of which the second may come
// late or never.
//
// The first is held for 30 s (1 s in this demonstration) and remembered for a
// day. If the second comes in time, the better of the two is executed. If not,
// the first is executed when the hold ends, and a later second only if it is
// better. [Desk] decides, and [Worker] says what "once" means.
//
//	go run ./examples/settle
//	go run ./examples/settle -redis localhost:6379 -configure
//
// The embedded Redis sends no expiry events, so there the sweep does all the
// work. On a real server, what a finished run leaves expires after a day.
package main

import (
	"context"
	"crypto/rand"
	"flag"
	"fmt"
	"io"
	"log"
	"log/slog"
	"os"
	"os/signal"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/readthrough/readthrough/examples/internal/demo"
	"github.com/readthrough/readthrough/expiry"
)

func main() {
	addr := flag.String("redis", "", demo.Usage)
	configure := flag.Bool("configure", false, "turn on the server's expiry events if they are off")
	flag.Parse()
	var opts []expiry.Option
	if *configure {
		opts = append(opts, expiry.WithConfigure())
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, os.Stdout, *addr, opts...)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer, addr string, opts ...expiry.Option) error {
	timers, stop, err := demo.Redis(ctx, addr)
	if err != nil {
		return err
	}
	defer stop()
	records := redis.NewClient(&redis.Options{Addr: timers.Options().Addr, DB: 1})
	defer records.Close()
	desk := NewDesk(timers, records, "settle:"+rand.Text()+":") // ids from earlier runs are still remembered
	desk.hold = time.Second

	var ledger Ledger
	var workers sync.WaitGroup
	defer workers.Wait()
	// The first failure ends ctx, and with it every step that follows.
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	bid := func(id, ref string, bid int32) {
		if outcome, err := desk.Submit(ctx, Request{id, ref, bid}); err != nil {
			fail(err)
		} else {
			fmt.Fprintf(out, "  %-6s %-6s bids %d: %s\n", id, ref, bid, outcome)
		}
	}
	awaitEmptyAgenda := func() {
		for left := int64(1); left > 0; time.Sleep(20 * time.Millisecond) {
			if left, err = records.ZCard(ctx, desk.agenda()).Result(); err != nil {
				fail(err)
			}
		}
	}

	fmt.Fprintln(out, "A hold ends while no worker is running:")
	bid("clock", "first", 10)
	time.Sleep(desk.hold)

	fmt.Fprintln(out, "Three workers start. Second requests come in time:")
	for range 3 {
		w := &Worker{Desk: desk, Execute: ledger.Execute}
		workers.Go(func() { w.Sweep(ctx, 250*time.Millisecond) })
		if addr != "" {
			workers.Go(func() {
				if err := w.Listen(ctx, opts...); ctx.Err() == nil {
					slog.Warn("carrying on with the sweep alone; see -configure", "error", err)
				}
			})
		}
	}
	bid("lamp", "first", 10)
	bid("lamp", "second", 20)
	bid("vase", "first", 10)
	bid("vase", "second", 5)

	fmt.Fprintln(out, "Second requests come after the hold:")
	bid("chair", "first", 10)
	bid("mirror", "first", 10)
	awaitEmptyAgenda()
	bid("chair", "second", 20)
	bid("mirror", "second", 5)
	awaitEmptyAgenda()
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}

	fmt.Fprintln(out, "Executed:")
	for _, id := range []string{"clock", "lamp", "vase", "chair", "mirror"} {
		fmt.Fprintf(out, "  %-6s %v\n", id, ledger.Bids(id))
	}
	return nil
}
