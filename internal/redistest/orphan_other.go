//go:build !linux

package redistest

import "os/exec"

// dieWithParent does nothing here: a test binary that crashes leaves its
// servers running.
func dieWithParent(*exec.Cmd) {}
