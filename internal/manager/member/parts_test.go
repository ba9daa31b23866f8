package member

import (
	"context"
	"errors"
	"slices"
	"testing"
)

func TestPartsStopInReverseWhenOneFails(t *testing.T) {
	var stopped []string
	lasting := func(name string) Part {
		return func(ctx context.Context) error {
			<-ctx.Done()
			stopped = append(stopped, name)
			return ctx.Err()
		}
	}
	failure := errors.New("failure")
	failing := func(context.Context) error { return failure }
	err := RunParts(t.Context(), lasting("port"), lasting("gossip"), failing, lasting("api"))

	if !errors.Is(err, failure) || errors.Is(err, context.Canceled) {
		t.Errorf("error = %v, want only the failure", err)
	}
	if want := []string{"api", "gossip", "port"}; !slices.Equal(stopped, want) {
		t.Errorf("stopped %v, want %v", stopped, want)
	}
}
