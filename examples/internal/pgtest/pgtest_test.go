package pgtest

import (
	"errors"
	"io/fs"
	"os"
	"testing"

	"github.com/jackc/pgx/v5"
)

func TestDatabasesAreSeparateAndEndWithTheTest(t *testing.T) {
	var conn *pgx.Conn
	var dir string
	t.Run("server", func(t *testing.T) {
		s := Start(t)
		for range 2 {
			var err error
			conn, err = pgx.Connect(t.Context(), s.NewDatabase(t))
			must(t, err)
			_, err = conn.Exec(t.Context(), "CREATE TABLE once (id int)")
			must(t, err)
		}
		must(t, conn.QueryRow(t.Context(), "SHOW data_directory").Scan(&dir))
	})
	if dir == "" {
		t.Skip("no server ran")
	}
	if conn.Ping(t.Context()) == nil {
		t.Error("a backend outlived the test")
	}
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("%s outlived the test: %v", dir, err)
	}
}
