// Package pgtest runs a private PostgreSQL server on a free loopback port, for tests.
//
// It uses initdb and postgres from PATH, or else from Debian's /usr/lib/postgresql.
package pgtest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/readthrough/readthrough/internal/redistest"
)

const patience = time.Minute

// A Server is PostgreSQL in a child process. Starting one takes a second or two, so share it between subtests.
type Server struct {
	port, password string
}

// Start returns a server once it accepts connections. It and its files go when the test ends.
// If PostgreSQL isn't installed, the test ends as in [redistest.Missing].
func Start(t testing.TB) *Server {
	t.Helper()
	bin := findPrograms()
	if bin == "" {
		redistest.Missing(t, "no initdb and postgres on PATH or in /usr/lib/postgresql: install PostgreSQL")
	}
	dir, err := os.MkdirTemp("", "pgtest") //nolint:usetesting // another user can't enter t.TempDir's parent
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(dir)) })
	attr, err := handOver(dir)
	must(t, err)
	command := func(ctx context.Context, program string, args ...string) *exec.Cmd {
		cmd := exec.CommandContext(ctx, filepath.Join(bin, program), append(args, "-D", "data")...)
		cmd.Dir, cmd.SysProcAttr = dir, attr
		cmd.Cancel = func() error { return shutDown(cmd) }
		return cmd
	}

	// The password keeps the machine's other users out, and proves that whoever answers on the port is this server.
	s := &Server{password: rand.Text()}
	must(t, os.WriteFile(filepath.Join(dir, "password"), []byte(s.password), 0o644))
	initdb := command(t.Context(), "initdb", "-U", "postgres", "--pwfile=password", "--auth=scram-sha-256",
		"--encoding=UTF8", "--no-locale", "--no-sync")
	if out, err := initdb.CombinedOutput(); err != nil {
		t.Fatalf("pgtest: initdb: %v\n%s", err, out)
	}
	for range 3 { // another process may take the port first
		s.port = freePort(t)
		ctx, stop := context.WithCancel(context.Background()) // outlives t.Context, for the test's own cleanups
		exited, wait := launch(command(ctx, "postgres", "-h", "127.0.0.1", "-p", s.port, "-k", "", "-F"))
		t.Cleanup(func() { stop(); wait() })
		if err = s.await(exited); err == nil {
			return s
		}
		stop()
		err = fmt.Errorf("%w\n%s", err, wait())
	}
	t.Fatalf("pgtest: postgres did not start: %v", err)
	return nil
}

// NewDatabase makes an empty database and returns its URL.
func (s *Server) NewDatabase(t testing.TB) string {
	t.Helper()
	name := "test_" + strings.ToLower(rand.Text())
	must(t, s.exec(t.Context(), "CREATE DATABASE "+name))
	return s.url(name)
}

func (s *Server) url(database string) string {
	return fmt.Sprintf("postgres://postgres:%s@127.0.0.1:%s/%s?sslmode=disable", s.password, s.port, database)
}

func (s *Server) exec(ctx context.Context, statement string) error {
	conn, err := pgx.Connect(ctx, s.url("postgres"))
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, statement)
	return err
}

// await returns once the server answers, or has exited.
func (s *Server) await(exited context.Context) error {
	ctx, cancel := context.WithTimeout(exited, patience)
	defer cancel()
	for {
		err := s.exec(ctx, "SELECT 1")
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return errors.Join(context.Cause(ctx), err)
		case <-time.After(20 * time.Millisecond):
		}
	}
}

// launch runs cmd. The context ends when cmd has exited; wait waits for that, and returns cmd's log.
func launch(cmd *exec.Cmd) (exited context.Context, wait func() string) {
	var log strings.Builder
	cmd.Stderr, cmd.WaitDelay = &log, patience
	exited, exit := context.WithCancelCause(context.Background())
	go func() {
		runtime.LockOSThread() // Linux signals the child when the thread that started it ends
		defer runtime.UnlockOSThread()
		exit(cmd.Run())
	}()
	return exited, func() string { <-exited.Done(); return log.String() }
}

// findPrograms returns a directory with both initdb and postgres, or "".
func findPrograms() string {
	debian, _ := filepath.Glob("/usr/lib/postgresql/*/bin") // fails only on a bad pattern
	for _, dir := range append(filepath.SplitList(os.Getenv("PATH")), debian...) {
		_, noInitdb := exec.LookPath(filepath.Join(dir, "initdb"))
		_, noServer := exec.LookPath(filepath.Join(dir, "postgres"))
		if filepath.IsAbs(dir) && noInitdb == nil && noServer == nil {
			return dir
		}
	}
	return ""
}

func freePort(t testing.TB) string {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer l.Close()
	return strconv.Itoa(l.Addr().(*net.TCPAddr).Port)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("pgtest: %v", err)
	}
}
