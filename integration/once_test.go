package integration

import (
	"fmt"
	"net/http"
	"path"
	"sync/atomic"
	"testing"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

// runWith runs a reschedulable container on n1, with fields that the rig has no flags for.
func (c *taskCluster) runWith(name, fields string) (id string) {
	id = c.Call(`POST /containers/create?name=%s {"Image":"busybox","Cmd":["sleep","infinity"],
		"Env":["reschedule:on-node-failure","constraint:node==~n1"],%s}`, name, fields).Is(201).Get("Id")
	c.Call("POST /containers/%s/start", id).Is(204)
	return id
}

func TestReplacementWaitsForTheOnlyManagerThatMayHaveHeard(t *testing.T) {
	t.Parallel()
	c := tasks(t, rig.NewManagedCluster(t, 3, 2, shortGrace...))
	n1, n2 := c.Engines[0], c.Engines[1]
	c.Run(movableOnN1 + "--name service")
	c.runWith("always", `"HostConfig":{"RestartPolicy":{"Name":"always"}}`)
	job := c.Run(movableOnN1 + "--name job")
	witness, others := c.Roles()
	for _, m := range others {
		m.Stop()
	}
	await.Equal(t, "the primary", "(none: the managers have no quorum)", func() string {
		return witness.Status("Primary")
	})
	rig.Check(t, n1.Exit(job, 0))
	awaitLastRun(t, witness, job, "final")
	witness.Stop()
	n1.StopListening()

	for _, m := range others {
		m.Start()
	}
	rest := tasks(t, &rig.Cluster{Manager: others[0], Engines: c.Engines})
	rest.awaitHeld("job", "may know whether it has ended")
	c.awaitContents(n2, "always:running")
	witness.Start()
	c.awaitContents(n2, "always:running", "service:running", "job:created")
	equal(t, "starts on n2", n2.Requests(simengine.ContainerStart), 2)
}

func TestManagerThatIsDownHoldsNothingBackFromThoseThatWatched(t *testing.T) {
	t.Parallel()
	c := tasks(t, rig.NewManagedCluster(t, 3, 2, shortGrace...))
	c.Run(movableOnN1 + "--name service")
	primary, replicas := c.Roles()
	for _, m := range replicas {
		m.AwaitHealthy(2)
	}
	primary.Stop()
	c.Engines[0].StopListening()
	c.awaitContents(c.Engines[1], "service:running")
}

func TestPrimaryLearnsOfAnEndBeforeTheNodeIsGivenUp(t *testing.T) {
	t.Parallel()
	c := tasks(t, rig.NewManagedCluster(t, 2, 2, "--reschedule-grace", "1h"))
	job := c.Run(movableOnN1 + "--name job")

	// Only the manager with the longer log can win the next election, and that is the one that is away.
	primary, replicas := c.Roles()
	witness := replicas[0]
	witness.Stop()
	primary.Call(`POST /nodes/n2/update?version=1 {"Availability":"active"}`).Is(503)
	primary.Stop()
	witness.Start()
	witness.AwaitHealthy(2)
	c.Engines[0].Direct().Remove(job) // which no view can tell from a loss
	awaitLastRun(t, witness, job, "removed")
	c.Engines[0].StopListening()
	primary.Start()
	await.Equal(t, "the records", "{}", func() string {
		return primary.Call("GET /shoal/v1/store").Get("state.wards.wards")
	})
}

func TestJobThatFinishesBetweenTwoPrimariesIsNotStartedAgain(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		signalled bool
		want      string
	}{"by itself": {false, "job:created"}, "on a signal": {true, "job:running"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := tasks(t, rig.NewCluster(t, 2))
			n1 := c.Engines[0]
			id := c.Run(movableOnN1 + "--name job")
			c.stall(n1, stopRoute, func() { c.setAvailability("n1", "drain") })
			c.Stop()
			if tc.signalled {
				n1.Direct().Call("POST /containers/job/kill?signal=HUP").Is(204)
			}
			rig.Check(t, n1.Exit(id, 0))
			n1.Resume()
			c.Start()
			c.awaitContents(n1, superseded("job", id))
			equal(t, "what n2 has", contents(c.Engines[1]), tc.want)
		})
	}
}

