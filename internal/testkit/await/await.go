// Package await lets tests wait for conditions instead of for time. It imports nothing of Shoal,
// so the tests of any package can use it.
package await

import (
	"fmt"
	"testing"
	"time"
)

// timeout is long enough that only a fault exhausts it, even on a busy machine.
const timeout = 90 * time.Second

// NoError calls check until it returns nil, and fails the test with its last
// error if it never does.
func NoError(t testing.TB, check func() error) {
	t.Helper()
	deadline := time.Now().Add(timeout)
	for pause := time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("gave up after %s: %v", timeout, err)
		}
		time.Sleep(pause)
	}
}

// Equal calls get until it returns want. What names the value in a failure.
func Equal[T comparable](t testing.TB, what string, want T, get func() T) {
	t.Helper()
	NoError(t, func() error {
		if got := get(); got != want {
			return fmt.Errorf("%s is %v, want %v", what, got, want)
		}
		return nil
	})
}
