// Package fanout does one job for many items, a bounded number at a time.
//
// errgroup does not serve: it keeps only the first error, and starts a goroutine for every item.
package fanout

import (
	"errors"
	"sync"
	"sync/atomic"
)

// Map calls do for every item, at most limit at once. One failure does not stop the others.
// It returns every result, in the items' order, and all the errors joined.
func Map[Item, Result any](items []Item, limit int, do func(Item) (Result, error)) ([]Result, error) {
	results, errs := make([]Result, len(items)), make([]error, len(items))
	if len(items) == 1 {
		results[0], errs[0] = do(items[0])
		return results, errs[0]
	}
	var next atomic.Int64
	var workers sync.WaitGroup
	for range min(limit, len(items)) {
		workers.Go(func() {
			for i := next.Add(1) - 1; i < int64(len(items)); i = next.Add(1) - 1 {
				results[i], errs[i] = do(items[i])
			}
		})
	}
	workers.Wait()
	return results, errors.Join(errs...)
}

// Each is Map for jobs without a result.
func Each[Item any](items []Item, limit int, do func(Item) error) error {
	_, err := Map(items, limit, func(item Item) (struct{}, error) { return struct{}{}, do(item) })
	return err
}
