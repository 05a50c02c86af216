package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/readthrough/readthrough"
)

const tourNote = `
Redis and Feed count round trips, and SQL counts queries. Feed is the change feed, kept apart
because no read waits for it: each instance renews a lease there about four times a second,
and a write announces its keys there and waits until every instance has them.
`

// A scenario does something with two instances of a service, and says what came of it.
type scenario struct {
	name string
	run  func(ctx context.Context, a, b *Catalog) (result string, err error)
}

var scenarios = []scenario{
	{"A cached row", readCached},
	{"10,000 ids that never existed", readAbsent},
	{"Delete a row", deleteRow},
	{"  then read it 5 times", readDeleted},
	{"1,000 readers of a cold row at once", stampede},
	{"A page of 100 cold ids", readPage},
	{"  the same page again", readPage},
	{"Update a cached row", updateRow},
	{"  then read it on instance 2", readOnSecond(3)},
	{"Insert a row", insertRow},
	{"  then read it on instance 2", readOnSecond(sampleSize + 1)},
}

// tour runs the scenarios on a new sample database, and prints what each cost.
func tour(ctx context.Context, out io.Writer, db *DB, rdb *redis.Client) error {
	var trips meter
	rdb.AddHook(&trips)
	patient := readthrough.WithRedisTimeout(10 * time.Second) // so that a busy machine doesn't turn hits into queries
	a, err := NewCatalog(db, rdb, patient)
	if err != nil {
		return err
	}
	defer a.Close()
	b, err := NewCatalog(db, rdb, patient)
	if err != nil {
		return err
	}
	defer b.Close()

	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	const warm = sampleSize / 2
	if err := a.byID.Warm(ctx, db.Repo().ids(ctx, "SELECT id FROM products WHERE id <= $1", warm)); err != nil {
		return fmt.Errorf("warming the cache: %w", err)
	}
	fmt.Fprintf(out, "Two instances share %d products in SQLite and a Bloom filter. The first %d are cached.\n\n", sampleSize, warm)

	const row = "%-36s %5v %5v %5v  %s\n"
	fmt.Fprintf(out, row, "", "Redis", "SQL", "Feed", "Result")
	for _, s := range scenarios {
		if err := errors.Join(a.byID.WaitReady(ctx), b.byID.WaitReady(ctx)); err != nil {
			return fmt.Errorf("waiting for the filter: %w", err)
		}
		trips.other.Store(0)
		trips.feed.Store(0)
		db.Queries.Store(0)
		result, err := s.run(ctx, a, b)
		if err != nil {
			return fmt.Errorf("scenario %q: %w", s.name, err)
		}
		fmt.Fprintf(out, row, s.name, trips.other.Load(), db.Queries.Load(), trips.feed.Load(), result)
	}
	_, err = io.WriteString(out, tourNote)
	return err
}

func describe(p Product, err error) (string, error) {
	return fmt.Sprintf("%s, %d cents", p.Name, p.Price), err
}

func readCached(ctx context.Context, a, _ *Catalog) (string, error) { return describe(a.Get(ctx, 1)) }

func readAbsent(ctx context.Context, a, _ *Catalog) (string, error) {
	before := a.byID.Stats().Rejected
	for i := range int64(10_000) {
		if err := wantAbsent(ctx, a, 1_000_000+i); err != nil {
			return "", err
		}
	}
	return fmt.Sprintf("%d stopped by the filter", a.byID.Stats().Rejected-before), nil
}

func deleteRow(ctx context.Context, a, _ *Catalog) (string, error) {
	return "committed", a.Delete(ctx, 2)
}

func readDeleted(ctx context.Context, a, _ *Catalog) (string, error) {
	before := a.byID.Stats().NullHits
	for range 5 {
		if err := wantAbsent(ctx, a, 2); err != nil {
			return "", err
		}
	}
	return fmt.Sprintf("not found, %d times from the cache", a.byID.Stats().NullHits-before), nil
}

func wantAbsent(ctx context.Context, c *Catalog, id int64) error {
	switch _, err := c.Get(ctx, id); {
	case errors.Is(err, readthrough.ErrNotFound):
		return nil
	case err == nil:
		return fmt.Errorf("product %d should not exist", id)
	default:
		return err
	}
}

func stampede(ctx context.Context, a, b *Catalog) (string, error) {
	var readers errgroup.Group
	got, start := make([]Product, 1000), make(chan struct{})
	for i := range got {
		readers.Go(func() (err error) {
			<-start
			got[i], err = []*Catalog{a, b}[i%2].Get(ctx, sampleSize)
			return err
		})
	}
	close(start)
	err := readers.Wait()
	same := 0
	for _, p := range got {
		if p == got[0] {
			same++
		}
	}
	return fmt.Sprintf("%d got %s", same, got[0].Name), err
}

func readPage(ctx context.Context, a, _ *Catalog) (string, error) {
	ids := make([]int64, 100)
	for i := range ids {
		ids[i] = int64(sampleSize - 200 + i)
	}
	list, err := a.List(ctx, ids)
	return fmt.Sprintf("%d products", len(list)), err
}

func updateRow(ctx context.Context, a, _ *Catalog) (string, error) {
	p := Product{ID: 3, Name: "Product 3", Category: "books", Price: 50}
	return describe(p, a.Update(ctx, p))
}

func insertRow(ctx context.Context, a, _ *Catalog) (string, error) {
	return describe(a.Create(ctx, Product{Name: "Lamp", Category: "tools", Price: 1999}))
}

func readOnSecond(id int64) func(context.Context, *Catalog, *Catalog) (string, error) {
	return func(ctx context.Context, _, b *Catalog) (string, error) { return describe(b.Get(ctx, id)) }
}
