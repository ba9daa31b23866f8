package integration

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

// awaitLastRun waits until a manager says something of a container on n1, such as that its end is "final".
func awaitLastRun(t *testing.T, m *rig.Manager, id, field string) {
	t.Helper()
	node := m.Call("GET /nodes/n1").Is(200).Get("ID")
	await.Equal(t, "the last run's "+field, "true", func() string {
		return m.Call("GET /shoal/v1/sightings/%s?node=%s", id, node).Get(field)
	})
}

func TestEndJustBeforeANodesLossIsFinal(t *testing.T) {
	t.Parallel()
	c := tasks(t, rig.NewCluster(t, 2, shortGrace...))
	n1 := c.Engines[0]
	for _, name := range []string{"finished", "failed", "stopped", "removed", "again"} {
		c.Run(movableOnN1+"--name %s", name)
	}
	rig.Check(t, n1.Exit("again", 0))
	await.Equal(t, "exited containers", "again", func() string { return c.Names("status=exited") })
	c.Call("POST /containers/again/start").Is(204)

	rig.Check(t, n1.Exit("finished", 0))
	rig.Check(t, n1.Exit("failed", 1))
	n1.Direct().Remove("removed")
	n1.Direct().Call("POST /containers/stopped/stop").Is(204)
	await.Equal(t, "exited containers", 3, func() int { return len(c.List("status=exited")) })
	c.TakeDown(n1)
	c.awaitContents(c.Engines[1], "finished:created", "failed:created", "stopped:created", "again:running")
	equal(t, "starts on n2", c.Engines[1].Requests(simengine.ContainerStart), 1)
}

// An engine that shuts down closes its API first, so only an open event stream reports its containers' exits.
func TestEventAloneTellsAFinishedJobFromAShutdown(t *testing.T) {
	t.Parallel()
	c := tasks(t, rig.NewCluster(t, 2, shortGrace...))
	n1 := c.Engines[0]
	job := c.Run(movableOnN1 + "--name job")
	c.Run(movableOnN1 + "--name server")
	c.Run(movableOnN1 + "--name restarting")
	c.Call(`POST /containers/restarting/update {"RestartPolicy":{"Name":"always"}}`).Is(200)

	n1.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		if strings.HasSuffix(r.URL.Path, "/json") {
			http.Error(w, `{"message":"shutting down"}`, http.StatusServiceUnavailable)
		}
		return strings.HasSuffix(r.URL.Path, "/json")
	})
	n1.Direct().Call("POST /containers/server/kill?signal=HUP").Is(204)
	for _, name := range []string{"server", "restarting", "job"} {
		rig.Check(t, n1.Exit(name, 0))
	}
	awaitLastRun(t, c.Manager, job, "final")
	c.TakeDown(n1)
	c.awaitContents(c.Engines[1], "job:created", "server:running", "restarting:running")
}

// An old engine still shows its containers while its shutdown stops them.
func TestShutdownOfAnOldEngineIsNoStop(t *testing.T) {
	t.Parallel()
	c := tasks(t, rig.Manage(t, rig.NewEngines(t, 2, simengine.Engine20), shortGrace...))
	n1 := c.Engines[0]
	c.Run(movableOnN1 + "--name server")
	job := c.Run(movableOnN1 + "--name job")
	stopped := c.Run(movableOnN1 + "--name stopped")
	n1.Direct().Call("POST /containers/stopped/stop").Is(204)
	awaitLastRun(t, c.Manager, stopped, "final")

	n1.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		if r.Close { // only the check for a shutdown asks for a connection of its own
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		return r.Close
	})
	n1.Direct().Call("POST /containers/server/stop").Is(204)
	rig.Check(t, n1.Exit(job, 0))
	awaitLastRun(t, c.Manager, job, "final")
	c.TakeDown(n1)
	c.awaitContents(c.Engines[1], "job:created", "stopped:created", "server:running")
}

func TestStopWhoseAnswerIsLostIsNotUndone(t *testing.T) {
	t.Parallel()
	c := tasks(t, rig.NewCluster(t, 2, shortGrace...))
	n1 := c.Engines[0]
	c.Run(movableOnN1 + "--name web")
	var answer func() rig.Answer
	c.stall(n1, stopRoute, func() {
		answer = rig.InBackground(t, func() rig.Answer { return c.Call("POST /containers/web/stop") })
	})
	c.TakeDown(n1)
	answer().Is(503)
	c.awaitUnstartedOnN2("web")
}

func TestEndThatOnlyAReplicaHeard(t *testing.T) {
	t.Parallel()
	c := tasks(t, rig.NewManagedCluster(t, 2, 2, shortGrace...))
	n1 := c.Engines[0]
	c.Run(movableOnN1 + "--name service")
	job, removed := c.Run(movableOnN1+"--name job"), c.Run(movableOnN1+"--name removed")

	// Only the manager with the longer log can win the next election, and that is the one that is away.
	primary, replicas := c.Roles()
	witness := replicas[0]
	witness.Stop()
	primary.Call(`POST /nodes/n2/update?version=1 {"Availability":"active"}`).Is(503)
	primary.Stop()
	witness.Start()
	witness.AwaitHealthy(2)
	for _, call := range []string{
		"POST /containers/service/stop", "POST /containers/service/kill", "DELETE /containers/service?force=1",
	} {
		witness.Call("%s", call).Refuses(503, "would be rescheduled", "no quorum")
	}
	equal(t, "where the service runs", enginesRunning(c.Engines, "service"), "n1")

	rig.Check(t, n1.Exit(job, 0))
	n1.Direct().Remove(removed)
	awaitLastRun(t, witness, job, "final")
	awaitLastRun(t, witness, removed, "removed")
	n1.StopListening()
	primary.Start()
	c.awaitContents(c.Engines[1], "service:running", "job:created")
	equal(t, "starts on n2", c.Engines[1].Requests(simengine.ContainerStart), 1)
}

