package cachetest_test

import (
	"context"
	"errors"
	"iter"
	"testing"
	"time"

	"github.com/readthrough/readthrough"
	"github.com/readthrough/readthrough/cachetest"
)

func findName(_ context.Context, id string) (string, error) {
	if id != "7" {
		return "", readthrough.ErrNotFound
	}
	return "Ada", nil
}

func listIDs(context.Context) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) { yield("7", nil) }
}

func TestNameIsCachedForItsTTL(t *testing.T) {
	names, env := cachetest.New(t, findName, readthrough.WithTTL(time.Minute))

	for range 3 {
		if name, err := names.Get(t.Context(), "7"); err != nil || name != "Ada" {
			t.Fatalf("Get = %q, %v", name, err)
		}
	}
	env.Advance(time.Minute)
	if _, cached, _ := names.Peek(t.Context(), "7"); cached || env.Fetches() != 1 {
		t.Errorf("cached = %v after %d fetches, want false after 1", cached, env.Fetches())
	}
}

func wantFetches(t *testing.T, l *readthrough.Loader[string], env *cachetest.Env, want int) {
	t.Helper()
	if name, err := l.Get(t.Context(), "7"); err != nil || name != "Ada" || env.Fetches() != want {
		t.Fatalf("Get = %q, %v after %d fetches, want Ada after %d", name, err, env.Fetches(), want)
	}
}

func TestAdvanceMovesEveryTier(t *testing.T) {
	l, env := cachetest.New(t, findName, readthrough.WithTTL(time.Hour), readthrough.WithLocal(10),
		readthrough.WithLocalTTL(time.Hour), readthrough.WithStaleOnError(time.Hour), readthrough.WithSourceLag(time.Minute))
	wantFetches(t, l, env, 1)
	env.Advance(30 * time.Minute)
	wantFetches(t, l, env, 1)
	env.Advance(30 * time.Minute)
	wantFetches(t, l, env, 2)

	if err := l.Block(t.Context(), time.Hour, "7"); err != nil {
		t.Fatal(err)
	}
	env.Advance(time.Hour)
	wantFetches(t, l, env, 3)

	if err := l.Invalidate(t.Context(), "7"); err != nil {
		t.Fatal(err)
	}
	wantFetches(t, l, env, 4)
	env.Advance(time.Minute)
	wantFetches(t, l, env, 5)
	wantFetches(t, l, env, 5)
}

func TestDownAndUp(t *testing.T) {
	l, env := cachetest.New(t, findName, readthrough.WithLocal(10), readthrough.WithBloom(listIDs, 100, 0.001))
	wantFetches(t, l, env, 1)

	env.Down()
	for i := range 5 {
		wantFetches(t, l, env, 2+i)
	}
	if err := l.Invalidate(t.Context(), "7"); !errors.Is(err, readthrough.ErrInvalidationPending) {
		t.Fatalf("Invalidate = %v, want pending", err)
	}

	env.Up()
	wantFetches(t, l, env, 7)
	wantFetches(t, l, env, 7)
	if _, err := l.Get(t.Context(), "8"); !errors.Is(err, readthrough.ErrNotFound) || env.Fetches() != 7 {
		t.Errorf("Get = %v after %d fetches, want the guard's rejection", err, env.Fetches())
	}
	// A writer would wait out the lease of a follower that is still registered from before the outage.
	if fields, _ := env.Redis.HKeys("rt:{test}:feed"); len(fields) != 3 {
		t.Errorf("the feed has %q, want an epoch, a number and one follower", fields)
	}
}

func TestNewKeyed(t *testing.T) {
	squares, env := cachetest.NewKeyed(t, func(_ context.Context, n int) (int, error) { return n * n, nil })
	if got, err := squares.Get(t.Context(), 12); err != nil || got != 144 || !env.Redis.Exists("rt:test:12") {
		t.Errorf("Get = %d, %v with the keys %q", got, err, env.Redis.Keys())
	}
}

func TestStartServesLoadersMadeElsewhere(t *testing.T) {
	env := cachetest.Start(t)
	for range 2 {
		l, err := readthrough.New(env.Client, "names", findName, env.Option(), readthrough.WithBitmap(listIDs))
		if err != nil {
			t.Fatal(err)
		}
		defer l.Close()
		env.Ready()
		wantFetches(t, l, env, 1)
		if state := l.Stats().Guard; state != readthrough.GuardReady {
			t.Errorf("the guard is %s", state)
		}
	}
}
