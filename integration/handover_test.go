package integration

import (
	"net/http"
	"strings"
	"testing"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/observe/report"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

func (c *taskCluster) logsOf(ref string) string {
	c.t.Helper()
	return c.Call("GET /containers/%s/logs?stdout=1", ref).Is(200).Stdout()
}

// withWriter returns a cluster with agents, and the life of a task "web" on n1 that has written a file and a log line.
func withWriter(t *testing.T, nodes int, flags ...string) (*taskCluster, *life) {
	t.Helper()
	c := tasks(t, rig.NewGossipCluster(t, nodes, flags...))
	id := c.Run(movableOnN1 + "--name web -e constraint:node!=~n3")
	c.WriteFile(id, "/state", "written")
	rig.Check(t, c.Engines[0].Print(id, "first\n"))
	return c, c.lifeOf(id)
}

// awaitWhole is awaitOn for a container of withWriter, which must have all that it wrote.
func (l *life) awaitWhole(node, state string) rig.Answer {
	l.c.t.Helper()
	inspected := l.awaitOn(node, state)
	equal(l.c.t, "its file", l.c.ReadFile(l.id, "/state"), "written")
	equal(l.c.t, "its log", l.c.logsOf(l.id), "first\n")
	return inspected
}

func (c *taskCluster) drainN1() { c.setAvailability("n1", "drain") }

func refuseFiles(w http.ResponseWriter, r *http.Request) bool {
	refused := r.Method == http.MethodPut && strings.HasSuffix(r.URL.Path, "/archive")
	if refused {
		http.Error(w, `{"message":"no space left on device"}`, http.StatusInternalServerError)
	}
	return refused
}

func TestPlannedMovesCarryFilesAndLogs(t *testing.T) {
	t.Parallel()
	c, web := withWriter(t, 3)
	c.drainN1()
	web.awaitWhole("n2", "running")
	rig.Check(t, c.Engines[1].Print("web", "second\n"))

	c.move(report.Move{Container: "web", SwarmID: web.before.Get(swarmIDPath), From: "n2", To: "n3"}).Is(204)
	equal(t, "its file", c.ReadFile(web.id, "/state"), "written")
	equal(t, "its log", c.logsOf(web.id), "first\nsecond\n")
	c.awaitContents(c.Engines[0])
	c.awaitContents(c.Engines[1])
}

func TestDrainKeepsHowAStoppedTaskEnded(t *testing.T) {
	t.Parallel()
	c, web := withWriter(t, 3)
	rig.Check(t, c.Engines[0].Exit("web", 7))
	before := c.awaitOn("web", "n1", "exited")
	web.awaitTold("die:7")
	web.keepListing()
	moves := c.Events("event=container_move")

	for _, move := range [][2]string{{"n1", "n2"}, {"n2", "n3"}} {
		c.setAvailability(move[0], "drain")
		equal(t, "what has moved", moves.Next().Actor.ID, web.id)
		web.awaitWhole(move[1], "exited").Has("State", before.Get("State")).Has("Created", before.Get("Created"))
		c.Call("POST /containers/web/wait").Is(200).Has("StatusCode", "7")
	}
	c.awaitContents(c.Engines[0])
	c.awaitContents(c.Engines[1])
	web.awaitTold("")
	equal(t, "starts on n3", c.Engines[2].Requests(simengine.ContainerStart), 0)
}

func TestJobThatFinishesDuringItsDrainShowsItsOwnExit(t *testing.T) {
	t.Parallel()
	for name, stall := range map[string]struct {
		engine int
		route  simengine.Route
	}{"before the switch": {1, simengine.ContainerCreate}, "after it": {0, stopRoute}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c, web := withWriter(t, 2)
			web.keepListing()
			wait := c.Open("POST /containers/web/wait")
			c.stall(c.Engines[stall.engine], stall.route, c.drainN1)
			rig.Check(t, c.Engines[0].Exit("web", 3))
			c.Engines[stall.engine].Resume()

			wait.Rest().Has("StatusCode", "3")
			c.awaitContents(c.Engines[0])
			web.awaitWhole("n2", "exited").Has("State.ExitCode", "3")
			web.awaitTold("die:3")
			equal(t, "starts on n2", c.Engines[1].Requests(simengine.ContainerStart), 0)
		})
	}
}