func TestEndOutlastsARestartOfTheManagerThatHeardIt(t *testing.T) {
	t.Parallel()
	c := tasks(t, rig.NewManagedCluster(t, 2, 2, shortGrace...))
	c.Run(movableOnN1 + "--name service")
	job, stopped, removed := c.Run(movableOnN1+"--name job"), c.Run(movableOnN1+"--name stopped"),
		c.Run(movableOnN1+"--name removed")
	killed := c.Run(movableOnN1 + "--name killed")
	witness, others := c.Roles()
	others[0].Stop()

	// It starts without a quorum, and with no snapshot of the store, as after a crash.
	witness.Stop()
	rig.Check(t, os.RemoveAll(filepath.Join(witness.Dir, "store", "snapshots")))
	witness.Start()
	witness.AwaitHealthy(2)
	n1 := c.Engines[0]
	rig.Check(t, n1.Exit(job, 0))
	rig.Check(t, n1.Exit(killed, 137))
	n1.Direct().Call("POST /containers/stopped/kill").Is(204)
	n1.Direct().Remove(removed)
	for id, field := range map[string]string{job: "final", stopped: "final", killed: "final", removed: "removed"} {
		awaitLastRun(t, witness, id, field)
	}

	witness.Stop()
	n1.StopListening()
	witness.Start()
	others[0].Start()
	c.awaitContents(c.Engines[1], "service:running", "job:created", "stopped:created", "killed:created")
	await.Equal(t, "held", "", c.held)
	equal(t, "starts on n2", c.Engines[1].Requests(simengine.ContainerStart), 1)
}

func TestStartWithoutAQuorumCarriesOver(t *testing.T) {
	t.Parallel()
	c := tasks(t, rig.NewManagedCluster(t, 2, 2, shortGrace...))
	for _, name := range []string{"started", "stopped"} {
		c.Run(movableOnN1+"--name %s", name)
		c.Call("POST /containers/%s/stop", name).Is(204)
	}
	witness, others := c.Roles()
	others[0].Stop()
	await.Equal(t, "the primary", "(none: the managers have no quorum)", func() string {
		return witness.Status("Primary")
	})
	witness.Call("POST /containers/started/start").Is(204)

	witness.TakeDown(c.Engines[0])
	others[0].Start()
	c.awaitContents(c.Engines[1], "started:running", "stopped:created")
}

func TestReplacementThatFinishesUnwatchedIsNotStartedAgain(t *testing.T) {
	t.Parallel()
	c := tasks(t, rig.NewCluster(t, 2, shortGrace...))
	n2 := c.Engines[1]
	c.Run(movableOnN1 + "--name job")
	n2.Intercept(refuseStarts)
	c.TakeDown(c.Engines[0])
	c.awaitHeld("job", "no such device")
	c.Stop()
	n2.Intercept(nil)
	n2.Direct().Call("POST /containers/job/start").Is(204) // as if the manager had not lived to record its start
	rig.Check(t, n2.Exit("job", 0))

	c.Start()
	c.AwaitLog("Container job has ended")
	equal(t, "starts on n2", n2.Requests(simengine.ContainerStart), 1)
}

func TestJobThatFinishesDuringADrainIsNotStartedAgain(t *testing.T) {
	t.Parallel()
	c := tasks(t, rig.NewCluster(t, 2))
	n1, n2 := c.Engines[0], c.Engines[1]
	id := c.Run(movableOnN1 + "--name job")
	c.stall(n2, simengine.ContainerCreate, func() { c.setAvailability("n1", "drain") })
	rig.Check(t, n1.Exit(id, 3))
	n2.Resume()
	c.awaitContents(n1, superseded("job", id))
	c.Inspect(id).Has("Node.Name", "n2").Has("State.Status", "exited").Has("State.ExitCode", "3")
	equal(t, "what n2 has", contents(n2), "job:created")
}

func TestDrainWithoutAgentsKeepsWhatAContainerHolds(t *testing.T) {
	t.Parallel()
	c := tasks(t, rig.NewCluster(t, 2))
	n1 := c.Engines[0]
	ran := c.Run(movableOnN1 + "--name ran busybox sh -c 'echo step-9; sleep infinity'")
	copiedTo := c.Create(movableOnN1 + "--name copied-to -m 1g")
	c.Create(movableOnN1 + "--name blank")
	n1.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		asked := strings.HasSuffix(r.URL.Path, copiedTo+"/changes")
		if asked {
			fmt.Fprint(w, `[{"Path":"/input","Kind":1}]`)
		}
		return asked
	})

	c.setAvailability("n1", "drain")
	c.awaitContents(n1, superseded("ran", ran), "copied-to-superseded-"+copiedTo[:12]+":created")
	await.Equal(t, "the originals in the list", 2, func() int { return len(c.List("name=superseded")) })
	mentions(t, "the original's log", c.logsOf(c.awaitOriginal("ran")), "step-9")
	equal(t, "reserved on n1", c.ReservedMemory("n1"), "0 B")
}
