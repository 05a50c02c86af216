// Package redistest runs real Redis servers on free loopback ports, for tests
// and benchmarks: alone, as a Cluster, or under Sentinel.
//
// The program is $READTHROUGH_REDIS_SERVER, or else redis-server or
// valkey-server on PATH.
package redistest

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"time"
)

const (
	host    = "127.0.0.1"
	envName = "READTHROUGH_REDIS_SERVER"

	// patience bounds every wait. It is long because CI machines stall.
	patience = 30 * time.Second
)

// ErrNotInstalled means that there is no server program to run.
var ErrNotInstalled = errors.New("redistest: no redis-server or valkey-server on PATH: install one, or set " + envName)

// A Server is a Redis server in a child process. Its methods are safe for
// concurrent use.
type Server struct {
	// Addr is the server's host:port. It stays the same across restarts.
	Addr string

	port, dir string
	argv      []string

	mu   sync.Mutex
	proc *process
}

// Launch starts a server that keeps its files in dir, and returns once it
// accepts commands. The caller must Kill it.
//
// The args are the server's own, such as "--maxmemory", "1mb". By default it
// writes no snapshot unless it is sent SAVE.
func Launch(dir string, args ...string) (*Server, error) {
	return launch(dir, nil, args, randomPort)
}

// randomPort keeps a port and its Cluster bus port, 10000 higher, below the
// range used for outgoing connections, where one could take the port of a
// killed server before its restart.
func randomPort() int { return 10000 + rand.IntN(10000) }

// launch lets the server itself find out whether a port is free, since a check
// made beforehand can be out of date by the time it binds. The lead arguments
// come before every option, where Redis wants a configuration file.
func launch(dir string, lead, args []string, nextPort func() int) (s *Server, err error) {
	program, err := findProgram()
	if err != nil {
		return nil, err
	}
	for range 20 {
		port := strconv.Itoa(nextPort())
		s = &Server{Addr: net.JoinHostPort(host, port), port: port, dir: dir}
		s.argv = slices.Concat([]string{program}, lead,
			[]string{"--save", "", "--repl-diskless-sync-delay", "0", "--repl-ping-replica-period", "1"},
			args,
			// These come last because the package depends on them.
			[]string{"--bind", host, "--port", port, "--daemonize", "no", "--logfile", "", "--loglevel", "notice"})
		if s.proc, err = spawn(dir, s.argv); err == nil {
			return s, nil
		}
		if !errors.Is(err, errPortTaken) {
			break
		}
	}
	return nil, err
}

func findProgram() (string, error) {
	if name := os.Getenv(envName); name != "" {
		path, err := exec.LookPath(name)
		if err != nil {
			return "", fmt.Errorf("redistest: %s: %w", envName, err)
		}
		return filepath.Abs(path)
	}
	for _, name := range []string{"redis-server", "valkey-server"} {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", ErrNotInstalled
}

// Kill ends the server as a crash would, and returns once it is gone. It may
// be called again, and on a paused server.
func (s *Server) Kill() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.proc.kill()
}

// Restart kills the server if it is running, and starts it again on the same
// port and directory. It comes back with the data of its last SAVE, if any.
func (s *Server) Restart() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.proc.kill()
	for deadline := time.Now().Add(patience); ; time.Sleep(50 * time.Millisecond) {
		proc, err := spawn(s.dir, s.argv)
		if err == nil {
			s.proc = proc
		}
		if !errors.Is(err, errPortTaken) || time.Now().After(deadline) {
			return err
		}
	}
}

// Pause freezes the server: connections stay open and nothing is answered.
// It panics on systems that have no SIGSTOP.
func (s *Server) Pause() { s.freeze(true) }

// Resume undoes Pause.
func (s *Server) Resume() { s.freeze(false) }

func (s *Server) freeze(on bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	freeze(s.proc.cmd.Process, on)
}
