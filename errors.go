package readthrough

import (
	"errors"
	"fmt"
)

var (
	// ErrNotFound means that there is no such row. A fetch returns it, or any error named in [WithNotFound].
	ErrNotFound = errors.New("readthrough: not found")

	// ErrOverloaded means that the queue for a fetch slot was full, or that the load timeout passed after a wait in it.
	ErrOverloaded = errors.New("readthrough: too many loads")

	// ErrBlocked is the result of reading a key under [Loader.Block].
	ErrBlocked = errors.New("readthrough: key is blocked")

	// ErrClosed is the result of using a Loader after [Loader.Close].
	ErrClosed = errors.New("readthrough: loader is closed")

	// ErrInvalidationPending means that an invalidation hasn't landed yet. The Loader retries it, and until then
	// reads the affected keys from the database. Other instances may still return the old value.
	// From [Loader.Write] it means that the write itself succeeded: don't repeat it.
	ErrInvalidationPending = errors.New("readthrough: invalidation is pending")
)

var errOwnKey = errors.New("readthrough: a fetch asked its own Loader for the key that it is fetching")

const maxKeySize = 16 << 10

func checkKey(key string) error {
	if len(key) > maxKeySize {
		return fmt.Errorf("readthrough: a key of %d bytes is over the limit of %d: use a hash of it", len(key), maxKeySize)
	}
	return nil
}

// checkKeys returns the keys that are within the limit, and the error of one that isn't.
func checkKeys(keys []string) (good []string, err error) {
	good = make([]string, 0, len(keys))
	for _, key := range keys {
		if bad := checkKey(key); bad != nil {
			err = bad
		} else {
			good = append(good, key)
		}
	}
	return good, err
}
