//go:build unix && !linux

package pgtest

import "syscall"

// dieWithParent asks for nothing here: a test binary that crashes leaves its server running.
func dieWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{} }
