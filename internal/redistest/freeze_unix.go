//go:build unix

package redistest

import (
	"os"
	"syscall"
)

func freeze(p *os.Process, on bool) {
	sig := syscall.SIGCONT
	if on {
		sig = syscall.SIGSTOP
	}
	_ = p.Signal(sig) // fails only if it has exited
}
