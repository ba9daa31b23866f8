package integration

import (
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

// mixedCluster has no API version that all its engines accept.
func mixedCluster(t *testing.T) *rig.Cluster {
	t.Helper()
	return rig.Manage(t, []*rig.Engine{
		rig.NewEngine(t, simengine.Options{Name: "old", Version: "20.10.24", MinAPIVersion: "1.24", APIVersion: "1.41"}),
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
	equal(t, "the version", version.Version, "20.10.24")
	c.Call("GET /info").Is(200).Has("ServerVersion", "20.10.24")
	c.Call("GET /version").Has("Components.#.Name", `["Engine","Shoal"]`).Has("Components.0.Version", "20.10.24")
}

func TestClassicKeepsItsVersion(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 1, "--classic")
	version := c.Call("GET /version").Is(200)
	want := "swarm/" + version.Get("Components.1.Version")
	version.Has("Version", want)
	c.Call("GET /info").Has("ServerVersion", want)
}

func TestManagerIsNotTakenForAnEngine(t *testing.T) {
	t.Parallel()
	inner, front := rig.NewCluster(t, 1), rig.NewEngine(t, simengine.Options{})
	version := inner.Call("GET /version").Is(200).Body
	front.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
		_, _ = io.WriteString(w, version)
		return true
	})
	outer := rig.NewManager(t, rig.NodesURL(front))
	outer.Start()
	outer.AwaitLog("it is a cluster's manager")
}

func rangeOf(c *rig.Client) string {
	return c.Call("GET /version").Is(200).Get("[MinAPIVersion,ApiVersion]")
}

func TestRangeIsWhatAllEnginesHaveAndShoalKnows(t *testing.T) {
	t.Parallel()
	future := simengine.Options{MinAPIVersion: "1.44", APIVersion: "1.99"}
	for want, releases := range map[string][]simengine.Options{
		`["1.24","1.51"]`: {simengine.Engine20, simengine.Engine28},
		`["1.40","1.51"]`: {simengine.Engine28, simengine.Engine29},
		`["1.40","1.55"]`: {future},
	} {
		var engines []*rig.Engine
		for _, release := range releases {
			engines = append(engines, rig.NewEngine(t, release))
		}
		c := rig.Manage(t, engines)
		c.Call("GET /containers/json").Is(200) // This waits until the manager's start is over.
		equal(t, "the range", rangeOf(c.Client), want)
	}
}

func TestRangeWidensWhenTheOldestNodeIsRemoved(t *testing.T) {
	t.Parallel()
	c := &rig.Cluster{Manager: rig.NewManager(t, noRelist...)}
	c.Start()
	for i, release := range []simengine.Options{simengine.Engine28, simengine.Engine29} {
		release.Name = []string{"old", "new"}[i]
		rig.Join(t, c.JoinURL(), rig.NewEngine(t, release))
		c.AwaitHealthy(i + 1)
	}
	c.Call("GET /version").Has("ApiVersion", "1.51")
	c.Call("DELETE /nodes/old?force=1").Is(200)
	await.Equal(t, "the newest version", "1.55", func() string { return c.Call("GET /version").Get("ApiVersion") })
}

func TestInfoIsOfTheNodesThatTakeContainers(t *testing.T) {
	t.Parallel()
	c := rig.Manage(t, []*rig.Engine{
		rig.NewEngine(t, simengine.Options{Name: "arm", Arch: "arm64", Labels: map[string]string{"zone": "a"}}),
		rig.NewEngine(t, simengine.Options{Name: "amd", Labels: map[string]string{"zone": "b"}}),
	})
	c.Call("GET /info").Has("Labels", "[]")
	index := c.Call("GET /nodes/amd").Is(200).Get("Version.Index")
	c.Call(`POST /nodes/amd/update?version=%s {"Role":"worker","Availability":"drain"}`, index).Is(200)
	await.Equal(t, "the labels", `["zone=a"]`, func() string { return c.Call("GET /info").Get("Labels") })
	c.Call("GET /version").Has("Arch", "arm64")
}

// widened returns a cluster that has offered the range of Engine 29, and has then been joined by Engine 28.
func widened(t *testing.T) *rig.Cluster {
	t.Helper()
	c := &rig.Cluster{Manager: rig.NewManager(t)}
	c.Start()
	equal(t, "the range without a node", rangeOf(c.Client), `["1.40","1.51"]`)
	for i, release := range []simengine.Options{simengine.Engine29, simengine.Engine28} {
		release.Name = []string{"new", "old"}[i]
		c.Engines = append(c.Engines, rig.NewEngine(t, release))
		c.Agents = append(c.Agents, rig.Join(t, c.JoinURL(), c.Engines[i]))
		c.AwaitHealthy(i + 1)
		await.Equal(t, "the range", `["1.40","1.55"]`, func() string { return rangeOf(c.Client) })
	}
	return c
}

