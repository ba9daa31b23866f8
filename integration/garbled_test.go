package integration

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/docker/docker/api/types/image"
	"github.com/docker/docker/api/types/network"
	"github.com/docker/docker/api/types/volume"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

// garblings returns what a faulty engine might make of an answer.
func garblings(answer string) []string {
	return append([]string{"", answer[:len(answer)/2], answer[:len(answer)*9/10], "[null]", "[{}]", "{}"},
		variants(gjson.Parse(answer))...)
}

// variants returns a value with each of its parts in turn null, of another type, or out of range.
// The first element of an array stands for the rest.
func variants(value gjson.Result) []string {
	switch {
	case value.Type == gjson.Number:
		return []string{"null", `"x"`, "-1", "9223372036854775807"}
	case value.Type != gjson.JSON:
		return []string{"null", "7"}
	}
	all := []string{"null", "7"}
	for _, part := range value.ForEach {
		before, after := value.Raw[:part.Index-value.Index], value.Raw[part.Index-value.Index+len(part.Raw):]
		for _, variant := range variants(part) {
			all = append(all, before+variant+after)
		}
		if value.IsArray() {
			break
		}
	}
	return all
}

// garbledCluster has a sound engine n1 with a container named sound, and an engine n2
// that is about to fail, with one of everything.
type garbledCluster struct {
	*rig.Cluster
	t      *testing.T
	faulty *rig.Engine
}

func newGarbledCluster(t *testing.T, flags ...string) garbledCluster {
	t.Helper()
	engines := rig.NewEngines(t, 2, simengine.Options{})
	engines[1].PreloadImages("app:1")
	c := garbledCluster{rig.Manage(t, engines, flags...), t, engines[1]}
	c.Run("--name sound -e constraint:node==n1")
	c.Call(`POST /networks/create {"Name":"n2/net"}`).Is(201)
	c.Run("--name web -e constraint:node==n2 -m 1g -p 80:80 -v data:/data --network net app:1 sleep infinity")
	return c
}

// answersInJSON checks that a call gets a whole answer, whatever it says.
func (c garbledCluster) answersInJSON(call string) {
	c.t.Helper()
	answer := c.Call("%s", call)
	for line := range strings.Lines(answer.Body) {
		if answer.Status == 0 || !json.Valid([]byte(line)) {
			c.t.Fatalf("%s: status %d: %s", call, answer.Status, answer.Body)
		}
	}
	hasID := !strings.Contains(call, "/volumes/") && answer.Body != ""
	if hasID && answer.Status == http.StatusCreated && answer.Get("Id") == "" {
		c.t.Fatalf("%s: it names nothing that it has made: %s", call, answer.Body)
	}
}

// The stock client refuses a whole list if it cannot decode a part.
func (c garbledCluster) listsContainers() {
	c.t.Helper()
	if names := c.Names(); !slices.Contains(strings.Fields(names), "sound") {
		c.t.Fatalf("the containers are %q", names)
	}
	c.Call("GET /shoal/v1/containers?node=n2").Is(200)
}

func (c garbledCluster) listsImages() {
	_, err := c.Docker.ImageList(c.t.Context(), image.ListOptions{})
	rig.Check(c.t, err)
}

func (c garbledCluster) listsVolumes() {
	_, err := c.Docker.VolumeList(c.t.Context(), volume.ListOptions{})
	rig.Check(c.t, err)
}

func (c garbledCluster) listsNetworks() {
	_, err := c.Docker.NetworkList(c.t.Context(), network.ListOptions{})
	rig.Check(c.t, err)
}

func (c garbledCluster) hasASaneCapacity() {
	c.t.Helper()
	info, err := c.Docker.Info(c.t.Context())
	rig.Check(c.t, err)
	if info.NCPU < 4 || info.MemTotal < 8<<30 { // those of n1
		c.t.Fatalf("the cluster has %d CPUs and %d bytes", info.NCPU, info.MemTotal)
	}
}

