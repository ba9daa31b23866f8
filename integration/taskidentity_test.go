package integration

import (
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/docker/docker/api/types/events"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/observe/report"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
)

// A life is what clients see of one container, from some moment on.
type life struct {
	c      *taskCluster
	id     string
	before rig.Answer
	since  time.Time
}

// lifeOf begins once clients have heard of all that has happened to a container.
func (c *taskCluster) lifeOf(id string) *life {
	c.t.Helper()
	l := &life{c: c, id: id, before: c.Inspect(id), since: time.Now()}
	l.news()
	return l
}

// news returns the events that have marked the container's life since the last call, as in "die:143 start". It waits
// for the event of an empty update, which comes after all that the container's engine has sent.
func (l *life) news() string {
	l.c.t.Helper()
	l.c.Call(`POST /containers/%s/update {}`, l.id).Is(200)
	await.Equal(l.c.t, "updates told", 1, func() int {
		return len(l.c.History(l.since, "container="+l.id, "event=update"))
	})
	var actions []string
	for _, event := range l.c.History(l.since, "type=container", "container="+l.id) {
		switch action := event.Action; action {
		case events.ActionDie:
			actions = append(actions, "die:"+event.Actor.Attributes["exitCode"])
		case events.ActionCreate, events.ActionStart, events.ActionRename, events.ActionDestroy:
			actions = append(actions, string(action))
		}
	}
	l.since = time.Now()
	return strings.Join(actions, " ")
}

func (l *life) awaitTold(want string) {
	l.c.t.Helper()
	equal(l.c.t, "the events", l.news(), want)
}

// awaitOn waits until the container is in a state on a node, and checks that it is the same to every kind of call.
func (l *life) awaitOn(node, state string) rig.Answer {
	c, t, name := l.c, l.c.t, strings.TrimPrefix(l.before.Get("Name"), "/")
	t.Helper()
	now := c.awaitOn(l.id, node, state)
	for _, path := range []string{"Id", "Name", "Config.Hostname"} {
		now.Has(path, l.before.Get(path))
	}
	local := c.Engines[node[1]-'1'].Direct().Inspect(name).Get("Id")
	for _, ref := range []string{name, l.id[:12], local, local[:12]} {
		c.Inspect(ref).Has("Id", l.id)
	}
	for _, filter := range []string{"id=" + l.id, "id=" + l.id[:12], "name=^" + name + "$"} {
		if listed := c.List(filter); len(listed) != 1 || listed[0].ID != l.id {
			t.Errorf("%s lists %+v", filter, listed)
		}
	}
	if state == "running" {
		exec := c.Call(`POST /containers/%s/exec {"Cmd":["true"]}`, l.id).Is(201).Get("Id")
		c.Call("GET /exec/%s/json", exec).Is(200).Has("ContainerID", l.id)
		c.Call("POST /containers/%s/unpause", l.id).Refuses(500, l.id)
	} else {
		c.Call("POST /containers/%s/pause", l.id).Refuses(409, l.id)
	}
	return now
}

// keepListing checks, until the test ends, that every list has the ID once.
func (l *life) keepListing() {
	var lister sync.WaitGroup
	ended := make(chan struct{})
	l.c.t.Cleanup(func() { close(ended); lister.Wait() })
	lister.Go(func() {
		for tick := time.Tick(2 * time.Millisecond); ; {
			select {
			case <-ended:
				return
			case <-tick:
			}
			listed := l.c.Call("GET /containers/json?all=1")
			if ids := listed.Get("#.Id"); listed.Status == 200 && strings.Count(ids, l.id) != 1 {
				l.c.t.Errorf("%s is not listed once: %s", l.id, listed.Body)
				return
			}
		}
	})
}

func TestTaskKeepsItsIDThroughEveryKindOfMove(t *testing.T) {
	t.Parallel()
	c := tasks(t, rig.NewGossipCluster(t, 3, shortGrace...))
	n1, n2, n3 := c.Engines[0], c.Engines[1], c.Engines[2]
	web := c.lifeOf(c.Run(movableOnN1 + "--name web"))
	web.keepListing()
	c.setAvailability("n3", "pause")

	c.TakeDown(n1)
	web.awaitOn("n2", "running").Has("Created", web.before.Get("Created"))
	web.awaitTold("die:255 start")

	// The original is stopped and renamed, and its user then runs and removes it.
	c.BringBack(n1)
	original := c.awaitOriginal("web")
	if original == web.id {
		t.Fatal("the original has its replacement's ID")
	}
	c.Call("POST /containers/%s/start", original).Is(204)
	removal := c.Events("event=destroy")
	c.Remove(original)
	equal(t, "what was removed", removal.Next().Actor.ID, original)
	web.awaitTold("")

	c.setAvailability("n2", "drain")
	web.awaitOn("n1", "running").Has("Created", web.before.Get("Created"))
	c.awaitContents(n2)
	web.awaitTold("die:143 start")

	c.setAvailability("n3", "active")
	toN3 := report.Move{Container: "web", SwarmID: web.before.Get(swarmIDPath), From: "n1", To: "n3"}
	n3.Intercept(refuseStarts)
	c.move(toN3).Refuses(500, "the move was undone")
	web.awaitOn("n1", "running")
	c.awaitContents(n3)
	web.awaitTold("die:143 start")

	n3.Intercept(nil)
	c.move(toN3).Is(204)
	web.awaitOn("n3", "running").Has("Created", web.before.Get("Created"))
	c.awaitContents(n1)
	web.awaitTold("die:143 start")

	c.TakeDown(n3)
	web.awaitOn("n1", "running")
	web.awaitTold("die:255 start")
}

