package integration

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

func isInspect(r *http.Request) bool {
	return strings.Contains(r.URL.Path, "/containers/") && strings.HasSuffix(r.URL.Path, "/json") && !isList(r)
}

func isList(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, "/containers/json") }

func TestNodeCannotPassOffANameAsAnID(t *testing.T) {
	t.Parallel()
	engines := rig.NewEngines(t, 2, simengine.Options{})
	rig.Check(t, engines[0].Preload(simengine.Container{Name: "db"}))
	engines[1].Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		if isList(r) {
			_, _ = io.WriteString(w, `[{"Id":"db","Names":["/other"],"State":"exited"}]`)
		}
		return isList(r)
	})
	c := rig.Manage(t, engines)
	equal(t, "the node of db", c.NodeOf("db"), "n1")
	equal(t, "the containers", c.Names(), "db")
}

func TestStartingManagerWaitsForAnEngineThatIsSlowToRead(t *testing.T) {
	t.Parallel()
	engines := rig.NewEngines(t, 2, simengine.Options{})
	rig.Check(t, engines[0].Preload(simengine.Container{Name: "db"}))
	engines[0].Hang(simengine.ContainerInspect) // until the manager gives up on the details
	m := rig.NewManager(t, rig.NodesURL(engines...))
	m.Start()
	m.TryCreate("--name db").Refuses(409, `"/db" is already in use`)
}

func TestContainerThatCannotBeInspectedStillHoldsWhatItClaimed(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 1)
	c.Engines[0].Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		if isInspect(r) {
			http.Error(w, "RWLayer is unexpectedly nil", http.StatusInternalServerError)
		}
		return isInspect(r)
	})
	c.Run("-m 6g -p 8888:80")
	c.TryCreate("-m 6g").Refuses(503, "memory")
	c.TryCreate("-p 8888:80").Refuses(503, "8888/tcp")
}

func TestRetryOfAnUnansweredCreateGoesToTheSameNode(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 3)
	c.Run("-e constraint:node==n2") // so that spread would not choose it
	c.Engines[1].Intercept(func(_ http.ResponseWriter, r *http.Request) bool {
		if strings.HasSuffix(r.URL.Path, "/containers/create") {
			panic(http.ErrAbortHandler)
		}
		return false
	})
	c.TryCreate("--name db -e constraint:node==n2").Refuses(503, "may have been created")
	c.Engines[1].Intercept(nil)
	await.Equal(t, "the status of a retry", 201, func() int { return c.TryCreate("--name db").Status })
	equal(t, "the node", c.NodeOf("db"), "n2")
}

func TestEngineThatComesBackAsANewNodeLeavesNoStaleContainers(t *testing.T) {
	t.Parallel()
	c := rig.NewGossipCluster(t, 1)
	c.Run("--name db")
	c.Agents[0].Stop()
	c.AwaitState("n1", rig.Unhealthy)
	rig.Join(t, c.JoinURL(), c.Engines[0]) // with a new data folder
	c.AwaitHealthy(1)

	await.Equal(t, "the containers", "db", func() string { return c.Names() })
	c.Remove("db")
	c.Run("--name db")
}

func TestRenameThatShoalCannotCheckDoesNotReachTheEngine(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 2)
	c.Run("--name first -e constraint:node==n1")
	c.Run("--name second -e constraint:node==n2")
	// Some engines would trim the space.
	c.Call("POST /containers/second/rename?name=first%%20").Refuses(400, "Invalid container name")
	equal(t, "renames", c.Engines[1].Requests("POST /containers/{name}/rename"), 0)
}

func TestBodyKeepsItsLength(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 1)
	id := c.Create("")
	lengths := make(chan int64, 1)
	c.Engines[0].Intercept(func(_ http.ResponseWriter, r *http.Request) bool {
		if strings.HasSuffix(r.URL.Path, "/start") {
			lengths <- r.ContentLength // engines refuse a start whose body may be long
		}
		return false
	})
	c.Call("POST /containers/%s/start {}", id).Is(204)
	equal(t, "the length", <-lengths, 2)
}
