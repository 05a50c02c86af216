//go:build !unix

package redistest

import "os"

func freeze(*os.Process, bool) {
	panic("redistest: Pause and Resume need SIGSTOP, which this system lacks")
}
