package manager

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
)

const (
	// GOGC is chosen to let the heap grow by targetRoom bytes, but stays within these percentages.
	targetRoom   = 32 << 20
	leastPercent = 30
	mostPercent  = 400
)

var gcTuned sync.Once

// tuneGC adapts the garbage collector's percentage to the size of the heap for the rest of the
// process's life, unless GOGC is set.
//
// Nearly all of a large heap is the view of the cluster, and Go's default would double it between
// collections. But with the small percentage that suits a large heap, a small heap, as at start-up,
// would be collected all the time. GOMEMLIMIT does not serve, as the view's size is not known ahead.
func tuneGC() {
	if os.Getenv("GOGC") == "" {
		gcTuned.Do(adjustGC)
	}
}

// adjustGC sets the percentage, and arranges to run again after the next collection.
func adjustGC() {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(gcPercent(live[0].Value.Uint64()))

	garbage := new(*byte) // holds a pointer, so that the tiny allocator does not batch it with a live object
	runtime.AddCleanup(garbage, func(struct{}) { adjustGC() }, struct{}{})
}

func gcPercent(liveBytes uint64) int {
	return int(min(max(leastPercent, 100*targetRoom/max(liveBytes, 1)), mostPercent))
}
