package integration

import (
	"flag"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/redis/go-redis/v9/logging"
	"go.uber.org/goleak"
)

// patience bounds every wait, and is the Redis timeout where that isn't the subject. CI machines stall.
const patience = time.Minute

// TestMain fails the run if any test leaves a goroutine behind.
func TestMain(m *testing.M) {
	logging.Disable()
	if addr := os.Getenv(doomedWriterEnv); addr != "" {
		doomedWriter(addr)
	}
	_ = flag.Set("test.parallel", "8") // the tests mostly wait; the command line is parsed later, and wins
	if code := m.Run(); code != 0 {
		os.Exit(code)
	}
	// A closed go-redis client may still be asleep between two attempts to dial.
	for start := time.Now(); ; {
		if err := goleak.Find(); err == nil {
			return
		} else if time.Since(start) > 10*time.Second {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for start := time.Now(); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Since(start) > patience {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
