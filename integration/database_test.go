package integration

import (
	"context"
	"iter"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/readthrough/readthrough"
)

// Keys are integers, so that every guard takes them. The three groups share no tag and no prefix.
var (
	busyKeys   = keyRange(100, 30) // traffic reads and writes these
	quietKeys  = keyRange(200, 30) // traffic leaves these to the test
	absentKeys = keyRange(900, 10) // these start with no row
	allKeys    = slices.Concat(busyKeys, quietKeys, absentKeys)
)

func keyRange(first, n int) (keys []string) {
	for i := range n {
		keys = append(keys, strconv.Itoa(first+i))
	}
	return keys
}

func tagOf(key string) string    { return key[:1] + "x" + key[2:] }
func prefixOf(key string) string { return key[:2] }

func keysWhere(match func(key string) bool) []string {
	return slices.DeleteFunc(slices.Clone(allKeys), func(key string) bool { return !match(key) })
}

type row struct {
	Key     string
	Version int
}

// A database holds a version of each of allKeys, and the key's history.
type database struct {
	histories map[string]*history

	mu       sync.Mutex
	versions map[string]int
	exists   map[string]bool
	dawdle   func(context.Context) // runs between a query's reading and its returning
}

// newDatabase returns a database that checks its histories when the test ends.
func newDatabase(t *testing.T) *database {
	db := &database{histories: map[string]*history{}, versions: map[string]int{}, exists: map[string]bool{}}
	db.dawdle = func(ctx context.Context) { nap(ctx, 5*time.Millisecond) }
	for _, key := range allKeys {
		db.histories[key] = new(history)
	}
	db.commit(upsert, slices.Concat(busyKeys, quietKeys)...)
	db.promise(cleared, allKeys...)("set-up")
	t.Cleanup(func() {
		wrong := keysWhere(func(key string) bool { return db.histories[key].check() != nil })
		if len(wrong) > 0 {
			t.Errorf("wrong reads of %d keys; key %s: %v", len(wrong), wrong[0], db.histories[wrong[0]].check())
		}
	})
	return db
}

// nap sleeps for a random time below longest.
func nap(ctx context.Context, longest time.Duration) { sleep(ctx, rand.N(longest)) }

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}

// A statement says whether a row exists after it.
type statement func(existed bool) bool

func upsert(bool) bool         { return true }
func update(existed bool) bool { return existed }
func remove(bool) bool         { return false }

func (db *database) commit(s statement, keys ...string) {
	db.mu.Lock()
	defer db.mu.Unlock()
	for _, key := range keys {
		db.versions[key]++
		e := event{deleted, db.versions[key], "database"}
		if db.exists[key] = s(db.exists[key]); db.exists[key] {
			e.kind = stored
		}
		db.histories[key].change(e)
	}
}

// promise is called before an invalidation, and kept once that has returned nil: from then on, no read may return
// anything older than the keys' present versions.
func (db *database) promise(kind eventKind, keys ...string) (kept func(by string)) {
	db.mu.Lock()
	defer db.mu.Unlock()
	versions := map[string]int{}
	for _, key := range keys {
		versions[key] = db.versions[key]
	}
	return func(by string) {
		for key, version := range versions {
			db.histories[key].change(event{kind, version, by})
		}
	}
}

func (db *database) setDawdle(dawdle func(context.Context)) {
	db.mu.Lock()
	defer db.mu.Unlock()
	db.dawdle = dawdle
}

func (db *database) fetchMany(ctx context.Context, keys []string) (map[string]row, error) {
	db.mu.Lock()
	rows, dawdle := map[string]row{}, db.dawdle
	for _, key := range keys {
		if db.exists[key] {
			rows[key] = row{key, db.versions[key]}
		}
	}
	db.mu.Unlock()
	dawdle(ctx)
	return rows, ctx.Err()
}

func (db *database) fetch(ctx context.Context, key string) (row, error) {
	rows, err := db.fetchMany(ctx, []string{key})
	if _, found := rows[key]; !found && err == nil {
		err = readthrough.ErrNotFound
	}
	return rows[key], err
}

func (db *database) keys(ctx context.Context) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		rows, err := db.fetchMany(ctx, allKeys)
		if err != nil {
			yield("", err)
			return
		}
		for key := range rows {
			if !yield(key, nil) {
				return
			}
		}
	}
}

// A guard makes the option for one kind of guard.
type guard func(*database) readthrough.Option

func bloom(db *database) readthrough.Option  { return readthrough.WithBloom(db.keys, 1000, 1e-6) }
func bitmap(db *database) readthrough.Option { return readthrough.WithBitmap(db.keys) }
func index(db *database) readthrough.Option  { return readthrough.WithIndex(db.keys) }

var guards = map[string]guard{"bloom": bloom, "bitmap": bitmap, "index": index}
