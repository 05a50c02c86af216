package main

import (
	"strings"
	"testing"

	"github.com/readthrough/readthrough/expiry"
	"github.com/readthrough/readthrough/internal/redistest"
)

func TestDemonstration(t *testing.T) {
	t.Parallel()
	const want = `Executed:
  clock  [10]
  lamp   [20]
  vase   [10]
  chair  [10 20]
  mirror [10]
`
	check := func(t *testing.T, addr string, opts ...expiry.Option) {
		t.Parallel()
		var out strings.Builder
		if err := run(t.Context(), &out, addr, opts...); err != nil || !strings.HasSuffix(out.String(), want) {
			t.Fatalf("got error %v and output\n%s\nwant it to end with\n%s", err, &out, want)
		}
	}
	t.Run("embedded", func(t *testing.T) { check(t, "") })
	t.Run("Redis", func(t *testing.T) { check(t, redistest.Start(t).Addr, expiry.WithConfigure()) })
	t.Run("Redis without events", func(t *testing.T) { check(t, redistest.Start(t).Addr) })
}
