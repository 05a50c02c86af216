package redistest

import (
	"errors"
	"io"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
)

// Missing ends a test that needs something which is not installed; hint says
// how to get it. The test is skipped, except under CI=true, where it fails so
// that a broken set-up can't pass for a green run.
func Missing(t testing.TB, hint string) {
	t.Helper()
	if ci, _ := strconv.ParseBool(os.Getenv("CI")); ci {
		t.Fatal(hint)
	}
	t.Skip(hint)
}

// Start is [Launch] for a test: the server and its files go when the test ends.
func Start(t testing.TB, args ...string) *Server {
	t.Helper()
	return start(t, t.TempDir(), nil, args)
}

func start(t testing.TB, dir string, lead, args []string) *Server {
	t.Helper()
	s, err := launch(dir, lead, args, randomPort)
	if errors.Is(err, ErrNotInstalled) {
		Missing(t, err.Error())
	}
	must(t, err)
	t.Cleanup(s.Kill)
	return s
}

// Client returns a new client with default options, closed when the test ends.
func (s *Server) Client(t testing.TB) *redis.Client {
	return closeLater(t, redis.NewClient(&redis.Options{Addr: s.Addr}))
}

func closeLater[C io.Closer](t testing.TB, c C) C {
	t.Cleanup(func() { _ = c.Close() }) // the test may have closed it
	return c
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// await polls until done, for state that Redis reaches without telling anyone.
func await(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("redistest: gave up waiting for %s", what)
		}
	}
}
