package cluster

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sirupsen/logrus/hooks/test"

	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/enginetest"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/view/inventory"
	"github.com/shoal-cluster/shoal/internal/wire/label"
)

func newConflicts() *nameConflicts {
	log, _ := test.NewNullLogger()
	return &nameConflicts{containers: inventory.New(), log: log, losers: map[string]*view.Engine{}}
}

func TestWhichContainerLosesItsName(t *testing.T) {
	healthy := enginetest.New(t, "n1").Watch().Engine
	pool := view.NewPool(view.Policy{})
	defer pool.Close()
	loading := pool.New("ID-n2", "n2", "", nil)
	web := func(id, swarmID string, created int64, e *view.Engine) *view.Container {
		labels := map[string]string{label.SwarmID: swarmID}
		return &view.Container{Engine: e, ID: id, Name: "web", Labels: labels, Created: time.Unix(created, 0)}
	}
	for _, c := range []struct {
		name                                  string
		holder, arrived                       string // Swarm IDs; empty if no manager made the container
		older, ran, returns, starting, rename bool
		loser                                 string
	}{
		{name: "a late create", holder: "a", arrived: "b", loser: "arrived"},
		{name: "one that has run", holder: "a", arrived: "b", ran: true},
		{name: "one made on the engine", holder: "a"},
		{name: "a holder made on the engine", arrived: "b"},
		{name: "a copy of a task", holder: "a", arrived: "a"},
		{name: "an older one that returns", holder: "a", older: true, returns: true, loser: "arrived"},
		{name: "a newer one that returns", holder: "a", arrived: "b", returns: true},
		{name: "an older one at the start", holder: "a", arrived: "b", older: true, starting: true, loser: "arrived"},
		{name: "a newer one at the start", holder: "a", arrived: "b", starting: true, loser: "holder"},
		{name: "one made on the engine, at the start", holder: "a", starting: true},
		{name: "a rename out of sight", holder: "a", returns: true, rename: true, loser: "arrived"},
		{name: "a renamed copy of a task", holder: "a", arrived: "a", returns: true, rename: true},
	} {
		conflicts, arrived := newConflicts(), web("arrived", c.arrived, 3, healthy)
		conflicts.containers.Replace(nil, web("holder", c.holder, 2, healthy))
		if c.older {
			arrived.Created = time.Unix(1, 0)
		}
		if c.ran {
			arrived.State.StartedAt = time.Unix(4, 0)
		}
		if c.returns {
			arrived.Engine = loading
		}
		if c.rename {
			conflicts.noteRenamed(arrived)
		} else {
			conflicts.noteNew(arrived, c.returns, c.starting)
		}
		if got := strings.Join(slices.Collect(maps.Keys(conflicts.losers)), ", "); got != c.loser {
			t.Errorf("%s: the loser is %q, want %q", c.name, got, c.loser)
		}
	}
}

func TestTheLoserIsRenamedAndThenForgotten(t *testing.T) {
	conflicts := newConflicts()
	var loser *view.Container
	for _, name := range []string{"n1", "n2"} {
		n := enginetest.New(t, name)
		n.OnContainer = conflicts.containers.Replace
		if err := n.Sim.Preload(simengine.Container{Name: "web"}); err != nil {
			t.Fatal(err)
		}
		loser = n.Watch().Engine.Mirror.Containers()[0]
	}
	conflicts.add(loser)
	conflicts.resolve(t.Context())
	await.Equal(t, "the loser's name", "web-displaced-"+loser.ID[:12], func() string {
		return loser.Engine.Mirror.Container(loser.ID).Name
	})
	await.Equal(t, "the conflicts", 0, func() int { return len(conflicts.current()) + len(conflicts.losers) })
	if conflicts.containers.Named("web") == nil {
		t.Error("the other container has lost its name too")
	}
}
