package integration

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/readthrough/readthrough"
	"github.com/readthrough/readthrough/internal/redistest"
)

// doomedWriterEnv turns the test binary into a writer on the Redis that it names.
const doomedWriterEnv = "READTHROUGH_DOOMED_WRITER"

var doomedKeys = []string{quietKeys[0], absentKeys[0]}

// doomedWriter starts a Write, asks its parent, which has the database, to commit, and waits for an answer.
func doomedWriter(addr string) {
	loader, err := readthrough.New(redis.NewClient(&redis.Options{Addr: addr}), os.Args[1], new(database).fetch, patient, tagged)
	if err != nil {
		log.Fatal(err)
	}
	log.Fatal("the writer outlived its parent: ", loader.Write(context.Background(), func(context.Context) error {
		fmt.Println("commit")
		_, err := io.ReadAll(os.Stdin)
		return err
	}, doomedKeys...))
}

func TestWriterKilledAfterItsCommitLeavesNothingStale(t *testing.T) {
	t.Parallel()
	for name, g := range guards {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := redistest.Start(t)
			f := newFleet(t, via(server.Client), g, patient, tagged)
			readAll := func() {
				for _, in := range f.instances {
					in.getMany(t.Context(), doomedKeys...)
				}
			}

			program, err := os.Executable()
			must(t, err)
			writer := exec.CommandContext(t.Context(), program, loaderName(t))
			writer.Env, writer.Stderr = append(os.Environ(), doomedWriterEnv+"="+server.Addr), os.Stderr
			_, err = writer.StdinPipe()
			must(t, err)
			requests, err := writer.StdoutPipe()
			must(t, err)
			must(t, writer.Start())
			_, err = bufio.NewReader(requests).ReadString('\n')
			must(t, err)

			// Both would bring back the old state, but for the writer's holds.
			readAll()
			must(t, f.follower.RebuildGuard(t.Context()))

			f.db.commit(upsert, doomedKeys...)
			must(t, writer.Process.Kill())
			if err := writer.Wait(); err == nil {
				t.Fatal("the writer ended by itself")
			}
			f.db.promise(cleared, doomedKeys...)("the dead writer's holds")
			readAll()
			f.recovers()
		})
	}
}
