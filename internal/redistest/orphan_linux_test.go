package redistest

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"
)

func TestServerDiesWithTheTestBinary(t *testing.T) {
	const dirEnv = "REDISTEST_ORPHAN_DIR"
	if dir := os.Getenv(dirEnv); dir != "" {
		s, err := Launch(dir)
		must(t, err)
		fmt.Println(s.Addr)
		os.Exit(0) // with no cleanup, as after a timeout
	}
	t.Parallel()
	Start(t) // skips if there is no server

	child := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), dirEnv+"="+t.TempDir())
	out, err := child.Output()
	must(t, err)
	addr := strings.TrimSpace(string(out))
	if !strings.HasPrefix(addr, host+":") {
		t.Fatalf("the child printed %q; want an address", out)
	}
	await(t, "the orphan to die", func() bool {
		conn, err := net.Dial("tcp", addr)
		if err == nil {
			conn.Close()
		}
		return err != nil
	})
}