func TestOriginalRunsAgainIfItsFilesCannotBeCarried(t *testing.T) {
	t.Parallel()
	for name, spoil := range map[string]func(*taskCluster){
		"written": func(c *taskCluster) { c.Engines[1].Intercept(refuseFiles) },
		"read": func(c *taskCluster) {
			c.Engines[0].Distort("GET /containers/{name}/changes", func(string) string { return "garbled" })
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c, web := withWriter(t, 2)
			web.keepListing()
			spoil(c)
			c.drainN1()
			c.awaitHeld("web", "the move was undone, as its files did not reach node n2")
			web.awaitWhole("n1", "running")
			c.awaitContents(c.Engines[1])
			web.awaitTold("die:143 start")
		})
	}
}

func TestStoppedTaskStaysIfItsFilesCannotBeCarried(t *testing.T) {
	t.Parallel()
	c, web := withWriter(t, 2)
	c.Call("POST /containers/web/stop").Is(204)
	web.keepListing()
	c.Engines[1].Intercept(refuseFiles)
	c.drainN1()
	c.awaitHeld("web", "its files did not reach node n2")
	web.awaitWhole("n1", "exited")
	c.Engines[1].Intercept(nil)
	web.awaitWhole("n2", "exited")
}

func TestDrainThatIsCutNeverRunsHalfOfTheFiles(t *testing.T) {
	t.Parallel()
	t.Run("the manager", func(t *testing.T) {
		t.Parallel()
		c, web := withWriter(t, 2)
		n2 := c.Engines[1]
		c.stall(n2, simengine.ArchivePut, c.drainN1)
		half := n2.Direct().Inspect("web").Get("Id")
		c.Stop()
		n2.Resume()
		c.Start()
		web.awaitWhole("n2", "running")
		n2.Direct().Call("GET /containers/%s/json", half).Is(404)
		equal(t, "starts on n2", n2.Requests(simengine.ContainerStart), 1)
	})
	t.Run("the source", func(t *testing.T) {
		t.Parallel()
		c, web := withWriter(t, 2, shortGrace...)
		web.keepListing()
		n1, n2 := c.Engines[0], c.Engines[1]
		c.stall(n2, simengine.ArchivePut, c.drainN1)
		half := n2.Direct().Inspect("web").Get("Id")
		c.TakeDown(n1)
		await.Equal(t, "the half-filled copy", 404, func() int {
			return n2.Direct().StatusOf("GET /containers/%s/json", half)
		})
		n2.Resume()
		web.awaitOn("n2", "running")
		web.awaitTold("die:143 start")
		c.BringBack(n1)
		equal(t, "the original's file", c.ReadFile(c.awaitOriginal("web"), "/state"), "written")
	})
	for name, route := range map[string]simengine.Route{
		"the target": simengine.ArchivePut, "the target, once it has them all": simengine.ContainerStart,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c, web := withWriter(t, 3, shortGrace...)
			web.keepListing()
			n2 := c.Engines[1]
			c.stall(n2, route, func() {
				c.drainN1()
				await.Equal(t, "creates on n2", 1, func() int { return n2.Requests(simengine.ContainerCreate) })
				c.setAvailability("n1", "active")
			})
			c.TakeDown(n2)
			web.awaitWhole("n1", "running")
			web.awaitTold("die:143 start")
			n2.Resume()
			c.BringBack(n2)
			await.Equal(t, "where it runs", "n1", func() string { return enginesRunning(c.Engines, "web") })
		})
	}
}

func TestPruneDuringADrainLosesNothing(t *testing.T) {
	t.Parallel()
	t.Run("through the manager", func(t *testing.T) {
		t.Parallel()
		c, web := withWriter(t, 2)
		web.keepListing()
		c.stall(c.Engines[1], simengine.ArchivePut, c.drainN1)
		prune := rig.InBackground(t, func() rig.Answer { return c.Call("POST /containers/prune") })
		c.Names() // The prune is likely to be waiting by now.
		c.Engines[1].Resume()
		prune().Is(200).Has("ContainersDeleted.0", "")
		web.awaitWhole("n2", "running")
		web.awaitTold("die:143 start")
	})
	t.Run("on the engine", func(t *testing.T) {
		t.Parallel()
		c, web := withWriter(t, 2)
		n2 := c.Engines[1]
		c.stall(n2, simengine.ContainerStart, c.drainN1)
		n2.Direct().Call("POST /containers/prune").Is(200).Has("ContainersDeleted.#", "1")
		n2.Resume()
		await.Equal(t, "whether it runs", true, func() bool { return enginesRunning(c.Engines, "web") != "" })
		equal(t, "its file", c.ReadFile(web.id, "/state"), "written")
	})
}