// stillServes checks that no handler has panicked, and that the sound engine is of use.
// A panic in the background would have ended the tests.
func (c garbledCluster) stillServes() {
	c.t.Helper()
	if log := c.Log(); strings.Contains(log, "panic") {
		c.t.Fatal(log)
	}
	c.Remove(c.Run("-m 1g -e constraint:node==n1"))
	c.listsContainers()
	c.listsImages()
	c.listsVolumes()
	c.listsNetworks()
	c.hasASaneCapacity()
}

// garble calls use once for the route's true answer, and once for each garbling of that.
func (c garbledCluster) garble(route simengine.Route, use func(round int)) {
	var sample atomic.Pointer[string]
	c.faulty.Distort(route, func(answer string) string {
		sample.CompareAndSwap(nil, &answer)
		return answer
	})
	use(0)
	if sample.Load() == nil {
		c.t.Fatal("the route was not called")
	}
	var current string
	defer func() {
		if c.t.Failed() {
			c.t.Logf("the engine's answer was %s", current)
		}
	}()
	for i, garbled := range garblings(strings.TrimSpace(*sample.Load())) {
		c.faulty.Distort(route, func(string) string { return garbled })
		current = garbled
		use(i + 1)
	}
	c.stillServes()
}

func TestGarbledAnswers(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	const (
		update = `POST /containers/web/update {"CpuShares":512}` // which the manager reads back
		onN2   = `"Env":["constraint:node==n2"],"Cmd":["top"]`
	)
	for route, tc := range map[simengine.Route]struct {
		calls []string // with # for the round
		then  func(garbledCluster)
	}{
		simengine.ContainerList:    {[]string{update, "GET /containers/json?size=1"}, garbledCluster.listsContainers},
		simengine.ContainerInspect: {calls: []string{update, "GET /containers/web/json"}},
		simengine.ContainerCreate: {
			[]string{`POST /containers/create {"Image":"busybox",` + onN2 + `}`}, garbledCluster.listsContainers,
		},
		"POST /containers/{name}/exec": {calls: []string{`POST /containers/web/exec {"Cmd":["true"]}`}},
		"POST /containers/prune": {
			calls: []string{`POST /containers/create {"Image":"busybox",` + onN2 + `}`, "POST /containers/prune"},
		},
		simengine.ImageList: {
			[]string{"POST /images/app:1/tag?repo=app&tag=2", "POST /images/prune"}, garbledCluster.listsImages,
		},
		"GET /images/{name}/json": {
			[]string{"GET /images/app:1/json", "POST /images/create?fromImage=app&tag=1"}, garbledCluster.listsImages,
		},
		"GET /volumes":          {[]string{"POST /volumes/prune", "GET /system/df"}, garbledCluster.listsVolumes},
		"GET /volumes/{name}":   {calls: []string{"GET /volumes/data"}},
		"POST /volumes/create":  {calls: []string{`POST /volumes/create {"Name":"n2/v#"}`}},
		"POST /volumes/prune":   {calls: []string{`POST /volumes/create {"Name":"n2/"}`, "POST /volumes/prune"}},
		"GET /networks":         {[]string{"POST /networks/prune", "GET /networks/bridge"}, garbledCluster.listsNetworks},
		"GET /networks/{name}":  {calls: []string{"GET /networks/net"}},
		"POST /networks/create": {calls: []string{`POST /networks/create {"Name":"n2/net#"}`}},
		"POST /networks/prune":  {calls: []string{`POST /networks/create {"Name":"n2/net#"}`, "POST /networks/prune"}},
		"GET /system/df":        {calls: []string{"GET /system/df"}},
	} {
		t.Run(string(route), func(t *testing.T) {
			t.Parallel()
			c := newGarbledCluster(t, noRelist...)
			c.garble(route, func(round int) {
				for _, call := range tc.calls {
					c.answersInJSON(strings.ReplaceAll(call, "#", fmt.Sprint(round)))
				}
				if tc.then != nil {
					tc.then(c)
				}
			})
		})
	}
}

