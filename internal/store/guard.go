package store

import (
	"context"
	"errors"
	"strconv"
	"time"
)

// HeaderSize is the length of a guard's header. Its last 8 bytes are Redis's time, and bytes 24 to 29 name the builder.
const HeaderSize = 40

// BuildTTL is how long a build's lock outlives its last step.
const BuildTTL = 5 * time.Second

// A GuardEdit says how a publication changes one guard.
type GuardEdit string

// The edits that need no offsets.
const (
	DropGuard  GuardEdit = "drop"
	AddToIndex GuardEdit = "index"
)

// SetBits returns the edit that sets the given bits.
func SetBits(offsets []uint64) GuardEdit {
	var b []byte
	for _, offset := range offsets {
		b = append(strconv.AppendUint(b, 8*HeaderSize+offset, 10), ' ')
	}
	return GuardEdit(b)
}

// ErrGuardGone means that a guard, or a build's key, was replaced or lost.
var ErrGuardGone = errors.New("the guard's key in Redis was replaced or lost")

func (s *Store) slowControl(ctx context.Context, sc *script, args ...any) (any, error) {
	var replies []any
	err := s.slowly(ctx, max(s.timeout, slowTimeout), func(ctx context.Context) (err error) {
		replies, err = s.sendCalls(ctx, []call{s.controlCall(sc, args...)})
		return err
	})
	if err != nil {
		return nil, err
	} else if replies[0] == int64(0) {
		return nil, ErrGuardGone
	}
	return replies[0], nil
}

// A Build is the right to fill the next guard. Each step fails with ErrGuardGone once that right is lost.
type Build struct {
	store  *Store
	Header string
	Held   []string // the keys under a writer's hold when it began
}

// AnyGuard makes BeginBuild replace whatever guard there is.
const AnyGuard = "*"

// BeginBuild starts to replace the guard whose header is old with one of size bytes, or with an index if size is 0.
// It returns nil if another instance is building, or has replaced that guard already.
func (s *Store) BeginBuild(ctx context.Context, header string, size int, old string) (*Build, error) {
	var sizeArg any = size
	if size == 0 {
		sizeArg = ""
	}
	reply, err := s.slowControl(ctx, beginScript, header, sizeArg, milliseconds(BuildTTL), old)
	if fields := texts(reply); len(fields) > 0 {
		return &Build{store: s, Header: fields[0], Held: fields[1:]}, nil
	}
	return nil, err
}

func (b *Build) step(ctx context.Context, args ...any) error {
	_, err := b.store.slowControl(ctx, buildScript, append([]any{b.Header, milliseconds(BuildTTL)}, args...)...)
	return err
}

// Renew keeps the lock.
func (b *Build) Renew(ctx context.Context) error { return b.step(ctx, "renew") }

// Merge sets bits, from a byte offset on.
func (b *Build) Merge(ctx context.Context, offset int, bits []byte) error {
	return b.step(ctx, "merge", offset, bits)
}

// Index adds keys to an index.
func (b *Build) Index(ctx context.Context, keys []string) error {
	args := []any{"index"}
	for _, key := range keys {
		args = append(args, key)
	}
	return b.step(ctx, args...)
}

// Swap puts the guard in use, and makes the next rebuild due after the given time.
func (b *Build) Swap(ctx context.Context, next time.Duration) error {
	return b.step(ctx, "swap", milliseconds(next))
}

// Abort frees the lock, if Redis answers soon. Otherwise it expires.
func (b *Build) Abort() {
	ctx, cancel := context.WithTimeout(context.Background(), min(b.store.timeout, time.Second))
	defer cancel()
	_ = b.step(ctx, "abort")
}

// Download returns up to size bytes of a guard's bits.
func (s *Store) Download(ctx context.Context, header string, offset, size int) (string, error) {
	reply, err := s.slowControl(ctx, downloadScript, header, offset, size)
	bits, _ := reply.(string)
	return bits, err
}

// An IndexQuery looks Key up in the index with the given Header, and removes it if its stamp is Remove.
// It gets no answer from an index that is older than the feed's sequence number Seq.
type IndexQuery struct {
	Header, Key, Remove string
	Seq                 uint64
}

// Index returns each key's stamp, which is empty if the key isn't there. A reply is OK if that index is in use.
func (s *Store) Index(queries []IndexQuery) Pending {
	guard := s.controlPrefix + "guard"
	return submit(s, (*master).load, queries, func(q IndexQuery) call {
		return call{script: indexScript, key: guard, args: []any{q.Header, q.Key, q.Remove, q.Seq}, bytes: len(q.Key)}
	})
}
