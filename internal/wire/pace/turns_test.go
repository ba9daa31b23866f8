package pace

import (
	"context"
	"errors"
	"testing"
)

func TestWaitForATurnEndsWithItsContext(t *testing.T) {
	var names Turns
	release, err := names.Take(t.Context(), "data")
	if err != nil {
		t.Fatal(err)
	}
	impatient, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := names.Take(impatient, "data"); !errors.Is(err, context.Canceled) {
		t.Errorf("the wait ended with %v", err)
	}
	release()
	if len(names.taken) > 0 {
		t.Errorf("names that nobody wants are kept: %v", names.taken)
	}
}