func TestGarbledInfo(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	c := newGarbledCluster(t, "--engine-refresh-min-interval", "5ms", "--engine-refresh-max-interval", "6ms")
	c.garble(simengine.Info, func(int) {
		asked := c.faulty.Requests(simengine.Info)
		await.Equal(t, "the end of a reading", true, func() bool { return c.faulty.Requests(simengine.Info) >= asked+2 })
		c.hasASaneCapacity()
		c.answersInJSON("GET /shoal/v1/status")
		c.Explain("")
	})
}

func TestEnginesThatAreGarbledFromTheStart(t *testing.T) {
	t.Parallel()
	engines := rig.NewEngines(t, 1, simengine.Options{})
	for _, route := range []simengine.Route{
		"GET /version", simengine.Info, simengine.ContainerList, "GET /images/{name}/json",
	} {
		for _, garbled := range []string{"null", "{}", `[{"Id":`} {
			e := rig.NewEngine(t, simengine.Options{})
			e.Distort(route, func(string) string { return garbled })
			engines = append(engines, e)
		}
	}
	engines = append(engines, rig.NewEngine(t, simengine.Options{CPUs: -1}),
		rig.NewEngine(t, simengine.Options{Memory: 1 << 62}))
	m := rig.NewManager(t, rig.NodesURL(engines...))
	m.Start()
	m.AwaitHealthy(1)
	equal(t, "the node", m.NodeOf(m.Run("")), "n1")
}

func TestGarbledEvents(t *testing.T) {
	t.Parallel()
	c := newGarbledCluster(t, noRelist...)
	id := c.Inspect("web").Get("Id")
	event := func(action, attribute string) string {
		return fmt.Sprintf(`{"Type":"container","Action":%q,"from":"app","Actor":{"ID":%q,`+
			`"Attributes":{"name":"web","a":%q}},"scope":"local","time":1,"timeNano":1}`,
			action, id, attribute)
	}
	lines := append(variants(gjson.Parse(event("update", ""))), "{}", "[null]",
		event("update", strings.Repeat("x", 1<<20)), event("last", ""))
	var streams atomic.Int64
	live := c.Events()
	c.faulty.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		if !strings.HasSuffix(r.URL.Path, "/events") {
			return false
		}
		if streams.Add(1) == 1 {
			_, _ = io.WriteString(w, `{"Type":"cont`)
			return true
		}
		_, _ = io.WriteString(w, strings.Join(lines, "\n")+"\n")
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
		return true
	})
	c.faulty.Restart()
	for event := live.Next(); event.Action != "last"; event = live.Next() {
		if event.Type == "" || len(event.Actor.Attributes["a"]) > 0 {
			t.Errorf("a client got %.200v", event)
		}
	}
	c.stillServes()
}

func TestGarbledImageArchives(t *testing.T) {
	t.Parallel()
	c := newGarbledCluster(t, noRelist...)
	for name, garble := range map[string]func(string) string{
		"empty":           func(string) string { return "" },
		"no archive":      func(string) string { return strings.Repeat("null", 1000) },
		"cut in a header": func(archive string) string { return archive[:100] },
		"cut in a file":   func(archive string) string { return archive[:520] },
		"bad manifest":    func(archive string) string { return strings.ReplaceAll(archive, `[{"Config"`, `[["Config"`) },
	} {
		c.faulty.Distort(simengine.ImageSave, garble)
		c.TryCreate("-e constraint:node==n1 app:1").Refuses(503, "copy image app:1")
		equal(t, name+": the images of n1", len(c.Engines[0].Images()), 1)
	}
	c.stillServes()
}

// rawAnswer has e answer the calls whose paths end in suffix with head, and then with
// filler until the manager hangs up.
func rawAnswer(e *rig.Engine, suffix, head, filler string) {
	e.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		if !strings.HasSuffix(r.URL.Path, suffix) {
			return false
		}
		conn, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return false
		}
		defer conn.Close()
		_, err = io.WriteString(conn, head)
		for chunk := []byte(strings.Repeat(filler, 64<<10)); err == nil && filler != ""; {
			_, err = conn.Write(chunk)
		}
		return true
	})
}

