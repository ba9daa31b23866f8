package doctor

import (
	"fmt"
	"testing"

	"github.com/shoal-cluster/shoal/discovery"
	"github.com/shoal-cluster/shoal/internal/wire/limit"
)

func TestFullClusterIsNotTakenForAnotherFault(t *testing.T) {
	full := fmt.Errorf("it has %w", limit.ErrMembers)
	var found findings
	found.addRefusal(discovery.Diagnosis{Refused: full.Error(), Full: true})
	Cluster{}.explainFailure(&found, "n1", full, answers)
	found.addRefusal(discovery.Diagnosis{Refused: "its protocol is too new"})
	for i, want := range []string{memberLimit, memberLimit, protocol} {
		if got := found[i].Check; got != want {
			t.Errorf("finding %d is of %s, want %s", i, got, want)
		}
	}
}