func TestTaskKeepsItsIDWithoutAgents(t *testing.T) {
	t.Parallel()
	c := tasks(t, rig.NewCluster(t, 3, shortGrace...))
	web := c.lifeOf(c.Run(movableOnN1 + "--name web -e constraint:node!=~n3"))
	web.keepListing()
	c.setAvailability("n1", "drain")
	web.awaitOn("n2", "running")
	c.awaitOriginal("web")
	web.awaitTold("die:143 start")
	c.TakeDown(c.Engines[1])
	web.awaitOn("n3", "running")
	web.awaitTold("die:255 start")
}

func TestTaskKeepsItsIDWithoutAViewOfItsNode(t *testing.T) {
	t.Parallel()
	c := tasks(t, rig.NewCluster(t, 3, shortGrace...))
	web := c.lifeOf(c.Run(movableOnN1 + "--name web -e constraint:node!=~n3"))
	c.TakeDown(c.Engines[0])
	web.awaitOn("n2", "running")
	c.BringBack(c.Engines[0])
	c.awaitOriginal("web")
	c.setAvailability("n1", "pause")

	c.Stop()
	c.Engines[1].StopListening()
	rig.Check(t, os.RemoveAll(viewDir(c.Manager)))
	web.since = time.Now()
	c.Start()
	c.awaitOn("web", "n3", "running").Has("Id", web.id).Has("Config.Hostname", web.id[:12])
	web.awaitTold("die:255 start")

	c.BringBack(c.Engines[1])
	await.Equal(t, "the originals", 2, func() int { return len(c.List("name=superseded")) })
	web.awaitOn("n3", "running")
	web.awaitTold("")
}

func TestOriginalOfARemovedTaskIsNotHeardUnderItsID(t *testing.T) {
	t.Parallel()
	c := tasks(t, rig.NewCluster(t, 2, shortGrace...))
	id := c.Run(movableOnN1 + "--name web")
	c.TakeDown(c.Engines[0])
	c.awaitOn("web", "n2", "running")
	removal := c.Events("event=destroy")
	c.Remove(id)
	equal(t, "what was removed", removal.Next().Actor.ID, id)

	since := time.Now()
	c.BringBack(c.Engines[0])
	c.Remove(c.awaitOriginal("web"))
	removal.Next()
	equal(t, "its events", allTold(c.History(since, "container="+id)), nil)
	c.Call("GET /containers/%s/json", id).Is(404)
}

func TestReplicaKnowsAMovedTask(t *testing.T) {
	t.Parallel()
	c := tasks(t, rig.NewManagedCluster(t, 2, 2, shortGrace...))
	primary, replicas := c.Roles()
	c.Manager, c.Others = replicas[0], []*rig.Manager{primary}
	web := c.lifeOf(c.Run(movableOnN1 + "--name web"))
	since := web.since
	c.setAvailability("n1", "drain")
	web.awaitOn("n2", "running")
	c.awaitContents(c.Engines[0])
	web.awaitTold("die:143 start")

	// Without a primary it answers from its own view.
	primary.Stop()
	await.Equal(t, "the primary", "(none: the managers have no quorum)", func() string { return c.Status("Primary") })
	web.awaitOn("n2", "running")
	told := allTold(c.History(since, "container="+web.id, "event=create", "event=die", "event=start", "event=destroy"))
	equal(t, "how many events it has", len(told), 2)
	equal(t, "the last", told[len(told)-1], "n2 start web")
}

func TestStoppedTaskThatIsMovedIsStillATask(t *testing.T) {
	t.Parallel()
	for name, move := range map[string]func(*taskCluster){
		"on request": func(c *taskCluster) { commandOn(c.t, c.Manager, "container", "move", "job", "n2").Output() },
		"for a create": func(c *taskCluster) {
			c.Remove(c.Create("--volumes-from job -e constraint:node==n2"))
		},
		"for a start": func(c *taskCluster) {
			c.Run("-m %s -e constraint:node==n1", c.Call("GET /nodes/n1").Get("Description.Resources.MemoryBytes"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := tasks(t, rig.NewGossipCluster(t, 3, shortGrace...))
			c.setAvailability("n3", "pause")
			id := c.Run(movableOnN1 + "--name job -m 1g")
			c.WriteFile(id, "/result", "42")
			c.Call("POST /containers/job/stop").Is(204)
			job := c.lifeOf(id)
			job.keepListing()

			move(c)
			c.Call("POST /containers/job/start").Is(204)
			job.awaitOn("n2", "running")
			job.awaitTold("start")
			equal(t, "its file", c.ReadFile(id, "/result"), "42")
			equal(t, "the container on record", storedState(c.Manager, "wards.wards.@values.0.container"),
				c.Engines[1].Direct().Inspect("job").Get("Id"))

			c.setAvailability("n1", "pause")
			c.setAvailability("n3", "active")
			c.TakeDown(c.Engines[1])
			job.awaitOn("n3", "running")
			job.awaitTold("die:255 start")
		})
	}
}