func TestRequestsThatRaceWithADrainReachTheReplacement(t *testing.T) {
	t.Parallel()
	c, web := withWriter(t, 2)
	n2 := c.Engines[1]
	exit, removal := c.Open("POST /containers/web/wait"), c.Open("POST /containers/web/wait?condition=removed")
	c.stall(n2, simengine.ArchivePut, c.drainN1)
	exit.Rest().Has("StatusCode", "143")

	copied := rig.InBackground(t, func() bool { c.WriteFile(web.id, "/late", "copied"); return true })
	file := rig.InBackground(t, func() string { return c.ReadFile(web.id, "/state") })
	logs := rig.InBackground(t, func() string { return c.logsOf(web.id) })
	start := rig.InBackground(t, func() rig.Answer { return c.Call("POST /containers/%s/start", web.id) })
	wait := rig.InBackground(t, func() *rig.Stream { return c.Open("POST /containers/%s/wait", web.id) })
	attach := rig.InBackground(t, func() *rig.RawStream {
		return c.Hijack(true, "POST /containers/%s/attach?stream=1&stdout=1", web.id)
	})
	c.Inspect(web.id) // This one does not wait.
	n2.Resume()

	copied()
	equal(t, "the file from before", file(), "written")
	equal(t, "the file from meanwhile", n2.Direct().ReadFile("web", "/late"), "copied")
	equal(t, "the log", logs(), "first\n")
	start().Is(304)
	waiting, attached := wait(), attach()
	rig.Check(t, n2.Print("web", "second\n"))
	rig.Check(t, n2.Exit("web", 5))
	equal(t, "the output", attached.Converse("").Stdout(), "second\n")
	waiting.Rest().Has("StatusCode", "5")
	c.Remove(web.id)
	removal.Rest().Has("StatusCode", "5")
}

func TestStopThatRacesWithADrainIsFinal(t *testing.T) {
	t.Parallel()
	c, web := withWriter(t, 2)
	c.stall(c.Engines[1], simengine.ArchivePut, c.drainN1)
	stop := rig.InBackground(t, func() rig.Answer { return c.Call("POST /containers/%s/stop", web.id) })
	c.Engines[1].Resume()
	stop().Is(204)
	web.awaitWhole("n2", "exited")
	web.awaitTold("die:143 start die:143")
}

func TestRequestDuringAStuckDrainReachesTheOriginal(t *testing.T) {
	t.Parallel()
	c, web := withWriter(t, 2)
	web.keepListing()
	n1 := c.Engines[0]
	n1.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		refused := strings.HasSuffix(r.URL.Path, "/stop")
		if refused {
			http.Error(w, `{"message":"cannot kill"}`, http.StatusInternalServerError)
		}
		return refused
	})
	c.drainN1()
	c.awaitHeld("web", "cannot kill")
	equal(t, "its file", c.ReadFile(web.id, "/state"), "written")
	c.WriteFile(web.id, "/late", "copied")

	n1.Intercept(nil)
	c.awaitOn("web", "n2", "running")
	web.awaitWhole("n2", "running")
	equal(t, "the file from meanwhile", c.ReadFile(web.id, "/late"), "copied")
	web.awaitTold("die:143 start")
}

func TestAttachToAStoppedTaskFollowsItsDrain(t *testing.T) {
	t.Parallel()
	c, web := withWriter(t, 2)
	c.Call("POST /containers/web/stop").Is(204)
	attached := c.Hijack(true, "POST /containers/web/attach?stream=1&stdout=1")
	wait := c.Open("POST /containers/web/wait?condition=next-exit")
	c.drainN1()
	c.awaitContents(c.Engines[0])
	c.Call("POST /containers/%s/start", web.id).Is(204)
	rig.Check(t, c.Engines[1].Print("web", "second\n"))
	rig.Check(t, c.Engines[1].Exit("web", 5))
	equal(t, "the output", attached.Converse("").Stdout(), "second\n")
	wait.Rest().Has("StatusCode", "5")
}
