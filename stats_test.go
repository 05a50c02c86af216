package readthrough_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/readthrough/readthrough"
)

// A journal is an Observer that writes down what it hears.
type journal struct {
	mu    sync.Mutex
	lines []string
}

func (j *journal) note(words ...any) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.lines = append(j.lines, strings.TrimSpace(fmt.Sprintln(words...)))
}

func (j *journal) Attach(name string, stats func() readthrough.Stats) readthrough.Hooks {
	j.note("attach", name, stats().Guard)
	return readthrough.Hooks{
		Read: func(_ context.Context, key string, o readthrough.Outcome) { j.note(key, o) },
		Begin: func(ctx context.Context, op readthrough.Op, keys int) (context.Context, func(error)) {
			j.note(op, keys, "in", ctx.Value(j))
			return context.WithValue(ctx, j, op), func(err error) { j.note("end", op, err) }
		},
		Detach: func() { j.note("detach") },
	}
}

func TestObserverHearsNestedOperations(t *testing.T) {
	w, j := miniWorld(t), new(journal)
	a := w.start(readthrough.WithObserver(j))
	a.want("k", absent)
	a.wantMany([]string{"k"}, 0)
	must(t, a.write(func(ctx context.Context) { must(t, a.Invalidate(ctx, "a", "b")) }, "k"))
	must(t, a.Close())
	equal(t, "the journal", strings.Join(j.lines, "\n"), `attach t off
get 1 in <nil>
fetch 1 in get
end fetch <nil>
k absent
end get readthrough: not found
get_many 1 in <nil>
k null_hit
end get_many <nil>
write 1 in <nil>
invalidate 2 in write
end invalidate <nil>
end write <nil>
detach`)
}

func TestEachReadCountsOnce(t *testing.T) {
	w := miniWorld(t)
	w.db.fill(5)
	c := &clock{w: w}
	a := c.start(withLocal, readthrough.WithBitmap(w.db.keys), readthrough.WithStaleOnError(time.Hour), readthrough.WithGuardRebuild(24*time.Hour))
	c.start().want("1", "v1")
	must(t, a.Block(t.Context(), time.Hour, "2"))
	a.wantMany([]string{"0", "1", "2", "9", "none"}, 2)
	a.wantMany([]string{"0", "none"}, 1)
	a.begin(readthrough.Bypass(t.Context()), "0").want("v0")
	c.advance(70 * time.Minute)
	w.db.failWith(errDatabase)
	a.want("0", "v0")
	a.want("3", errDatabase)

	s := a.Stats()
	equal(t, "outcomes", len(maps.Collect(s.Reads())), 10)
	for outcome, n := range s.Reads() {
		equal(t, outcome.String(), n, 1)
	}
	equal(t, "totals", fmt.Sprint(s.Hits(), s.Misses(), s.Fetches, s.FetchErrors, s.FetchTime > 0, s.GuardKeys), "3 4 5 2 true 5")
}

func TestLogIsRateLimitedAndHoldsNoValues(t *testing.T) {
	w := miniWorld(t)
	var log bytes.Buffer
	a := open(w, constant[any]([]any{"secret", func() {}}), readthrough.WithLogger(slog.New(slog.NewTextHandler(&log, nil))))
	a.cut()
	for range 100 {
		_, err := a.Get(t.Context(), "secret")
		must(t, err)
	}
	must(t, a.Close())
	if text := log.String(); strings.Count(text, "\n") > 6 || !strings.Contains(text, "loader=t") || strings.Contains(text, "secret") {
		t.Errorf("the log is:\n%s", text)
	}
}
