package redistest

import (
	"bytes"
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"runtime"
	"time"
)

var errPortTaken = errors.New("redistest: port is taken")

// A process is one run of a server.
type process struct {
	cmd    *exec.Cmd
	exited chan struct{}
}

// spawn runs argv in dir until its own log says that it is listening. A PING
// would prove less: whoever took the port could be the one to answer.
func spawn(dir string, argv []string) (*process, error) {
	log := &startupLog{ready: make(chan struct{})}
	p := &process{cmd: exec.Command(argv[0], argv[1:]...), exited: make(chan struct{})}
	p.cmd.Dir = dir
	p.cmd.Stdout, p.cmd.Stderr = log, log
	p.cmd.WaitDelay = time.Second // a forked child may outlive the server and hold its log open
	dieWithParent(p.cmd)

	started := make(chan error)
	go func() {
		// To the kernel the parent is this thread, so it must outlive the server.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(p.exited)
		started <- p.cmd.Start()
		_ = p.cmd.Wait() // the log says more than the exit status
	}()
	if err := <-started; err != nil {
		return nil, fmt.Errorf("redistest: starting a server in %s: %w", dir, err)
	}

	select {
	case <-log.ready:
		return p, nil
	case <-p.exited:
	case <-time.After(patience):
		p.kill()
	}
	if bytes.Contains(log.text, []byte("Address already in use")) {
		return nil, fmt.Errorf("%w:\n%s", errPortTaken, log.text)
	}
	return nil, fmt.Errorf("redistest: %s did not start:\n%s", argv[0], log.text)
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill() // fails only if it has exited
	<-p.exited
}

var readyLine = regexp.MustCompile(`Ready to accept connections|Sentinel ID is`)

// A startupLog keeps a server's output up to the line that says it is ready.
type startupLog struct {
	text  []byte
	ready chan struct{}
}

func (l *startupLog) Write(b []byte) (int, error) {
	select {
	case <-l.ready:
	default:
		if l.text = append(l.text, b...); readyLine.Match(l.text) {
			close(l.ready)
		}
	}
	return len(b), nil
}
