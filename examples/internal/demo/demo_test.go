package demo

import (
	"strings"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
)

func TestEmbeddedKeysExpireByThemselves(t *testing.T) {
	ctx := t.Context()
	rdb, stop, err := Redis(ctx, "")
	if err != nil {
		t.Fatal(err)
	}
	defer stop()
	rdb.Set(ctx, "short", 1, 20*time.Millisecond)
	rdb.Set(ctx, "long", 1, time.Hour)
	for deadline := time.Now().Add(30 * time.Second); rdb.Exists(ctx, "short").Val() == 1; time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the key never expired")
		}
	}
	if err := rdb.Get(ctx, "long").Err(); err != nil {
		t.Fatalf("the key with an hour to live: %v", err)
	}
}

func TestAddressSelectsThatServer(t *testing.T) {
	m := miniredis.RunT(t)
	rdb, stop, err := Redis(t.Context(), m.Addr())
	if err != nil {
		t.Fatal(err)
	}
	rdb.Set(t.Context(), "k", "v", 0)
	stop()
	m.CheckGet(t, "k", "v")

	m.RequireAuth("secret")
	if _, _, err := Redis(t.Context(), m.Addr()); err == nil || !strings.Contains(err.Error(), m.Addr()) {
		t.Fatalf("got %v; want an error that names the server", err)
	}
}
