package main

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

const sampleSize = 1000

// A DB is a SQLite or PostgreSQL database with the products table.
type DB struct {
	// CacheName is drawn when the tables are made, and kept with them. So instances on one database share
	// a cache, and a new database never meets the entries or the filter of an old one.
	CacheName string
	Queries   atomic.Int64 // statements sent by a Repo

	pool *sql.DB
	dir  string // of a temporary database
}

// OpenSample makes a temporary SQLite database with products 1 to sampleSize.
func OpenSample(ctx context.Context) (*DB, error) {
	dir, err := os.MkdirTemp("", "products")
	if err != nil {
		return nil, err
	}
	pool, err := sql.Open("sqlite", filepath.Join(dir, "db")+"?_journal_mode=WAL&_sync=OFF&_busy_timeout=30000&_txlock=immediate")
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	db := &DB{pool: pool, dir: dir}
	if err = db.prepare(ctx, "INTEGER PRIMARY KEY AUTOINCREMENT"); err == nil {
		_, err = pool.ExecContext(ctx, `
			WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < $1)
			INSERT INTO products SELECT i, 'Product ' || i, '["books","games","tools"]' ->> (i % 3), 100 + i FROM n`,
			sampleSize)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("preparing SQLite: %w", err), db.Close())
	}
	return db, nil
}

// OpenPostgres connects to the database at url, and makes the tables if they are missing.
func OpenPostgres(ctx context.Context, url string) (*DB, error) {
	config, err := pgx.ParseConfig(url)
	if err != nil {
		return nil, fmt.Errorf("want a URL such as postgres://user@host/database: %w", err)
	}
	db := &DB{pool: stdlib.OpenDB(*config)}
	if err := db.prepare(ctx, "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY"); err != nil {
		return nil, errors.Join(fmt.Errorf("preparing PostgreSQL: %w", err), db.Close())
	}
	return db, nil
}

func (db *DB) prepare(ctx context.Context, idType string) error {
	db.pool.SetMaxOpenConns(16)
	db.pool.SetMaxIdleConns(16)
	if _, err := db.pool.ExecContext(ctx, `
		CREATE TABLE IF NOT EXISTS products (
			id       `+idType+`,
			name     TEXT NOT NULL CONSTRAINT products_name_key UNIQUE,
			category TEXT NOT NULL,
			price    BIGINT NOT NULL);
		CREATE INDEX IF NOT EXISTS products_category ON products (category, price, id);
		CREATE TABLE IF NOT EXISTS products_cache (id INTEGER PRIMARY KEY, name TEXT NOT NULL)`); err != nil {
		return err
	}
	return db.pool.QueryRowContext(ctx, `
		INSERT INTO products_cache VALUES (1, $1) ON CONFLICT (id) DO UPDATE SET id = 1 RETURNING name`,
		"products-"+rand.Text()[:10]).Scan(&db.CacheName)
}

// Repo returns a Repo that works outside any transaction.
func (db *DB) Repo() Repo { return Repo{db.pool, &db.Queries} }

// Transact commits what f does, unless f fails.
func (db *DB) Transact(ctx context.Context, f func(Repo) error) error {
	tx, err := db.pool.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // does nothing after the commit
	if err := f(Repo{tx, &db.Queries}); err != nil {
		return err
	}
	return tx.Commit()
}

// Close closes the connections, and removes a temporary database.
func (db *DB) Close() error { return errors.Join(db.pool.Close(), os.RemoveAll(db.dir)) }

// takenField returns the field whose unique constraint err reports, or "".
func takenField(err error) string {
	if e, ok := errors.AsType[*pgconn.PgError](err); ok && e.Code == "23505" && e.ConstraintName == "products_name_key" {
		return "name"
	}
	// SQLite doesn't name the constraint, but there is only one: primary keys have a code of their own.
	if e, ok := errors.AsType[*sqlite.Error](err); ok && e.Code() == sqlite3.SQLITE_CONSTRAINT_UNIQUE {
		return "name"
	}
	return ""
}