func TestDrainTellsAJobThatFinishesFromAServerThatObeys(t *testing.T) {
	t.Parallel()
	const noHandler, handler = "0000", "4000"
	for name, tc := range map[string]struct {
		caught [2]string // at the drain's first look, and later
		exit   string    // the call at which it exits
		code   int
		want   string // of its replacement
		query  string // of the stop
	}{
		"a job finishes":                  {[2]string{noHandler, noHandler}, "/top", 0, "job:created", ""},
		"a job does not":                  {[2]string{noHandler, noHandler}, "/stop", 137, "job:running", "t=0"},
		"its host kills it":               {[2]string{noHandler, noHandler}, "/top", 137, "job:running", ""},
		"a server obeys":                  {[2]string{handler, handler}, "/stop", 0, "job:running", ""},
		"a server that is still starting": {[2]string{noHandler, handler}, "/stop", 0, "job:running", ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := tasks(t, rig.NewCluster(t, 2))
			n1 := c.Engines[0]
			id := c.runWith("job", `"StopTimeout":1`)
			pid := c.Inspect(id).Get("State.Pid")
			var looks atomic.Int32
			n1.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
				call := "/" + path.Base(r.URL.Path)
				if call != "/top" && call != "/stop" || contents(n1) != "job:running" {
					return false
				}
				if call == tc.exit {
					_ = n1.Exit(id, tc.code) // or else the move never ends
				}
				if call == "/top" {
					fmt.Fprintf(w, `{"Processes":[[%q,%q,"0000","S","do_wait"]]}`, pid, tc.caught[min(looks.Add(1)-1, 1)])
				} else if w.WriteHeader(http.StatusNoContent); r.URL.RawQuery != tc.query {
					t.Errorf("the stop has the query %q, want %q", r.URL.RawQuery, tc.query)
				}
				return true
			})
			c.setAvailability("n1", "drain")
			c.awaitContents(n1, superseded("job", id))
			equal(t, "what n2 has", contents(c.Engines[1]), tc.want)
		})
	}
}

func TestRecoveryDoesNotUndoAStopThatItMissed(t *testing.T) {
	t.Parallel()
	c := tasks(t, rig.NewManagedCluster(t, 3, 2, shortGrace...))
	c.Run(movableOnN1 + "--name web")
	primary, replicas := c.Roles()
	survivor := replicas[0]
	await.Equal(t, "the survivor's view", "true", func() string {
		return survivor.Call("GET /shoal/v1/sightings/%s?node=%s",
			c.Inspect("web").Get("Id"), c.Call("GET /nodes/n1").Get("ID")).Get("watched")
	})
	awaitRemembered(t, survivor, c.Agents)
	survivor.Stop()
	primary.Call("POST /containers/web/stop").Is(204)
	replicas[1].Stop()
	primary.Stop()
	c.Agents[0].Stop()

	rig.Shoal(t, "recover", "--data-dir", survivor.Dir).Output()
	survivor.Start()
	c.Manager = survivor
	c.awaitHeld("web", "it may have been stopped")
	c.Call("DELETE /nodes/n1").Is(200)
	c.awaitUnstartedOnN2("web")
}

func TestRecoveryOfTheLastManagerReplacesWhatWasLostWithTheOthers(t *testing.T) {
	t.Parallel()
	c := tasks(t, rig.NewManagedCluster(t, 3, 2, shortGrace...))
	c.Run(movableOnN1 + "--name web")
	primary, replicas := c.Roles()
	survivor := replicas[0]
	awaitRemembered(t, survivor, c.Agents)
	await.Equal(t, "the survivor's records", "[true]", func() string {
		return storedState(survivor, "wards.wards.@values.#.running")
	})
	replicas[1].Stop()
	primary.Stop()
	c.Agents[0].Stop()
	await.Equal(t, "the primary", "(none: the managers have no quorum)", func() string {
		return survivor.Status("Primary")
	})
	survivor.Stop()

	rig.Shoal(t, "recover", "--data-dir", survivor.Dir).Output()
	survivor.Start()
	c.awaitContents(c.Engines[1], "web:running")
}

func TestRestoreDoesNotMakeAStartThatWasCalledOff(t *testing.T) {
	t.Parallel()
	c := tasks(t, rig.NewCluster(t, 2, shortGrace...))
	n2 := c.Engines[1]
	c.Run(movableOnN1 + "--name web")
	n2.Intercept(refuseStarts)
	c.TakeDown(c.Engines[0])
	c.awaitHeld("web", "no such device")
	file := takeBackup(t, c.Manager)
	c.Call("POST /containers/web/stop").Is(304)
	c.Stop()
	n2.Intercept(nil)

	m := restoreElsewhere(t, file, rig.NodesURL(c.Engines...))
	await.Equal(t, "the unconfirmed tasks", "[]", func() string { return storedState(m, "wards.wards.@values.#.doubted") })
	equal(t, "what n2 has", contents(n2), "web:created")
}

func TestRemovalOfALiveNodeLeavesOneCopy(t *testing.T) {
	t.Parallel()
	c := tasks(t, rig.NewGossipCluster(t, 2))
	c.Run(movableOnN1 + "--name web")
	c.Run("--name plain -e constraint:node==n1")
	c.Run(movable + "--name pinned -e constraint:node==n1")
	c.Call("DELETE /nodes/n1?force=1").Is(200)
	equal(t, "what n1 has", contents(c.Engines[0]), "pinned:running plain:running web:exited")
	c.awaitContents(c.Engines[1], "web:running")
}

func TestStoppedAgentLeavesItsFencedContainersOnRecordAsUnguarded(t *testing.T) {
	t.Parallel()
	c := tasks(t, rig.NewGossipCluster(t, 2))
	c.Run(fencedOnN1 + "--name fenced")
	unguarded := func() string { return storedState(c.Manager, "wards.wards.@values.#.unguarded") }
	c.Agents[0].Stop()
	equal(t, "the record", unguarded(), "[true]")
	c.Agents[0].Start()
	await.Equal(t, "the record", "[]", unguarded)
	equal(t, "what n1 has", contents(c.Engines[0]), "fenced:running")
}
