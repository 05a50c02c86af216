package readthrough_test

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/readthrough/readthrough"
)

func constant[T any](value T) func(context.Context, string) (T, error) {
	return func(context.Context, string) (T, error) { return value, nil }
}

func TestCallersNeverShareMemory(t *testing.T) {
	onBoth(t, func(w *world) {
		source, fetch := []int{1}, newGate(w.T)
		a := open(w, func(ctx context.Context, _ string) ([]int, error) {
			fetch.pass(ctx)
			return source, nil
		}, readthrough.WithLocal(10))
		a.ready()
		readers := []reading{a.begin(w.Context(), "k"), a.begin(w.Context(), "k")}
		a.joined(1)
		fetch.open()
		for i := range 5 { // two waiters, then local hits
			if i >= len(readers) {
				readers = append(readers, a.begin(w.Context(), "k"))
			}
			got := receive(w.T, readers[i].result).([]int)
			equal(w.T, "the value", got[0], 1)
			got[0]++
		}
		equal(w.T, "the fetch's own slice", source[0], 1)
	})
}

func TestAnotherShapeIsAMissAndInvalidationsReachBoth(t *testing.T) {
	type (
		v1        struct{ Name, City string }
		added     struct{ Name, City, Zip string }
		renamed   struct{ Name, Town string }
		reordered struct{ City, Name string }
	)
	onBoth(t, func(w *world) {
		old := open(w, constant(v1{"n", "c"}), readthrough.WithLocal(10))
		old.ready()
		old.want("k", v1{"n", "c"})
		open(w, constant(added{"n", "c", "z"})).want("k", added{"n", "c", "z"})
		open(w, constant(v1{"n", "c"})).want("k", v1{"n", "c"})
		open(w, constant(renamed{"x", "t"})).want("k", renamed{"x", "t"})
		open(w, constant(v1{"n", "c"})).want("k", v1{"n", "c"})
		next := open(w, constant(reordered{"c", "n"}))
		next.want("k", reordered{"c", "n"})

		old.invalidate("k")
		equal(w.T, "stored", w.stored("k"), false)
		old.want("k", v1{"n", "c"})
		next.invalidate("k")
		old.want("k", v1{"n", "c"})
		equal(w.T, "fetches", old.Stats().Fetches, 3)
	})
}

func TestDamagedOrForeignEntryIsRepaired(t *testing.T) {
	onBoth(t, func(w *world) {
		w.db.set("k", "value")
		a := w.start()
		a.want("k", "value")
		good := w.admin.Get(w.Context(), "rt:t:k").Val()

		damage := [][]any{{"hset", "rt:t:k", "f", "v"}, {"lpush", "rt:t:k", "v"}}
		contents := []string{"", "hello", `{"a":1}`, good + "x", "\xF9", "\xFA", "\xFA" + strings.Repeat("x", 22),
			"\xFAW12345678" + "0000000000001", "\xF9" + good[1:], "\xF6" + good[1:]}
		for i := range len(good) {
			contents = append(contents, good[:i], good[:i]+string([]byte{good[i] ^ 1<<(i%8)})+good[i+1:])
		}
		for _, content := range contents {
			damage = append(damage, []any{"set", "rt:t:k", content})
		}
		for i, cmd := range damage {
			w.admin.Del(w.Context(), "rt:t:k")
			must(w.T, w.admin.Do(w.Context(), cmd...).Err())
			a.want("k", "value")
			a.want("k", "value")
			if got := w.db.count("k") - 1 - i; got != 1 || w.ttl("k") <= 0 {
				w.Fatalf("%q: %d fetches and a TTL of %v, want one and a repair", cmd, got, w.ttl("k"))
			}
		}
	})
}

func TestLargeValues(t *testing.T) {
	onBoth(t, func(w *world) {
		random := make([]byte, 1<<20)
		_, _ = rand.Read(random)
		a := w.start()
		for _, c := range []struct {
			key, value     string
			fetches, bytes int
		}{
			{"repetitive", strings.Repeat("abc", 1<<20), 1, 10_000},
			{"random", string(random), 1, 1<<20 + 100},
			{"over the limit", strings.Repeat("x", 16<<20+1), 2, 0},
		} {
			w.db.set(c.key, c.value)
			a.want(c.key, c.value)
			a.want(c.key, c.value)
			w.wantFetches(c.key, c.fetches)
			if n := w.admin.StrLen(w.Context(), "rt:t:"+c.key).Val(); n > int64(c.bytes) {
				w.Errorf("%s: the entry has %d bytes, want at most %d", c.key, n, c.bytes)
			}
		}
	})
}

