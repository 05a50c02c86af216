package pgtest

import "syscall"

// dieWithParent shuts the server down even if the test binary crashes, and so runs no cleanup.
func dieWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGQUIT} }
