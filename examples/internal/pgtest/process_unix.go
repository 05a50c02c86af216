//go:build unix

package pgtest

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"strconv"
	"syscall"
)

// handOver returns the attributes for programs that work in dir. PostgreSQL
// refuses to run as root, so then both they and dir go to the user nobody.
func handOver(dir string) (*syscall.SysProcAttr, error) {
	attr := dieWithParent()
	if os.Geteuid() != 0 {
		return attr, nil
	}
	nobody, err := user.Lookup("nobody")
	if err != nil {
		return nil, fmt.Errorf("finding a user other than root: %w", err)
	}
	uid, badUID := strconv.Atoi(nobody.Uid)
	gid, badGID := strconv.Atoi(nobody.Gid)
	if err := errors.Join(badUID, badGID); err != nil {
		return nil, err
	}
	attr.Credential = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	return attr, os.Chown(dir, uid, gid)
}

// shutDown asks for an immediate shutdown, which unlike a kill also ends the backends and frees shared memory.
func shutDown(cmd *exec.Cmd) error { return cmd.Process.Signal(syscall.SIGQUIT) }
