package lookup

import (
	"strings"
	"testing"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/filters"
	logtest "github.com/sirupsen/logrus/hooks/test"

	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/testkit/enginetest"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/view/inventory"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// withWeb returns a lookup that knows one node, n1, with one container, web.
func withWeb(t *testing.T) (c *Containers, webID string) {
	log, _ := logtest.NewNullLogger()
	shared, err := store.Open(t.Context(), t.TempDir(), "m1", log)
	must(t, err)
	t.Cleanup(func() { must(t, shared.Close()) })
	c = &Containers{
		Inventory: inventory.New(), Engines: &view.Roster{}, Store: shared,
		EngineReplaced: func(store.Task, *view.Engine) bool { return false },
		WhyNotMoved:    func(store.Task) string { return "no node has room" },
	}
	n := enginetest.New(t, "n1")
	n.OnContainer = c.Inventory.Replace
	must(t, n.Sim.Preload(simengine.Container{Name: "web"}))
	c.Engines.Add(n.Watch().Engine)
	return c, n.Sim.Containers()[0].ID
}

func TestOnlyAnswersThatAnUnseenNodeCouldChangeAreRefused(t *testing.T) {
	c, id := withWeb(t)
	find := func(ref string) func() error {
		return func() error { _, err := c.Reachable(ref); return err }
	}
	list := func(all bool, terms ...filters.KeyValuePair) func() error {
		return func() error {
			_, err := c.List(inventory.Query{All: all, Filters: filters.NewArgs(terms...)})
			return err
		}
	}
	expect := func(when string, unseen bool) {
		for name, question := range map[string]struct {
			ask      func() error
			affected bool
		}{
			"a known name":           {find("web"), false},
			"a short ID":             {find(id[:shortIDLength]), false},
			"a prefix like a name":   {find(id[:2]), true},
			"an unknown name":        {find("other"), true},
			"whether a name is free": {func() error { return c.CheckNameIsKnown("other") }, true},
			"the running containers": {list(false), false},
			"all containers":         {list(true), true},
			"all on another node":    {list(true, filters.Arg("node", "n1")), false},
			"all on that node":       {list(true, filters.Arg("node", "n2")), true},
			"all of a known ID":      {list(true, filters.Arg("id", id)), false},
		} {
			if err := question.ask(); errdefs.IsUnavailable(err) != (unseen && question.affected) {
				t.Errorf("%s, asking for %s: %v", when, name, err)
			}
		}
	}
	pool := view.NewPool(view.Policy{})
	defer pool.Close()
	unread := pool.New("ID-n2", "n2", "", nil)
	c.SetUnread(unread, true)
	expect("before the node belongs", false)
	_, err := c.Store.Nodes.Register(t.Context(), store.Node{ID: unread.ID, Name: "n2"})
	must(t, err)
	expect("while it is unseen", true)
	c.SetUnread(unread, false)
	expect("once it has been read", false)
}

func TestTheNameOfATaskThatIsAwayIsNotTakenForAnIDPrefix(t *testing.T) {
	c, id := withWeb(t)
	task := store.Task{SwarmID: "task", Name: id[:2], ContainerID: "lost", NodeID: "ID-n2"}
	must(t, c.Store.Tasks.Change(t.Context(), store.TaskChange{Put: &task}))
	if _, err := c.Find(task.Name); !errdefs.IsUnavailable(err) || !strings.Contains(err.Error(), "no node has room") {
		t.Errorf("got %v, want the reason why the task has not moved", err)
	}
}
