// Products caches a table of products, and prints what six kinds of read cost
// in Redis round trips and SQL queries.
//
//	go run ./examples/products
//	go run ./examples/products -redis localhost:6379
//
// [Repo] is the SQL, and [Catalog] puts the cache in front of it.
package main

import (
	"context"
	"flag"
	"log"
	"os"
	"os/signal"
	"syscall"

	"github.com/readthrough/readthrough/examples/internal/demo"
)

func main() {
	addr := flag.String("redis", "", demo.Usage)
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, *addr)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, addr string) error {
	rdb, stop, err := demo.Redis(ctx, addr)
	if err != nil {
		return err
	}
	defer stop()
	db, err := OpenSample(ctx)
	if err != nil {
		return err
	}
	defer db.Close()
	return tour(ctx, os.Stdout, db, rdb)
}
