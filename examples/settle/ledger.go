package main

import (
	"context"
	"slices"
	"sync"
)

// A Ledger is where requests take effect. It stands in for a database table
// with a unique key on (ID, Ref). Its zero value is empty.
type Ledger struct {
	mu   sync.Mutex
	byID map[string][]Request
}

// Execute enters r, unless it is there already: INSERT ... ON CONFLICT DO NOTHING.
func (l *Ledger) Execute(_ context.Context, r Request) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byID == nil {
		l.byID = map[string][]Request{}
	}
	if !slices.ContainsFunc(l.byID[r.ID], func(seen Request) bool { return seen.Ref == r.Ref }) {
		l.byID[r.ID] = append(l.byID[r.ID], r)
	}
	return nil
}

// Bids returns the bids executed for id, in order.
func (l *Ledger) Bids(id string) (bids []int32) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, r := range l.byID[id] {
		bids = append(bids, r.Bid)
	}
	return bids
}
