package integration

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/docker/docker/api/types/events"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

// told is an event in the form "n1 start web".
func told(event events.Message) string {
	attributes := event.Actor.Attributes
	return strings.TrimSpace(fmt.Sprint(attributes["node.name"], " ", event.Action, " ", attributes["name"]))
}

func allTold(history []events.Message) []string {
	var lines []string
	for _, event := range history {
		lines = append(lines, told(event))
	}
	return lines
}

func TestHistoryHasEveryNodesEvents(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 3)
	c.Run("--name earlier")
	since, live := time.Now(), c.Events("event=start", "label=job")
	for _, engine := range c.Engines {
		c.Run("--name on-%[1]s -l job=%[1]s -e constraint:node==%[1]s", engine.Name())
		live.Next()
	}

	equal(t, "all container events", allTold(c.History(since, "type=container")), []string{
		"n1 create on-n1", "n1 start on-n1", "n2 create on-n2", "n2 start on-n2", "n3 create on-n3", "n3 start on-n3",
	})
	for filter, want := range map[string][]string{
		"container=on-n1":     {"n1 create on-n1", "n1 start on-n1"},
		"label=job=n2":        {"n2 create on-n2", "n2 start on-n2"},
		"label=shoal.node=n3": {"n3 create on-n3", "n3 start on-n3"},
		"event=connect":       {"n1 connect bridge", "n2 connect bridge", "n3 connect bridge"},
		"type=volume":         nil,
	} {
		equal(t, "events with "+filter, allTold(c.History(since, filter)), want)
	}
}

func TestEventNamesItsNode(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 1)
	live := c.Events("type=container")
	id := c.Engines[0].Direct().Create("--name web")

	event, addr := live.Next(), c.Engines[0].Addr
	equal(t, "the actor", event.Actor, events.Actor{ID: id, Attributes: map[string]string{
		"name": "web", "image": "busybox:latest", "shoal.node": "n1",
		"node.name": "n1", "node.id": c.Node("n1").Rows["ID"], "node.addr": addr.String(), "node.ip": addr.Addr().String(),
	}})
	equal(t, "the list, to someone who acts on the event", c.Names(), "web")
}

func TestEventsResumeWithoutGapOrRepeat(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 1)
	n1, live := c.Engines[0], c.Events("event=create")
	c.Create("--name first")
	equal(t, "the first event", told(live.Next()), "n1 create first")

	n1.Hang("GET /events")
	n1.Direct().Create("--name unheard")
	n1.StopListening()
	n1.Resume()
	n1.Listen()
	equal(t, "the event after a cut connection", told(live.Next()), "n1 create unheard")

	n1.Restart()
	n1.Direct().Create("--name reborn")
	equal(t, "the event after an engine's restart", told(live.Next()), "n1 create reborn")
}

func TestClusterEvents(t *testing.T) {
	t.Parallel()
	c := rig.NewGossipCluster(t, 0)
	live := c.Events("type=swarm")
	joinInTurn(t, c, simengine.Options{Name: "n1"})
	equal(t, "the event", told(live.Next()), "n1 engine_connect")
	c.Engines[0].StopListening()
	equal(t, "the event", told(live.Next()), "n1 engine_disconnect")
	c.Engines[0].Listen()
	equal(t, "the event", told(live.Next()), "n1 engine_reconnect")
}

func TestListenerThatNeverReadsDelaysNobody(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 1)
	c.Events()
	live := c.Events("event=rename")

	// Together the events are several times what a socket can buffer.
	id := c.Create("-l ballast=%s", strings.Repeat("x", 8<<10))
	for i := range 100 {
		c.Call("POST /containers/%s/rename?name=take%d", id, i).Is(204)
	}
	for i := range 100 {
		equal(t, "the event", told(live.Next()), fmt.Sprint("n1 rename take", i))
	}
}
