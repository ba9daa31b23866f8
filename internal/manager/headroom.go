// Package headroom decides how far a manager's heap may grow between garbage collections.
//
// Nearly all of a large heap is the view of the cluster, which Go's default would double. But the
// small share that suits it would have a small heap, as at start-up, collected all the time.
package headroom

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
)

const (
	// GOGC is chosen to give the heap targetRoom bytes, within these limits.
	targetRoom   = 32 << 20
	leastPercent = 30
	mostPercent  = 400
)

var started sync.Once

// Keep has the room follow the heap for the rest of the process's life, unless GOGC is set.
func Keep() {
	if os.Getenv("GOGC") == "" {
		started.Do(adjust)
	}
}

// adjust sets GOGC, and runs again after the next collection.
func adjust() {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(percent(live[0].Value.Uint64()))

	garbage := new(*byte) // holds a pointer, so that the tiny allocator does not batch it with a live object
	runtime.AddCleanup(garbage, func(struct{}) { adjust() }, struct{}{})
}

func percent(liveBytes uint64) int {
	return int(min(max(leastPercent, 100*targetRoom/max(liveBytes, 1)), mostPercent))
}
