package main

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/readthrough/readthrough"
)

const writeTimeout = 20 * time.Second

// A Catalog is a [Repo] behind the cache. A product is cached once, under its id: names and pages hold only ids.
//
// An error that matches [readthrough.ErrInvalidationPending] means that the write happened.
type Catalog struct {
	db     *DB
	byID   *readthrough.Keyed[int64, Product]
	byName *readthrough.Loader[int64]
	pages  *readthrough.Keyed[Page, []int64]
}

// NewCatalog returns a Catalog whose three Loaders all take opts.
func NewCatalog(db *DB, rdb redis.UniversalClient, opts ...readthrough.Option) (*Catalog, error) {
	repo, common := db.Repo(), readthrough.WithOptions(opts...)
	byID, err := readthrough.NewKeyed(rdb, db.CacheName, repo.Get, common,
		readthrough.WithBatchFetch(repo.GetMany),
		readthrough.WithBloom(repo.AllIDs, sampleSize*2, 0.01))
	if err != nil {
		return nil, err
	}
	byName, err := readthrough.New(rdb, db.CacheName+".names", repo.IDByName, common)
	if err != nil {
		return nil, errors.Join(err, byID.Close())
	}
	pages, err := readthrough.NewKeyed(rdb, db.CacheName+".pages", repo.IDsOnPage, common,
		readthrough.WithTags(func(p Page) []string { return []string{p.Category} }))
	if err != nil {
		return nil, errors.Join(err, byID.Close(), byName.Close())
	}
	return &Catalog{db, byID, byName, pages}, nil
}

// Close closes the Loaders, and reports invalidations that never landed.
func (c *Catalog) Close() error {
	return errors.Join(c.byID.Close(), c.byName.Close(), c.pages.Close())
}

// Get returns one product.
func (c *Catalog) Get(ctx context.Context, id int64) (Product, error) {
	return c.byID.Get(ctx, id)
}

// List returns products in the order of ids, without those that are absent or blocked.
func (c *Catalog) List(ctx context.Context, ids []int64) ([]Product, error) {
	found, err := c.byID.GetMany(ctx, ids)
	if err != nil {
		return nil, err
	}
	var list []Product
	for _, id := range ids {
		if p, ok := found[id]; ok {
			list = append(list, p)
		}
	}
	return list, nil
}

// Named returns the product with exactly that name.
func (c *Catalog) Named(ctx context.Context, name string) (Product, error) {
	id, err := c.byName.Get(ctx, name)
	if err != nil {
		return Product{}, err
	}
	p, err := c.byID.Get(ctx, id)
	if err == nil && p.Name != name { // renamed between the two reads
		return Product{}, readthrough.ErrNotFound
	}
	return p, err
}

// Page returns one page of a category, cheapest first.
func (c *Catalog) Page(ctx context.Context, page Page) ([]Product, error) {
	ids, err := c.pages.Get(ctx, page)
	if err != nil {
		return nil, err
	}
	list, err := c.List(ctx, ids)
	moved := func(p Product) bool { return p.Category != page.Category } // between the two reads
	return slices.DeleteFunc(list, moved), err
}

// Create adds p, and returns it with its id.
func (c *Catalog) Create(ctx context.Context, p Product) (created Product, err error) {
	err = c.write(ctx, func(ctx context.Context, tx Repo) error {
		if created, err = tx.Insert(ctx, p); err != nil {
			return err
		}
		return c.invalidate(ctx, created)
	})
	return created, err
}

// Update replaces the product with p's id.
func (c *Catalog) Update(ctx context.Context, p Product) error {
	return c.write(ctx, func(ctx context.Context, tx Repo) error {
		// Only a locked row tells which name is being replaced. Read any earlier,
		// it could miss a concurrent rename, whose name would then stay cached.
		old, err := tx.Lock(ctx, p.ID)
		if err != nil {
			return err
		}
		if _, err := tx.Update(ctx, p); err != nil {
			return err
		}
		return errors.Join(c.invalidate(ctx, old), c.invalidate(ctx, p))
	})
}

// Delete removes a product.
func (c *Catalog) Delete(ctx context.Context, id int64) error {
	return c.write(ctx, func(ctx context.Context, tx Repo) error {
		old, err := tx.Delete(ctx, id)
		if err != nil {
			return err
		}
		return c.invalidate(ctx, old)
	})
}

// write runs a transaction inside a Write. It carries on if the caller hangs up:
// a commit that was abandoned on its way could land after the invalidation.
func (c *Catalog) write(ctx context.Context, change func(context.Context, Repo) error) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), writeTimeout)
	defer cancel()
	return c.byID.Write(ctx, func(ctx context.Context) error {
		return c.db.Transact(ctx, func(tx Repo) error { return change(ctx, tx) })
	})
}

// invalidate names everything that shows p. Under a Write's context it joins that
// Write: the keys are held from now, before the commit, and cleared after it.
func (c *Catalog) invalidate(ctx context.Context, p Product) error {
	return errors.Join(
		c.byID.Invalidate(ctx, p.ID),
		c.byName.Invalidate(ctx, p.Name),
		c.pages.InvalidateTags(ctx, p.Category))
}
