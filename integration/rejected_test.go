package integration

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

const joinedTwice = "in the cluster already, as node n1"

// awaitRejected waits until a node that is not Healthy shows an error with the text.
func awaitRejected(t *testing.T, m *rig.Manager, text string) {
	t.Helper()
	await.NoError(t, func() error {
		for _, node := range m.Nodes() {
			if node.Rows["Status"] != rig.Healthy && strings.Contains(node.Rows["Error"], text) {
				return nil
			}
		}
		return fmt.Errorf("no node is turned away with %q: %v", text, m.Nodes())
	})
}

// answeringVersion returns an engine that is Docker's in all but its answer to /version.
func answeringVersion(t *testing.T, status int, body string) *rig.Engine {
	t.Helper()
	e := rig.NewEngine(t, simengine.Options{})
	e.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		if r.URL.Path == "/version" {
			w.WriteHeader(status)
			_, _ = io.WriteString(w, body)
		}
		return r.URL.Path == "/version"
	})
	return e
}

func TestWhatIsNoDockerEngineIsTurnedAway(t *testing.T) {
	t.Parallel()
	const podman = `{"Version":"5.4.2","ApiVersion":"1.41","Components":[{"Name":"Podman Engine"},{"Name":"Conmon"}]}`
	listed := rig.NewManager(t, rig.NodesURL(
		answeringVersion(t, 200, podman), answeringVersion(t, 404, "<html>"),
		answeringVersion(t, 200, `{"Version":"2.0","ApiVersion":"1.43","Components":[{"Name":"nerdctl"}]}`),
	))
	listed.Start()
	for _, text := range []string{"it is Podman 5.4.2", "it does not answer GET /version", "it is nerdctl 2.0"} {
		awaitRejected(t, listed, "this is not a Docker engine: "+text)
	}

	c := rig.NewGossipCluster(t, 1)
	rig.Join(t, c.JoinURL(), answeringVersion(t, 200, podman)).AwaitLog("it is Podman")
	awaitRejected(t, c.Manager, "it is Podman")
	c.Create("--name web")
}

func TestKnownNodeThatIsTurnedAwayHoldsUpNoName(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 2)
	c.Stop()
	loseViews(t, c.Manager) // as after an upgrade
	c.Engines[0].Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
		w.Header().Set("Libpod-Api-Version", "5.4.2")
		return false
	})
	c.Start()
	awaitRejected(t, c.Manager, "it is Podman")
	c.Create("--name web")
}

// secondAddress returns another way to the engine.
func secondAddress(t *testing.T, e *rig.Engine) *rig.Engine {
	t.Helper()
	second := rig.NewEngine(t, simengine.Options{})
	second.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		e.ServeHTTP(w, r)
		return true
	})
	return second
}

func wantCountedOnce(t *testing.T, m *rig.Manager) {
	t.Helper()
	awaitRejected(t, m, joinedTwice)
	m.AwaitState("n1", rig.Healthy)
	await.Equal(t, "containers and CPUs", "[1,4]", func() string { return m.Call("GET /info").Get("[Containers,NCPU]") })
	await.Equal(t, "volumes", `["data"]`, func() string { return m.Call("GET /volumes").Get("Volumes.#.Name") })
	equal(t, "the node of db", m.NodeOf("db"), "n1")
	m.TryCreate("--name more -m 6g").Refuses(503, "memory")
}

func TestEngineListedTwiceIsCountedOnce(t *testing.T) {
	t.Parallel()
	e := rig.NewEngines(t, 1, simengine.Options{})[0]
	e.Direct().Run("--name db -m 6g -v data:/d")
	m := rig.NewManager(t, rig.NodesURL(e, secondAddress(t, e)))
	m.Start()
	wantCountedOnce(t, m)
	m.Stop()
	m.Start()
	wantCountedOnce(t, m)
}

func TestEngineListedTwiceIsCountedOnceThoughItIsSlowAtFirst(t *testing.T) {
	t.Parallel()
	e := rig.NewEngines(t, 1, simengine.Options{})[0]
	e.Direct().Run("--name db -m 6g -v data:/d")
	e.Hang("POST /volumes/create")
	m := rig.NewManager(t, rig.NodesURL(e, secondAddress(t, e)))
	m.Start()
	m.AwaitLog("check that it has not joined twice")
	e.Resume()
	awaitRejected(t, m, joinedTwice)
}

func TestEngineWithTwoAgentsIsCountedOnce(t *testing.T) {
	t.Parallel()
	c := rig.NewGossipCluster(t, 1)
	c.Run("--name db -m 6g -v data:/d")
	rig.Join(t, c.JoinURL(), c.Engines[0])
	wantCountedOnce(t, c.Manager)

	// The second address is used while the first is down, and the first again once it is back.
	c.Agents[0].Stop()
	c.AwaitState("n1", rig.Unhealthy)
	c.AwaitHealthy(1)
	c.Call(`POST /volumes/create {"Name":"meanwhile"}`).Is(201) // which the store records for the second
	c.Agents[0].Start()
	c.AwaitState("n1", rig.Healthy)
	c.Call("DELETE /volumes/meanwhile").Is(204)
	wantCountedOnce(t, c.Manager)
	c.Call("GET /system/df").Is(200)
}

func TestClonesWithoutABridgeAreSeparateNodes(t *testing.T) {
	t.Parallel()
	var clones []*rig.Engine
	for range 3 {
		e := rig.NewEngine(t, simengine.Options{ID: "cloned", Name: "cloned"})
		clones = append(clones, e)
		e.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
			missing := strings.HasSuffix(r.URL.Path, "/networks/bridge")
			if missing {
				http.NotFound(w, r)
			}
			return missing
		})
	}
	c := rig.Manage(t, clones)
	for _, e := range clones {
		if probes := e.Requests("POST /volumes/create"); probes > 1 {
			t.Errorf("%d volumes were made on one clone", probes)
		}
	}
	await.Equal(t, "volumes", "0", func() string { return c.Call("GET /volumes").Get("Volumes.#") })
}
