package fault_test

import (
	"errors"
	"fmt"
	"net/http"
	"testing"

	"github.com/containerd/errdefs"
	"github.com/containerd/errdefs/pkg/errhttp"

	"github.com/shoal-cluster/shoal/internal/wire/fault"
)

func TestFaultHasItsStatusAndOnlyTheCallersWords(t *testing.T) {
	for status, newFault := range map[int]func(string, ...any) error{
		http.StatusBadRequest:         fault.Invalid,
		http.StatusForbidden:          fault.Forbidden,
		http.StatusNotFound:           fault.NotFound,
		http.StatusConflict:           fault.Conflict,
		http.StatusNotImplemented:     fault.NotImplemented,
		http.StatusServiceUnavailable: fault.Unavailable,
	} {
		err := newFault("No such thing: %s", "100%d")
		if got, want := err.Error(), "No such thing: 100%d"; got != want {
			t.Errorf("the fault for %d says %q, want %q", status, got, want)
		}
		if got := errhttp.ToHTTP(fmt.Errorf("wrapped: %w", err)); got != status {
			t.Errorf("the fault for %d has status %d", status, got)
		}
	}
}

func TestAlsoAddsAMarkAndChangesNothingElse(t *testing.T) {
	mark := errors.New("mark")
	err := fault.Also(fault.Conflict("taken"), mark)
	if !errors.Is(err, mark) {
		t.Error("the mark is not found")
	}
	if !errdefs.IsConflict(err) || err.Error() != "taken" {
		t.Errorf("got %q, want a conflict that says only %q", err, "taken")
	}
}
