// Package pace waits, for no longer than a context lasts.
package pace

import (
	"context"
	"time"
)

// Pause sleeps, and reports whether ctx has lasted.
func Pause(ctx context.Context, length time.Duration) bool {
	select {
	case <-time.After(length):
		return true
	case <-ctx.Done():
		return false
	}
}

// Until polls a condition that nothing announces, and reports whether it came to hold.
func Until(ctx context.Context, interval time.Duration, holds func() bool) bool {
	for !holds() {
		if !Pause(ctx, interval) {
			return false
		}
	}
	return true
}
