package pgtest

import (
	"os/exec"
	"path/filepath"
	"syscall"
)

// handOver changes nothing here, so the tests need an account that is no administrator.
func handOver(string) (*syscall.SysProcAttr, error) { return nil, nil }

// shutDown goes through pg_ctl, since Windows has no signals.
func shutDown(cmd *exec.Cmd) error {
	pgctl := filepath.Join(filepath.Dir(cmd.Path), "pg_ctl")
	return exec.Command(pgctl, "stop", "-m", "immediate", "-D", filepath.Join(cmd.Dir, "data")).Run()
}
