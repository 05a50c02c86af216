package readthrough

import (
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/readthrough/readthrough/internal/entry"
)

// notFoundError is the one error for an absent row, whether the fetch, an entry or the guard said so.
type notFoundError struct{ sentinels []error }

func (*notFoundError) Error() string { return ErrNotFound.Error() }

// Is matches each sentinel, and any error that wraps one, as pgx.ErrNoRows wraps sql.ErrNoRows.
func (e *notFoundError) Is(target error) bool { return e.meantBy(target) }

// meantBy reports whether err says that there is no such row.
func (e *notFoundError) meantBy(err error) bool {
	return slices.ContainsFunc(e.sentinels, func(sentinel error) bool { return errors.Is(err, sentinel) })
}

// newEntry returns the entry for what a fetch returned. Its life is zero if it is not to be stored.
// Absent rows and empty values live for the null TTL.
func (l *Loader[T]) newEntry(f fetched[T]) (entry.Entry, error) {
	e, ttl := entry.Entry{Kind: entry.NotFound}, l.nullTTL
	if f.found {
		payload, err := l.values.Encode(f.value)
		if err != nil {
			return entry.Entry{}, err
		}
		e = entry.Entry{Kind: entry.Value, Payload: string(payload), Lingers: l.staleOnError > 0}
		if ttl = l.ttlOf(f.value); l.values.Empty(f.value) {
			ttl = min(ttl, l.nullTTL)
		}
		if len(payload) > entry.MaxPayload {
			l.log.Warn("a value is over 16 MiB, and is returned without being stored", "bytes", len(payload))
			ttl = 0
		}
	}
	if ttl > 0 {
		ttl -= time.Duration(float64(ttl) * l.jitter * rand.Float64())
		e.Life = max(ttl.Milliseconds(), 1)
		e.Deadline = l.now().UnixMilli() + e.Life
	}
	return e, nil
}
