package status

import (
	"slices"
	"testing"

	logtest "github.com/sirupsen/logrus/hooks/test"

	"github.com/shoal-cluster/shoal/internal/manager/leadership"
	"github.com/shoal-cluster/shoal/internal/observe/report"
	"github.com/shoal-cluster/shoal/internal/placement"
	"github.com/shoal-cluster/shoal/internal/placement/ledger"
	"github.com/shoal-cluster/shoal/internal/placement/move"
	"github.com/shoal-cluster/shoal/internal/reschedule"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/testkit/enginetest"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/view/inventory"
	"github.com/shoal-cluster/shoal/internal/view/lookup"
	"github.com/shoal-cluster/shoal/scheduler/node"
)

const memoryEach = 1 << 26

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newReporter returns a replica's reporter on the nodes n10 and n9, each of which runs a web and a db.
func newReporter(t *testing.T) *Reporter {
	log, _ := logtest.NewNullLogger()
	shared, err := store.Open(t.Context(), t.TempDir(), "m1", log)
	must(t, err)
	t.Cleanup(func() { must(t, shared.Close()) })
	r := &Reporter{
		Store: shared, Engines: &view.Roster{}, Containers: &lookup.Containers{Inventory: inventory.New()},
		Ledger: ledger.New(nil, 0), Leadership: leadership.New(shared, nil),
		Rescheduler: func() *reschedule.Rescheduler { return nil },
		Mover:       move.New(move.Config{Store: shared, Hidden: &lookup.Hidden{}}),
	}
	for _, name := range []string{"n10", "n9"} {
		n := enginetest.New(t, name)
		must(t, n.Sim.Preload(simengine.Container{Name: "web-" + name, Memory: memoryEach}))
		must(t, n.Sim.Preload(simengine.Container{Name: "db-" + name, Memory: memoryEach}))
		r.Engines.Add(n.Watch().Engine)
		for _, c := range n.Engine.Mirror.Containers() {
			r.Ledger.SetContainer(n.Engine.ID, placement.DescribeContainer(c, r.Rules))
		}
	}
	return r
}

func TestStatusHasEachNodesFiguresInNaturalOrder(t *testing.T) {
	r := newReporter(t)
	r.SetAgentVersion("ID-n9", "1.2")
	r.Ledger.SetLoad("ID-n9", node.Reading{CPU: 0.125}, node.Resources{NanoCPUs: 4e9})
	status := r.Status()
	if len(status.Nodes) != 2 || len(status.Managers) != 1 || len(status.Held)+len(status.Waiting) > 0 {
		t.Fatalf("got %+v", status)
	}
	n9, n10 := status.Nodes[0], status.Nodes[1]
	if n9.Name != "n9" || n9.Running != 2 || n9.Memory.Reserved != 2*memoryEach || n9.AgentVersion != "1.2" {
		t.Errorf("the first node is %+v", n9)
	}
	if n9.CPUs.Used == nil || *n9.CPUs.Used != 0.5 || n10.CPUs.Used != nil {
		t.Errorf("only n9 was measured, but the loads are %v and %v", n9.CPUs.Used, n10.CPUs.Used)
	}
}

func TestSearch(t *testing.T) {
	r := newReporter(t)
	for _, c := range []struct {
		nodes []string
		text  string
		want  []string
	}{
		{nil, "WEB", []string{"web-n10", "web-n9"}},
		{[]string{"ID-n9", "gone", "ID-n9"}, "", []string{"db-n9", "web-n9"}},
		{[]string{"gone"}, "", nil},
	} {
		var got []string
		for _, found := range r.Search(c.nodes, c.text) {
			got = append(got, found.Name)
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%q on %v: got %v, want %v", c.text, c.nodes, got, c.want)
		}
	}
}

func TestHeldSaysWhyEachContainerStays(t *testing.T) {
	r := newReporter(t)
	must(t, r.Store.Nodes.PutSettings(t.Context(), store.Settings{NodeID: "ID-n9", Availability: store.Drained}))
	for _, task := range []store.Task{
		{SwarmID: "1", Name: "lost", ContainerID: "1", NodeID: "gone"},
		{SwarmID: "2", Name: "fine", ContainerID: "2", NodeID: "ID-n10"},
	} {
		must(t, r.Store.Tasks.Change(t.Context(), store.TaskChange{Put: &task}))
	}
	const noPolicy = "it has no reschedule policy (`shoal adopt` gives it one)"
	want := []report.Held{
		{Container: "lost", Node: "gone", Reason: "there is no primary manager"},
		{Container: "db-n9", Node: "n9", Reason: noPolicy},
		{Container: "web-n9", Node: "n9", Reason: noPolicy},
	}
	if got := r.Held(); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
