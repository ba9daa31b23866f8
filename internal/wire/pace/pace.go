// Package pace has ways to wait that end when a context does, and notices when the process was paused.
package pace

import (
	"context"
	"sync"
	"time"
)

// Pause sleeps for the given time and returns true, or returns false as soon as ctx ends.
func Pause(ctx context.Context, length time.Duration) bool {
	select {
	case <-time.After(length):
		return true
	case <-ctx.Done():
		return false
	}
}

// Until polls a condition for which there is no notification. It returns true when the condition
// holds, and false if ctx ends first.
func Until(ctx context.Context, interval time.Duration, holds func() bool) bool {
	for !holds() {
		if !Pause(ctx, interval) {
			return false
		}
	}
	return true
}

// The clock is read every tick, so a gap of more than longestGap means that the process was paused.
const tick, longestGap = 500 * time.Millisecond, 1500 * time.Millisecond

// Wakefulness notices that the process was paused, as by SIGSTOP or by swapping. The zero value is ready.
type Wakefulness struct {
	mu             sync.Mutex
	lastRead, woke time.Time
}

// Run must be running for Since to be right. It returns when ctx ends.
func (w *Wakefulness) Run(ctx context.Context) {
	for w.Since(); Pause(ctx, tick); {
		w.Since()
	}
}

// Since returns when the last pause ended, or the zero time if there was none.
func (w *Wakefulness) Since() time.Time {
	w.mu.Lock()
	defer w.mu.Unlock()
	now := time.Now()
	if !w.lastRead.IsZero() && now.Sub(w.lastRead) > longestGap {
		w.woke = now
	}
	w.lastRead = now
	return w.woke
}