type unreadable struct{}

func (unreadable) Marshal(v any) ([]byte, error) { return json.Marshal(v) }
func (unreadable) Unmarshal([]byte, any) error   { return errDatabase }

func TestValueThatCannotBeCopiedGoesToOneWaiter(t *testing.T) {
	type node struct{ Next *node }
	for name, c := range map[string]struct {
		cyclic bool
		opt    readthrough.Option
	}{"encoding": {cyclic: true}, "decoding": {opt: readthrough.WithCodec(unreadable{})}} {
		t.Run(name, func(t *testing.T) {
			onBoth(t, func(w *world) {
				var fetches atomic.Int32
				fetch := newGate(w.T)
				a := open(w, func(ctx context.Context, _ string) (*node, error) {
					fetches.Add(1)
					fetch.pass(ctx)
					n := &node{}
					if c.cyclic {
						n.Next = n
					}
					return n, nil
				}, c.opt)
				readers := []reading{a.begin(w.Context(), "k"), a.begin(w.Context(), "k"), a.begin(w.Context(), "k")}
				a.joined(2)
				fetch.open()
				distinct := map[*node]bool{}
				for _, r := range readers {
					distinct[receive(w.T, r.result).(*node)] = true
				}
				equal(w.T, "values and fetches", [2]int{len(distinct), int(fetches.Load())}, [2]int{3, 3})
			})
		})
	}
}

type model struct {
	ID      int64
	Name    string `json:"-"`
	Raw     []byte
	Price   *float32
	Tags    []string
	Counts  map[string][]uint16
	Flags   [3]bool
	Created time.Time
	Extra   any
	Parent  *model
}

func drawModel(t *rapid.T, depth int) model {
	zone := rapid.SampledFrom([]*time.Location{time.UTC, time.Local, time.FixedZone("X", -3600)}).Draw(t, "zone")
	m := model{
		ID:      rapid.Int64().Draw(t, "id"),
		Name:    string(rapid.SliceOf(rapid.Byte()).Draw(t, "name")) + strings.Repeat("x", rapid.IntRange(0, 2000).Draw(t, "pad")),
		Price:   rapid.Ptr(rapid.Float32(), true).Draw(t, "price"),
		Flags:   rapid.Make[[3]bool]().Draw(t, "flags"),
		Created: time.Unix(rapid.Int64Range(-1e10, 1e10).Draw(t, "seconds"), rapid.Int64Range(0, 1e9-1).Draw(t, "nanos")).In(zone),
		Extra:   rapid.SampledFrom([]any{nil, 1, int8(1), 1.0, "s", []any{}, map[string]any{"a": []any{nil, true}}}).Draw(t, "extra"),
	}
	if rapid.Bool().Draw(t, "not nil") {
		m.Raw, m.Tags = rapid.SliceOf(rapid.Byte()).Draw(t, "raw"), rapid.SliceOf(rapid.String()).Draw(t, "tags")
		m.Counts = rapid.Make[map[string][]uint16]().Draw(t, "counts")
	}
	if depth > 0 && rapid.Bool().Draw(t, "has parent") {
		m.Parent = new(drawModel(t, depth-1))
	}
	return m
}

func TestHitEqualsTheFetchedValue(t *testing.T) {
	onBoth(t, func(w *world) {
		var row atomic.Pointer[model]
		fetch := func(context.Context, string) (model, error) { return *row.Swap(nil), nil } // once per row
		a, b := open(w, fetch), open(w, fetch, readthrough.WithLocal(10))
		b.ready()
		rapid.Check(w.T, func(t *rapid.T) {
			want := drawModel(t, 2)
			row.Store(&want)
			a.invalidate("k")
			for i, in := range []*instance[model]{a, a, b, b} { // a miss, Redis twice, the local tier
				if got, err := in.Get(w.Context(), "k"); err != nil || !reflect.DeepEqual(got, want) {
					t.Fatalf("read %d = %+v, %v, want %+v", i, got, err, want)
				}
			}
		})
	})
}
