package integration

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

const neverSeen = "has never seen what is on node n1"

func viewDir(m *rig.Manager) string { return filepath.Join(m.Dir, "views") }

// loseViews leaves a stopped manager with no view of any node, as a restore does.
func loseViews(t *testing.T, m *rig.Manager) {
	t.Helper()
	rig.Check(t, os.RemoveAll(viewDir(m)))
}

func viewFiles(t *testing.T, m *rig.Manager) []string {
	t.Helper()
	files, err := filepath.Glob(filepath.Join(viewDir(m), "*.view"))
	rig.Check(t, err)
	return files
}

func TestAnswersAboutADownNodeSurviveARestart(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 2)
	n1 := c.Engines[0]
	db := c.Run("--name db -l app=shop -m 1g -p 8080:80 -v data:/d -v /anonymous -e constraint:node==n1")
	c.Remove(c.Run("--name gone -e constraint:node==n1"))
	c.Call("POST /containers/%s/rename?name=job", c.Create("-e constraint:node==n1")).Is(204)
	n1.Direct().Call(`POST /networks/create {"Name":"back"}`).Is(201)
	n1.Direct().Call("POST /images/busybox/tag?repo=only-here").Is(201)
	await.Equal(t, "the image", 200, func() int { return c.Call("GET /images/only-here/json").Status })
	await.Equal(t, "the network", 200, func() int { return c.Call("GET /networks/back").Status })
	c.TakeDown(n1)

	answers := func() []string {
		all := []string{c.ReservedMemory("n1"), c.Node("n1").Rows["Status"], c.Names("label=app=shop")}
		for _, path := range []string{"/containers/json?all=1", "/volumes", "/networks", "/images/json"} {
			all = append(all, c.Call("GET %s", path).Is(200).Body)
		}
		for _, request := range []string{
			"DELETE /containers/db?force=1", "GET /containers/" + db[:5] + "/json",
			"GET /containers/gone/json", "DELETE /volumes/data",
		} {
			all = append(all, fmt.Sprint(request, c.Call("%s", request).Status))
		}
		c.TryCreate("--name db").Refuses(409, "already in use", db, "unhealthy node n1")
		c.TryCreate("--name job").Refuses(409, "already in use")
		return all
	}
	before := answers()
	for range 2 { // the second time, the file is one that was written from a restored view
		restartWith(c, 1)
		c.Names() // waits until the manager is ready
		equal(t, "answers", answers(), before)
	}
	c.Create("--name gone")
	// The name is that of an anonymous volume, and the saved view of n1 shows that it has no such volume.
	c.Call(`POST /volumes/create {"Name":%q}`, strings.Repeat("ab", 32)).Is(201)

	c.BringBack(n1)
	c.Inspect("db").Has("Id", db)
	c.Remove("job")
	c.Create("--name job")
}

func TestViewIsOnDiskWhileTheManagerRuns(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 1)
	c.Call("POST /containers/%s/rename?name=renamed", c.Create("")).Is(204)
	await.Equal(t, "the new name's being saved", true, func() bool {
		return slices.ContainsFunc(viewFiles(t, c.Manager), func(file string) bool {
			content, _ := os.ReadFile(file)
			return strings.Contains(string(content), "renamed")
		})
	})
}

func TestCreateThatCannotBeReadBackIsNotAcknowledged(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 1, noRelist...)
	n1 := c.Engines[0]
	n1.Intercept(func(_ http.ResponseWriter, r *http.Request) bool {
		if isList(r) {
			panic(http.ErrAbortHandler)
		}
		return false
	})
	c.TryCreate("--name db").Refuses(503, "could not be read back", "n1")
	n1.Intercept(nil)
	equal(t, "what the engine holds", n1.Direct().Names(), "")
	c.Inspect(c.Create("--name db"))
}

func TestWhatDependsOnAnUnseenNodeIsRefused(t *testing.T) {
	t.Parallel()
	for name, spoil := range map[string]func(file string) error{
		"lost":    os.Remove,
		"damaged": func(file string) error { return os.Truncate(file, 100) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := rig.NewCluster(t, 2)
			c.Run("--name db -l app=shop -e constraint:node==n1")
			web := c.Run("--name web -l app=shop -e constraint:node==n2")
			c.Stop()
			for _, file := range viewFiles(t, c.Manager) {
				rig.Check(t, spoil(file))
			}
			c.Engines[0].StopListening()
			c.Start()

			c.TryCreate("--name db").Refuses(503, neverSeen, "list of engines")
			c.Call("POST /containers/web/rename?name=db").Refuses(503, neverSeen)
			c.Call("DELETE /containers/db?force=1").Refuses(503, neverSeen)
			c.Call("GET /containers/%s/json", web[:2]).Refuses(503, neverSeen)
			c.Call("GET /containers/json%s&all=1", filtered("label=app=shop")).Refuses(503, neverSeen)
			c.Call("GET /containers/json?all=1").Refuses(503, neverSeen, "--filter node=")

			c.TryCreate("--name web").Refuses(409, "already in use")
			c.Call("GET /containers/json?limit=1").Refuses(503, neverSeen)
			latest := c.Run("")
			c.Call("GET /containers/json?limit=1").Has("0.Id", latest)
			c.Call("GET /containers/json?limit=2").Refuses(503, neverSeen)
			c.Remove(latest)
			c.Inspect(web[:12])
			c.Call("GET /containers/json").Has("#.Names.0", `["/web"]`)
			equal(t, "a search by ID", c.Names("id="+web), "web")
			equal(t, "a search on the other node", c.Names("label=app=shop", "node=n2"), "web")

			c.BringBack(c.Engines[0])
			equal(t, "the project", c.Names("label=app=shop"), "web db")
			c.Create("--name other")
		})
	}
}

