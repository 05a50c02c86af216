package expiry_test

import (
	"context"
	"fmt"
	"log/slog"
	"strconv"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/readthrough/readthrough/expiry"
)

func ExampleListen() {
	server, err := miniredis.Run()
	if err != nil {
		panic(err)
	}
	defer server.Close()
	rdb := redis.NewClient(&redis.Options{Addr: server.Addr()})
	defer rdb.Close()
	ctx, stop := context.WithCancel(context.Background())
	defer stop()

	cancelOrder := func(_ context.Context, id int) {
		fmt.Println("order", id, "was not paid in time")
		stop()
	}
	cancelOverdueOrders := func(context.Context, expiry.Gap) {
		fmt.Println("looking for overdue orders in the database")
		// miniredis sends no expiry events. This is the one that Redis would send.
		rdb.Publish(ctx, "__keyevent@0__:expired", "unpaid:42")
	}

	// When the key "unpaid:42" expires, cancelOrder gets the int 42.
	err = expiry.Listen(ctx, rdb, "unpaid:", strconv.Atoi, cancelOrder,
		expiry.WithGapHandler(cancelOverdueOrders))
	if ctx.Err() == nil {
		slog.Error("not listening for unpaid orders", "error", err)
	}
	// Output:
	// looking for overdue orders in the database
	// order 42 was not paid in time
}
