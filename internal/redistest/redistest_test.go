package redistest

import (
	"errors"
	"fmt"
	"net"
	"os"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
)

func TestRestartKeepsOnlyWhatWasSaved(t *testing.T) {
	t.Parallel()
	ctx, s := t.Context(), Start(t)
	rdb := s.Client(t)
	must(t, rdb.Set(ctx, "k", "saved", 0).Err())
	must(t, rdb.Save(ctx).Err())
	must(t, rdb.Set(ctx, "k", "unsaved", 0).Err())

	s.Kill()
	if conn, err := net.Dial("tcp", s.Addr); err == nil {
		conn.Close()
		t.Fatal("a killed server still accepts connections")
	}
	must(t, s.Restart())
	if got, err := rdb.Get(ctx, "k").Result(); got != "saved" {
		t.Fatalf("after the restart k = %q, %v; want saved", got, err)
	}
}

func TestPausedServerAnswersAfterResume(t *testing.T) {
	t.Parallel()
	s := Start(t)
	conn, err := net.Dial("tcp", s.Addr)
	must(t, err)
	defer conn.Close()
	read := func(limit time.Duration) error {
		must(t, conn.SetReadDeadline(time.Now().Add(limit)))
		_, err := conn.Read(make([]byte, 1))
		return err
	}

	s.Pause()
	fmt.Fprint(conn, "PING\r\n")
	if err := read(100 * time.Millisecond); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("reading from a paused server: %v; want a timeout", err)
	}
	s.Resume()
	must(t, read(patience))
}

func TestLaunchMovesOnFromATakenPort(t *testing.T) {
	t.Parallel()
	Start(t) // skips if there is no server
	// The squatter is a Redis too, so it would answer a PING.
	squatter, err := launch(t.TempDir(), nil, nil, func() int { return randomPort() + 10000 })
	must(t, err)
	defer squatter.Kill()
	taken, err := strconv.Atoi(squatter.port)
	must(t, err)
	for name, first := range map[string]int{"client port": taken, "bus port": taken - 10000} {
		t.Run(name, func(t *testing.T) {
			tries := 0
			s, err := launch(t.TempDir(), nil, []string{"--cluster-enabled", "yes"}, func() int {
				if tries++; tries == 1 {
					return first
				}
				return randomPort()
			})
			must(t, err)
			defer s.Kill()
			pid := s.Client(t).InfoMap(t.Context(), "server").Item("Server", "process_id")
			if want := strconv.Itoa(s.proc.cmd.Process.Pid); tries < 2 || pid != want {
				t.Fatalf("after %d tries process %q answers; want a retry and process %s", tries, pid, want)
			}
		})
	}
}

func TestLaunchNamesABadArgument(t *testing.T) {
	t.Parallel()
	Start(t) // skips if there is no server
	if _, err := Launch(t.TempDir(), "--no-such-option", "1"); err == nil || !strings.Contains(err.Error(), "no-such-option") {
		t.Fatalf("got %v; want an error that names the option", err)
	}
}

func TestLaunchNamesABadProgram(t *testing.T) {
	t.Setenv(envName, "no-such-program")
	if _, err := Launch(t.TempDir()); err == nil || errors.Is(err, ErrNotInstalled) || !strings.Contains(err.Error(), envName) {
		t.Fatalf("got %v; want an error that names %s and causes no skip", err, envName)
	}
}

// verdict records how a test was ended.
type verdict struct {
	testing.TB
	ended string
}

func (v *verdict) Skip(...any)  { v.ended = "skipped"; runtime.Goexit() }
func (v *verdict) Fatal(...any) { v.ended = "failed"; runtime.Goexit() }

func TestMissingServerSkipsExceptInCI(t *testing.T) {
	t.Setenv(envName, "")
	t.Setenv("PATH", t.TempDir())
	for ci, want := range map[string]string{"": "skipped", "false": "skipped", "true": "failed"} {
		t.Setenv("CI", ci)
		v := &verdict{TB: t}
		var wg sync.WaitGroup
		wg.Go(func() { Start(v) })
		wg.Wait()
		if v.ended != want {
			t.Errorf("with CI=%q the test was %q; want %s", ci, v.ended, want)
		}
	}
}

func TestClusterSpreadsKeysAndFailsOver(t *testing.T) {
	t.Parallel()
	ctx, c := t.Context(), StartCluster(t, 3, 1)
	rdb := c.Client(t)
	for i := range 30 {
		must(t, rdb.Set(ctx, strconv.Itoa(i), i, 0).Err())
	}
	for i, s := range c.Servers[:3] {
		if n, err := s.Client(t).DBSize(ctx).Result(); n == 0 {
			t.Errorf("master %d has no keys (%v)", i, err)
		}
	}
	c.Servers[0].Kill()
	awaitPromotion(t, c.Servers[3].Client(t))
}

func TestSentinelFailsOver(t *testing.T) {
	t.Parallel()
	ctx, s := t.Context(), StartSentinel(t)
	rdb, replica := s.Client(t), s.Replica.Client(t)
	must(t, rdb.Set(ctx, "before", 1, 0).Err())

	s.Master.Kill()
	awaitPromotion(t, replica)
	await(t, "the client to follow", func() bool { return rdb.Set(ctx, "after", 1, 0).Err() == nil })
	must(t, replica.Get(ctx, "after").Err())
}

func awaitPromotion(t *testing.T, replica *redis.Client) {
	t.Helper()
	await(t, "the replica's promotion", func() bool {
		return strings.Contains(replica.Info(t.Context(), "replication").Val(), "role:master")
	})
}
