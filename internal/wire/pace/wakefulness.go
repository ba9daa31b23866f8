package pace

import (
	"context"
	"sync"
	"time"
)

// The clock is looked at every tick, so a longer gap than longestGap means that the process stood still.
const tick, longestGap = 500 * time.Millisecond, 1500 * time.Millisecond

// Wakefulness notices that the process was paused, as by SIGSTOP or by swapping. The zero value is ready.
type Wakefulness struct {
	mu           sync.Mutex
	looked, woke time.Time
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
	if !w.looked.IsZero() && now.Sub(w.looked) > longestGap {
		w.woke = now
	}
	w.looked = now
	return w.woke
}