// It runs alone, since its large buffers stall the process under the race detector.
func TestAnswersThatAreEndlessOrNotHTTP(t *testing.T) {
	c := newGarbledCluster(t, noRelist...)
	const ok = "HTTP/1.1 200 OK\r\n"
	for _, tc := range []struct {
		call, head, filler string
		status             int
	}{
		{"GET /volumes/data", ok + "\r\n[", " ", 503},
		{"GET /volumes/data", ok + "Endless: ", "x", 503},
		{"GET /volumes/data", "HTTP/1.1 500 Oops\r\n\r\n", "x", 500},
		{"GET /volumes/data", "", "x", 503},
		{"POST /containers/web/attach", ok + "Endless: ", "x", 503},
		{"POST /containers/web/attach", "HTTP/1.1 099 Odd\r\nContent-Length: 0\r\n\r\n", "", 503},
	} {
		rawAnswer(c.faulty, tc.call[strings.LastIndex(tc.call, "/"):], tc.head, tc.filler)
		c.Call("%s", tc.call).Refuses(tc.status)
	}
	c.stillServes()
}

func TestHungRoutesHoldUpNoCallForAnotherEngine(t *testing.T) {
	t.Parallel()
	c := newGarbledCluster(t, noRelist...)
	hung := []simengine.Route{
		"GET /system/df", "POST /volumes/prune", "GET /networks/{name}", simengine.ImageSave, simengine.ContainerCreate,
	}
	before := c.faulty.Requests(hung...)
	c.faulty.Hang(hung...)
	defer c.faulty.Resume()
	for _, call := range []string{
		"GET /system/df", "POST /volumes/prune", "GET /networks/net",
		`POST /containers/create {"Image":"app:1","Cmd":["top"],"Env":["constraint:node==n1"]}`,
		`POST /containers/create {"Image":"app:1","Cmd":["top"],"Env":["constraint:node==n2"]}`,
	} {
		rig.InBackground(t, func() rig.Answer { return c.Call("%s", call) })
	}
	await.Equal(t, "the calls that hang", before+len(hung), func() int { return c.faulty.Requests(hung...) })
	c.stillServes()
}

func TestGarbledAnswersOfAnExtender(t *testing.T) {
	t.Parallel()
	const filtered = `{"Nodes":{"items":[{"metadata":{"name":"n1"}}]},"FailedNodes":{"n2":"no"},"Error":""}`
	const scored = `[{"Host":"n1","Score":10}]`
	var filter, score atomic.Pointer[string]
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, *map[string]*string{"/filter": filter.Load(), "/score": score.Load()}[r.URL.Path])
	}))
	t.Cleanup(server.Close)
	c := garbledCluster{Cluster: rig.NewCluster(t, 2, (&extender{t: t, url: server.URL}).flags()...), t: t}
	score.Store(new(scored))
	for _, garbled := range garblings(filtered) {
		filter.Store(&garbled)
		c.answersInJSON(`POST /containers/create {"Image":"busybox","Cmd":["top"]}`)
	}
	filter.Store(new(`{"NodeNames":["n1","n2"]}`))
	for _, garbled := range append(garblings(scored), `[{"Host":"n1","Score":1e308},{"Host":"n2","Score":-1e308}]`) {
		score.Store(&garbled)
		c.Call("GET /shoal/v1/containers/%s/explain", c.Create("")).Is(200)
	}
}

func TestNodeChangesItsPlatformWhileItIsWarmed(t *testing.T) {
	t.Parallel()
	c := newGarbledCluster(t, quickRelist...)
	c.faulty.Hang(simengine.ImageSave)
	warmed := rig.InBackground(t, func() rig.Answer { return c.Call("POST /shoal/v1/images/warm?image=app:1") })
	await.Equal(t, "the copies begun", 1, func() int { return c.faulty.Requests(simengine.ImageSave) })
	c.Engines[0].Distort(simengine.Info, func(info string) string { return strings.ReplaceAll(info, "x86_64", "s390x") })
	await.Equal(t, "the architecture", "s390x", func() string {
		return c.Call("GET /nodes/n1").Get("Description.Platform.Architecture")
	})
	c.faulty.Resume()
	warmed().Is(200)
}
