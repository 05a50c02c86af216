package redistest

import (
	"os/exec"
	"syscall"
)

// dieWithParent has the kernel kill cmd when this process dies, since a test
// that panics or times out runs no cleanup.
func dieWithParent(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
