package strategy

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/shoal-cluster/shoal/scheduler/node"
)

const (
	cpu = 1_000_000_000
	mib = 1 << 20
	gib = 1 << 30
)

// checkScores compares p's scores for the fitting nodes with want, to two decimals.
// A nil want stands for no opinion.
func checkScores(t *testing.T, p Priority, req *node.Request, field Field, want []float64) {
	t.Helper()
	var got []float64
	if score := p.Prepare(req, field); score != nil {
		for _, n := range field.Fitting {
			got = append(got, score(n))
		}
	}
	if diff := cmp.Diff(want, got, cmpopts.EquateApprox(0, 0.005)); diff != "" {
		t.Errorf("%s (-want +got):\n%s", p.Name, diff)
	}
}

func allFit(nodes ...*node.Node) Field { return Field{All: nodes, Fitting: nodes} }

func amount(cpus float64, memory int64) node.Resources {
	return node.Resources{NanoCPUs: int64(cpus * cpu), Memory: memory}
}

func asking(r node.Resources) *node.Request {
	return &node.Request{Container: node.Container{Resources: r}}
}

// machine returns a healthy node with one container for each reservation.
func machine(capacity node.Resources, reservations ...node.Resources) *node.Node {
	n := &node.Node{Health: 100, Capacity: capacity}
	for _, r := range reservations {
		n.Add(&node.Container{Resources: r})
	}
	return n
}
