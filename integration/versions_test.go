package integration

import (
	"strings"
	"testing"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

// mixedCluster has no API version that all its engines accept.
func mixedCluster(t *testing.T) *rig.Cluster {
	t.Helper()
	return rig.Manage(t, []*rig.Engine{
		rig.NewEngine(t, simengine.Options{Name: "old", MinAPIVersion: "1.24", APIVersion: "1.41"}),
		rig.NewEngine(t, simengine.Options{Name: "strict", MinAPIVersion: "1.44", APIVersion: "1.52"}),
		rig.NewEngine(t, simengine.Options{Name: "new", MinAPIVersion: "1.40", APIVersion: "1.52"}),
	})
}

func TestHandshake(t *testing.T) {
	t.Parallel()
	c := mixedCluster(t)
	for _, call := range []string{"GET /_ping", "HEAD /_ping", "GET /v1.44/_ping"} {
		header := c.Call("%s", call).Is(200).Header
		equal(t, call, []string{header.Get("Api-Version"), header.Get("Ostype")}, []string{"1.51", "linux"})
	}
	version, err := c.Docker.ServerVersion(t.Context())
	rig.Check(t, err)
	equal(t, "the range", []string{version.MinAPIVersion, version.APIVersion}, []string{"1.40", "1.51"})
	if !strings.HasPrefix(version.Version, "swarm/") {
		t.Errorf("the version is %q, but clients know a cluster by swarm/", version.Version)
	}
}

func TestEveryAdvertisedVersionWorksOnEveryEngine(t *testing.T) {
	t.Parallel()
	c := mixedCluster(t)
	for _, version := range []string{"/v1.40", "/v1.43", "/v1.44", "/v1.51", ""} {
		for _, engine := range c.Engines {
			id := c.Call(`POST %s/containers/create {"Image":"busybox","Cmd":["echo","hi"],"Env":["constraint:node==%s"]}`,
				version, engine.Name()).Is(201).Get("Id")
			c.Call("POST %s/containers/%s/start", version, id).Is(204)
			equal(t, "the log", c.Call("GET %s/containers/%s/logs?stdout=1&follow=1", version, id).Is(200).Stdout(), "hi\n")
			c.Call("GET %s/containers/%s/json", version, id).Is(200).Has("Node.Name", engine.Name())
			c.Call("DELETE %s/containers/%s", version, id).Is(204)
		}
	}
}

func TestVersionOutOfRangeIsRefusedWhereverItWouldLand(t *testing.T) {
	t.Parallel()
	c := mixedCluster(t)
	for _, engine := range c.Engines {
		id := c.Create("-e constraint:node==%s", engine.Name())
		for _, path := range []string{"/containers/json", "/containers/" + id + "/json"} {
			c.Call("GET /v1.32%s", path).Refuses(400, "client version 1.32 is too old. Minimum supported API version is 1.40")
			c.Call("GET /v1.52%s", path).Refuses(400, "client version 1.52 is too new. Maximum supported API version is 1.51")
		}
	}
}

func TestNewOptionAvoidsEnginesThatWouldDropIt(t *testing.T) {
	t.Parallel()
	c := mixedCluster(t)
	for range 4 {
		c.Create("--annotation a=b")
	}
	equal(t, "containers per engine", c.Holdings(), []int{0, 2, 2})
	c.TryCreate("--annotation a=b -e constraint:node==old").Refuses(503, "API version 1.43")
}

func TestEventsKeepTheirOldFieldsFromNewEngines(t *testing.T) {
	t.Parallel()
	c := mixedCluster(t)
	live := c.Events("event=create")
	id := c.Create("-e constraint:node==strict")
	event := live.Next()
	//nolint:staticcheck // old clients read them
	equal(t, "status and id", []string{event.Status, event.ID}, []string{"create", id})
}

// Engine 20 makes a second network of the same name, unless the request tells it not to.
func TestOldEngineRefusesANetworkNameThatTheManagerHasNotSeen(t *testing.T) {
	t.Parallel()
	c := rig.Manage(t, rig.NewEngines(t, 1, simengine.Engine20), noRelist...)
	n1 := c.Engines[0]
	n1.DropEvents(true)
	n1.Direct().Call(`POST /networks/create {"Name":"back"}`).Is(201)
	c.Call(`POST /networks/create {"Name":"back"}`).Refuses(409, "network with name back already exists")
	equal(t, "the engine's networks", n1.Networks(), []string{"back", "bridge", "host", "none"})
}