func TestRemovedNodeLeavesNoView(t *testing.T) {
	t.Parallel()
	c := rig.NewGossipCluster(t, 1)
	await.Equal(t, "views", 1, func() int { return len(viewFiles(t, c.Manager)) })
	c.Call("DELETE /nodes/n1?force=1").Is(200)
	equal(t, "views", len(viewFiles(t, c.Manager)), 0)
}

func TestManagerLearnsFromTheOthersWhatItMissed(t *testing.T) {
	t.Parallel()
	c := rig.NewManagedCluster(t, 3, 2)
	primary, replicas := c.Roles()
	stale, blank := replicas[0], replicas[1]
	stale.Stop()
	primary.Run("--name db -e constraint:node==n1")
	c.Agents[0].Stop()
	primary.AwaitState("n1", rig.Unhealthy)
	stale.Start()
	blank.Stop()
	loseViews(t, blank)
	blank.Start()

	// Each manager answers docker info from its own view.
	for _, m := range replicas {
		await.Equal(t, "the containers that a replica counts", "1", func() string {
			return m.Call("GET /info").Get("Containers")
		})
	}
	c.Primary().Stop()
	c.Primary().TryCreate("--name db").Refuses(409, "already in use", "n1")
}

func TestManagersDoNotInterruptEachOthersReadingOfASlowNode(t *testing.T) {
	t.Parallel()
	c := rig.NewManagedCluster(t, 3, 1)
	n1 := c.Engines[0]
	c.Run("--name db")
	c.Agents[0].Stop()
	for _, m := range c.Managers() {
		m.AwaitState("n1", rig.Unhealthy)
	}
	n1.Hang("GET /images/json")
	defer n1.Resume() // or else the agent waits for these calls when it stops
	listings, pings := n1.Requests("GET /images/json"), n1.Requests("GET /_ping")
	c.Agents[0].Start()
	// The managers exchange views about as often as each pings.
	await.Equal(t, "several rounds of pings", true, func() bool { return n1.Requests("GET /_ping") > pings+12 })
	if begun := n1.Requests("GET /images/json") - listings; begun > len(c.Managers()) {
		t.Errorf("%d managers began %d readings", len(c.Managers()), begun)
	}
}

func TestManagerThatStartsWithoutAQuorumKnowsItsDownNodes(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	c := rig.NewManagedCluster(t, 3, 2)
	first, others := c.Roles()
	first.Run("--name db -e constraint:node==n1")
	c.Agents[0].Stop()
	for _, m := range append(others, first) {
		m.Stop()
	}
	// A power cut leaves no snapshot, and the log is applied only once there is a primary.
	rig.Check(t, os.RemoveAll(filepath.Join(first.Dir, "store", "snapshots")))
	loseViews(t, others[0])
	first.Start()

	equal(t, "the containers", first.Names(), "db")
	first.Call("DELETE /containers/db?force=1").Refuses(503, "n1")
	others[0].Start()
	await.Equal(t, "the containers that the second counts", "1", func() string {
		return others[0].Call("GET /info").Get("Containers")
	})
	c.Primary().TryCreate("--name db").Refuses(409, "already in use", "n1")
}

func TestManagerThatCannotReachANodeHasItsViewFromTheOthers(t *testing.T) {
	t.Parallel()
	c := rig.NewManagedCluster(t, 3, 1)
	primary, replicas := c.Roles()
	cutOff := replicas[0]
	cutOff.Stop()
	primary.Run("--name db")
	c.Engines[0].Hang("GET /version") // only a new connection asks that
	defer c.Engines[0].Resume()
	cutOff.Start()
	await.Equal(t, "the containers that it counts", "1", func() string {
		return cutOff.Call("GET /info").Get("Containers")
	})
}

func TestNodeThatWasNeverReadHoldsUpNoName(t *testing.T) {
	t.Parallel()
	engines := rig.NewEngines(t, 3, simengine.Options{})
	engines[1].StopListening()
	engines[2].Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		broken := strings.HasSuffix(r.URL.Path, "/volumes")
		if broken {
			http.Error(w, "the volume store is broken", http.StatusInternalServerError)
		}
		return broken
	})
	m := rig.NewManager(t, rig.NodesURL(engines...))
	for _, name := range []string{"before", "after"} {
		m.Start()
		m.Create("--name %s", name)
		m.Call("GET /containers/unknown/json").Is(404)
		m.Call("GET /containers/json?all=1").Has("0.Names.0", "/"+name)
		equal(t, "a search", m.Names("name="+name), name)
		m.Stop()
	}
}

func TestAgentWhoseEngineNeverCameUpHoldsUpNothing(t *testing.T) {
	t.Parallel()
	c, down := rig.NewGossipCluster(t, 1), rig.NewEngine(t, simengine.Options{Name: "n2"})
	down.StopListening()
	rig.Join(t, c.JoinURL(), down).AwaitLog("Cannot reach the engine")
	c.Create("--name db")
	equal(t, "all containers", c.Names(), "db")
}

func TestContainerLostWithItsEngineIsNotTakenForRemoved(t *testing.T) {
	t.Parallel()
	c := tasks(t, rig.NewCluster(t, 2, "--reschedule-grace", "1h"))
	c.Run(movable + "--name web -m 6g -e constraint:node==~n1")
	c.Run("--name filler -m 6g -e constraint:node==n2")
	updateNode(c.Client, "n1", "pause", "{}").Is(200)
	destroyed := c.Events("event=destroy")
	c.Engines[0].StopListening()
	reinstall(t, c.Engines[0])

	equal(t, "what was destroyed", destroyed.Next().Actor.Attributes["name"], "web")
	c.Remove("filler")
	c.awaitOn("web", "n2", "running")
}
