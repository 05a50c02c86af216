package codec_test

import (
	"math/big"
	"net/netip"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/readthrough/readthrough/internal/codec"
)

// isolated edits the original, and then many thawed copies at once.
func isolated[T any](c codec.Codec, build func() T, edit func(T)) func(*testing.T) {
	return func(t *testing.T) {
		value := build()
		values, data := encode(t, c, value)
		thaw, _ := values.Freeze(value, data)
		edit(value)
		var wg sync.WaitGroup
		for range 4 {
			wg.Go(func() { edit(must(thaw())) })
		}
		wg.Wait()
		wantEqual(t, must(thaw()), build())
	}
}

func TestThawedCopiesShareNothing(t *testing.T) {
	ints := func() []int { return []int{1} }
	cases{
		"every kind": isolated(nil, func() *everything { return new(full()) }, scribble),
		"embedded pointer": isolated(nil,
			func() order { return order{model: &model{ID: 1}} }, func(o order) { o.ID++ }),
		"private state": isolated(nil,
			func() numeric { return numeric{Int: big.NewInt(5)} }, func(n numeric) { n.Int.SetInt64(6) }),
		"pointer to zero private state": isolated(nil,
			func() numeric { return numeric{Int: new(big.Int)} }, func(n numeric) { n.Int.SetInt64(6) }),
		"JSON":         isolated(codec.JSON, ints, func(s []int) { s[0]++ }),
		"custom codec": isolated(trusting{}, ints, func(s []int) { s[0]++ }),
	}.run(t)
}

func TestThawedEmptySlicesShareNoCapacity(t *testing.T) {
	value := make([]int, 0, 4)
	values, data := encode(t, nil, value)
	thaw, _ := values.Freeze(value, data)
	wantEqual(t, cap(must(thaw())), 0)
}

func TestImmutableValueThawsWithoutAllocating(t *testing.T) {
	type row struct {
		Name string
		At   time.Time
		From netip.Addr
	}
	value := row{"n", noon, netip.IPv6Loopback()}
	for _, c := range []codec.Codec{nil, codec.JSON, trusting{}} {
		values, data := encode(t, c, value)
		thaw, _ := values.Freeze(value, data)
		wantEqual(t, testing.AllocsPerRun(100, func() { _, _ = thaw() }), 0.0)
	}
}

func estimated[T any](value T) func(*testing.T) {
	return func(t *testing.T) {
		live := func() float64 {
			var m runtime.MemStats
			runtime.GC()
			runtime.GC() // empties sync.Pools
			runtime.ReadMemStats(&m)
			return float64(m.HeapAlloc)
		}
		values, data := encode(t, nil, value)
		thaws, estimate := make([]func() (T, error), 500), 0
		before := live()
		for i := range thaws {
			data := strings.Clone(data)
			thaws[i], estimate = values.Freeze(must(values.Decode(data)), data)
		}
		actual := (live() - before) / float64(len(thaws))
		runtime.KeepAlive(thaws)
		if ratio := float64(estimate) / actual; ratio < 1/1.5 || ratio > 1.5 {
			t.Errorf("estimated %d bytes, measured %.0f", estimate, actual)
		}
	}
}

func TestFreezeEstimatesTheHeap(t *testing.T) {
	table := map[string]int{}
	for i := range 120 {
		table[strconv.Itoa(i)] = i
	}
	cases{
		"string":     estimated(strings.Repeat("x", 100)),
		"struct":     estimated(newProduct(1)),
		"slice":      estimated(newProducts(20)),
		"map":        estimated(table),
		"every kind": estimated(full()),
		"decoded":    estimated(blob{make([]byte, 500)}),
	}.run(t)
}