func TestOlderEngineIsServedAtTheVersionThatClientsHaveNegotiated(t *testing.T) {
	t.Parallel()
	c := widened(t)
	id := c.Create("-e constraint:node==old")
	c.Call("GET /containers/json?all=1").Is(200).Has("0.Health", `{"Status":"none","FailingStreak":0}`)
	c.Call("GET /v1.51/containers/json?all=1").Is(200).Has("0.Health", "")
	c.Call("GET /v1.51/containers/%s/json", id).Is(200).Has("NetworkSettings.IPPrefixLen", "0")
	c.Call("GET /v1.52/containers/%s/json", id).Is(200).Has("NetworkSettings.IPPrefixLen", "")

	const update = `POST /v%s/containers/%s/update {"BlkioDeviceReadBps":[{"Path":"/dev/sda","Rate":1}]}`
	c.Call(update, "1.55", id).Refuses(400, "block device needs API 1.55, and node old has 1.51")
	c.Call("GET /v1.54/containers/%s/logs?stdout=1&format=json", id).Refuses(400, "a log in JSON needs API 1.54")
	c.Call(`POST /v1.54/networks/none/connect {"Container":%q,"EndpointConfig":{"MacAddress":"02:00:00:00:00:01"}}`, id).
		Refuses(400, "a MAC address in a connect needs API 1.54")
}

func TestClientKeepsItsVersionThroughARestartOfTheManager(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 1)
	c.Stop()
	asked, answer := make(chan struct{}), make(chan struct{})
	once := sync.OnceFunc(func() { close(asked) })
	c.Engines[0].Intercept(func(http.ResponseWriter, *http.Request) bool {
		once()
		<-answer
		return false
	})
	c.Start()
	<-asked
	equal(t, "the range while the engine is unread", rangeOf(c.Client), `["1.40","1.51"]`)
	status := rig.InBackground(t, func() int { return c.StatusOf("GET /v1.24/_ping") })
	close(answer)
	equal(t, "the status", status(), 200)
}

func TestEventsComeInTheFormThatTheClientAccepts(t *testing.T) {
	t.Parallel()
	c := rig.Manage(t, rig.NewEngines(t, 1, simengine.Options{MinAPIVersion: "1.52", APIVersion: "1.55"}))
	live := c.Events("event=create")
	id := c.Create("")
	live.Next()
	for _, tc := range []struct{ version, accept, mediaType, prefix, id string }{
		{"1.51", "*/*", "application/json", "{", id},
		{"1.51", "application/x-ndjson", "application/x-ndjson", "{", id},
		{"1.52", "", "application/jsonl", "{", ""},
		{"1.55", "application/jsonl;q=0.5, application/json-seq", "application/json-seq", "\x1e{", ""},
	} {
		r := c.Request(`GET /v%s/events?since=1&until=%s&filters={"event":["create"]}`,
			tc.version, engine.Timestamp(time.Now()))
		r.Header.Set("Accept", tc.accept)
		got := c.Send(r).Is(200).Has("id", tc.id)
		equal(t, "the form", []string{got.Header.Get("Content-Type"), got.Body[:len(tc.prefix)]},
			[]string{tc.mediaType, tc.prefix})
	}
}

func TestInfoKeepsProxiesFromAReadOnlyContext(t *testing.T) {
	t.Parallel()
	const proxy = "user:secret@proxy:3128"
	m, node := rig.NewManager(t), rig.NewEngine(t, simengine.Options{})
	info := strings.Replace(node.Direct().Call("GET /info").Body, `"HttpProxy":""`, `"HttpProxy":"`+proxy+`"`, 1)
	node.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		if !strings.HasSuffix(r.URL.Path, "/info") {
			return false
		}
		_, _ = io.WriteString(w, info)
		return true
	})
	m.Start()
	rig.Join(t, m.JoinURL(), node)
	m.AwaitHealthy(1)
	m.Call("GET /info").Has("HttpProxy", proxy)
	m.NewContext("reader", "--read-only").Call("GET /info").Is(200).Has("HttpProxy", "").Has("Driver", "overlay2")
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
