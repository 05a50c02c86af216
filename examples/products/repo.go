package main

import (
	"context"
	"database/sql"
	"iter"
	"strconv"
	"strings"
	"sync/atomic"
)

// A Product is a row of the products table.
type Product struct {
	ID       int64  `json:"id"`
	Name     string `json:"name"` // unique
	Category string `json:"category"`
	Price    int64  `json:"price_cents"`
}

const columns = "id, name, category, price"

func (p *Product) fields() []any { return []any{&p.ID, &p.Name, &p.Category, &p.Price} }

// A Repo is the SQL for products, the same on both databases. It knows nothing of the cache.
// A missing row is sql.ErrNoRows.
type Repo struct {
	conn interface {
		QueryContext(context.Context, string, ...any) (*sql.Rows, error)
	}
	queries *atomic.Int64
}

// Get returns one product.
func (r Repo) Get(ctx context.Context, id int64) (Product, error) {
	return first(r.products(ctx, "SELECT "+columns+" FROM products WHERE id = $1", id))
}

// GetMany returns those of the products that exist.
func (r Repo) GetMany(ctx context.Context, ids []int64) (map[int64]Product, error) {
	marks, args := make([]string, len(ids)), make([]any, len(ids))
	for i, id := range ids {
		marks[i], args[i] = "$"+strconv.Itoa(i+1), id
	}
	found := make(map[int64]Product, len(ids))
	for p, err := range r.products(ctx, "SELECT "+columns+" FROM products WHERE id IN ("+strings.Join(marks, ",")+")", args...) {
		if err != nil {
			return nil, err
		}
		found[p.ID] = p
	}
	return found, nil
}

// AllIDs streams the id of every product.
func (r Repo) AllIDs(ctx context.Context) iter.Seq2[int64, error] {
	return r.ids(ctx, "SELECT id FROM products")
}

// IDByName returns the id of the product with exactly that name.
func (r Repo) IDByName(ctx context.Context, name string) (int64, error) {
	return first(r.ids(ctx, "SELECT id FROM products WHERE name = $1", name))
}

// IDsOnPage returns the ids on one page of a category, cheapest first.
func (r Repo) IDsOnPage(ctx context.Context, page Page) (ids []int64, _ error) {
	for id, err := range r.ids(ctx, "SELECT id FROM products WHERE category = $1 ORDER BY price, id LIMIT $2 OFFSET $3",
		page.Category, pageSize, (page.Number-1)*pageSize) {
		if err != nil {
			return nil, err
		}
		ids = append(ids, id)
	}
	return ids, nil
}

// Insert adds p, and returns it with its generated id.
func (r Repo) Insert(ctx context.Context, p Product) (Product, error) {
	return first(r.products(ctx, "INSERT INTO products (name, category, price) VALUES ($1, $2, $3) RETURNING "+columns,
		p.Name, p.Category, p.Price))
}

// Lock returns a product, which no one else can change until the transaction ends.
// It is SELECT FOR UPDATE in a form that SQLite has too.
func (r Repo) Lock(ctx context.Context, id int64) (Product, error) {
	return first(r.products(ctx, "UPDATE products SET price = price WHERE id = $1 RETURNING "+columns, id))
}

// Update replaces the product with p's id, and returns it.
func (r Repo) Update(ctx context.Context, p Product) (Product, error) {
	return first(r.products(ctx, "UPDATE products SET name = $1, category = $2, price = $3 WHERE id = $4 RETURNING "+columns,
		p.Name, p.Category, p.Price, p.ID))
}

// Delete removes a product, and returns what it was.
func (r Repo) Delete(ctx context.Context, id int64) (Product, error) {
	return first(r.products(ctx, "DELETE FROM products WHERE id = $1 RETURNING "+columns, id))
}

func (r Repo) products(ctx context.Context, query string, args ...any) iter.Seq2[Product, error] {
	return scan(ctx, r, (*Product).fields, query, args)
}

func (r Repo) ids(ctx context.Context, query string, args ...any) iter.Seq2[int64, error] {
	return scan(ctx, r, func(id *int64) []any { return []any{id} }, query, args)
}

// scan runs a query and streams its rows.
func scan[T any](ctx context.Context, r Repo, fields func(*T) []any, query string, args []any) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		var row T
		r.queries.Add(1)
		rows, err := r.conn.QueryContext(ctx, query, args...)
		if err != nil {
			yield(row, err)
			return
		}
		defer rows.Close()
		for rows.Next() {
			if err := rows.Scan(fields(&row)...); !yield(row, err) || err != nil {
				return
			}
		}
		if err := rows.Err(); err != nil {
			yield(row, err)
		}
	}
}

func first[T any](rows iter.Seq2[T, error]) (none T, _ error) {
	for row, err := range rows {
		return row, err
	}
	return none, sql.ErrNoRows
}
