package scheduler

import (
	"errors"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/shoal-cluster/shoal/scheduler/internal/nodetest"
	"github.com/shoal-cluster/shoal/scheduler/node"
)

func TestRefusalsExplainThemselves(t *testing.T) {
	// n1 is in another zone, and has the most memory free.
	nodes := nodetest.Nodes(3)
	nodes[1].Labels["zone"], nodes[2].Labels["zone"] = "eu", "eu"
	nodes[0].Add(new(using(0, 80)))
	nodes[1].Add(new(using(920*mib, 80)))
	nodes[2].Add(new(using(2*gib, 443)))
	failedOn := func(name string) node.Requirement {
		return node.Requirement{Unmet: "failed this create", Met: func(n *node.Node) bool { return n.Name != name }}
	}

	for want, req := range map[string]*node.Request{
		"2 lack memory (want 8 GiB, most free 3.1 GiB), 1 fails constraint zone==eu": {
			Container: using(8 * gib), Constraints: nodetest.Expressions(t, "zone==eu"),
		},
		"3 fail constraint zone==mars": {
			Container: using(0, 80), Constraints: nodetest.Expressions(t, "zone==mars"),
			Affinities: nodetest.Expressions(t, "image==redis"),
		},
		"2 have port 80/tcp in use, 1 has port 443/tcp in use": {
			Container: using(0, 443, 80),
		},
		"2 failed this create, 1 lacks memory (want 3 GiB, most free 2 GiB)": {
			Container: using(3 * gib), Requirements: []node.Requirement{failedOn("n1"), failedOn("n2")},
		},
	} {
		want = "no resources available to schedule container: 0/3 nodes fit: " + want
		if _, err := newScheduler(t, Config{}).Schedule(t.Context(), req, nodes); err == nil || err.Error() != want {
			t.Errorf("\n got %v\nwant %s", err, want)
		}
	}
}

func TestFitErrorKeepsEachNodesReason(t *testing.T) {
	nodes := nodetest.Nodes(3)
	nodes[1].Health = 0
	_, err := newScheduler(t, Config{}).Schedule(t.Context(), &node.Request{Container: using(5 * gib)}, nodes)
	for _, n := range nodes {
		*n = node.Node{}
	}

	got, _ := errors.AsType[*FitError](err)
	want := &FitError{Refusals: []Refusal{
		{Filter: "resources", Reason: "lack memory (want 5 GiB, most free 4 GiB)", Nodes: []string{"n1", "n3"}},
		{Filter: "health", Reason: "is unhealthy", Nodes: []string{"n2"}},
	}}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestEmptyClusterSaysHowToAddANode(t *testing.T) {
	const want = "no resources available to schedule container: the cluster has no nodes yet; add one with `shoal join`"
	_, err := newScheduler(t, Config{}).Schedule(t.Context(), &node.Request{}, nil)
	if _, ok := errors.AsType[*FitError](err); !ok || err.Error() != want {
		t.Errorf("got %v, want a FitError that says %s", err, want)
	}
}
