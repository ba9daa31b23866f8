package e2e

import (
	"cmp"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/lab"
)

// A step is a container's start, +1, or its end, -1.
type step struct {
	at     int64
	change int
}

// steps returns the starts and ends of this client's containers, as its endpoint recorded them.
func (d *client) steps(since string) (steps []step) {
	d.t.Helper()
	for _, line := range lines(d.run("events", "--since", since, "--until", now(), d.mine(),
		"--filter=event=start", "--filter=event=die", "--format={{.Action}} {{.TimeNano}}")) {
		action, nanos, _ := strings.Cut(line, " ")
		at, err := strconv.ParseInt(nanos, 10, 64)
		check(d.t, err)
		steps = append(steps, step{at, map[string]int{"start": 1, "die": -1}[action]})
	}
	return steps
}

func mostAtOnce(steps []step) (most int) {
	running := 0
	for _, s := range slices.SortedFunc(slices.Values(steps), func(a, b step) int { return cmp.Compare(a.at, b.at) }) {
		running += s.change
		most = max(most, running)
	}
	return most
}

func TestOneOffJobsSpreadAndEachRunsOnce(t *testing.T) {
	c := privateCluster(t, mixedEngines...)
	d := c.client(t)
	var runs []*session
	for range 30 {
		runs = append(runs, d.start("run", "--rm", "-i", busybox, "sh", "-c", "read go; echo ok; exit 4"))
	}
	for _, h := range c.Hosts {
		await.Equal(t, "jobs on "+h.Name, 10, func() int { return len(d.direct(h).ps("{{.ID}}", "--filter=status=running")) })
	}
	for _, run := range runs {
		run.send("")
	}
	for _, run := range runs {
		equal(t, "status", run.wait(), 4)
		equal(t, "output", run.output(), "ok\n")
	}
}

func TestContainersWithNoLimitsGoByWhatIsReallyThere(t *testing.T) {
	c := privateCluster(t, twoEngines...)
	d, first, second := c.client(t), c.Hosts[0], c.Hosts[1]
	nodes := func(flags ...string) []string {
		return sorted([]string{d.nodeOf(d.idle(flags...)), d.nodeOf(d.idle(flags...))})
	}
	for range 2 {
		d.run("run", on(first), busybox, "true")
	}
	await.Equal(t, "exited jobs", 2, func() int { return len(d.ps("{{.ID}}", "--filter=status=exited")) })
	equal(t, "the nodes, beside exited jobs", nodes(), []string{first.Name, second.Name})

	d.idle(on(first), "-m", d.direct(first).run("info", "--format={{.MemTotal}}"))
	for _, strategy := range []string{"spread", "binpack"} {
		equal(t, "the nodes under "+strategy+", beside one that is fully reserved",
			nodes("-l", "shoal.strategy="+strategy), []string{second.Name, second.Name})
	}
}

func TestHostsAreMeasuredUnasked(t *testing.T) {
	c := sharedCluster(t)
	d := c.client(t)
	await.Equal(t, "nodes with memory in use", len(c.Hosts), func() int {
		status := d.call(http.MethodGet, "/shoal/v1/status", "", nil).finish()
		return len(gjson.Get(status.Body, "nodes.#(memory.used>0)#").Array())
	})
}

func TestThirtyJobsShareRoomForSix(t *testing.T) {
	const jobs, perHost, room = 30, 2, 6
	c := privateCluster(t, mixedEngines...)
	d := c.client(t)
	// Each engine reports all the memory of the one machine that they share.
	memory, err := strconv.Atoi(d.direct(c.Hosts[0]).run("info", "--format={{.MemTotal}}"))
	check(t, err)

	since, start := now(), time.Now()
	var runs []*session
	for range jobs {
		runs = append(runs, d.start("run", "--rm", "-i", "-m", strconv.Itoa(memory/perHost), "-l", "shoal.wait=5m",
			busybox, "sh", "-c", "read job; sleep 1; echo did $job"))
	}
	// The first jobs wait for their input, so that the cluster fills however slow the machine is.
	await.Equal(t, "jobs that run and that wait", [2]int{room, jobs - room}, func() [2]int {
		queue := d.call(http.MethodGet, "/shoal/v1/queue", "", nil).finish()
		return [2]int{len(d.ps("{{.ID}}", "--filter=status=running")), len(gjson.Parse(queue.Body).Array())}
	})
	full := time.Now()
	for i, run := range runs {
		run.send(strconv.Itoa(i))
	}
	for i, run := range runs {
		equal(t, "status", run.wait(), 0)
		contains(t, run.output(), fmt.Sprintf("did %d\n", i))
	}
	drained := time.Now()

	var all []step
	for _, h := range c.Hosts {
		steps := d.direct(h).steps(since)
		t.Logf("%s ran %d", h.Name, len(steps)/2)
		equal(t, "most at once on "+h.Name, mostAtOnce(steps), perHost)
		all = append(all, steps...)
	}
	equal(t, "starts and ends", len(all), 2*jobs)
	equal(t, "most at once", mostAtOnce(all), room)
	t.Logf("full after %s, and drained in %s more",
		full.Sub(start).Round(time.Millisecond), drained.Sub(full).Round(time.Millisecond))
}

func TestLabelsChooseSpreadAndStrategy(t *testing.T) {
	c := privateCluster(t, mixedEngines...)
	counts := func(flags ...string) (counts []int) {
		d := c.client(t)
		for range 4 {
			d.run(slices.Concat([]string{"create", "-m", "64m"}, flags, []string{busybox})...)
		}
		for _, h := range c.Hosts {
			counts = append(counts, len(d.direct(h).ps("{{.ID}}")))
		}
		return counts
	}
	equal(t, "spread over two nodes in eu and one in us", counts("-l", "shoal.spread=zone"), []int{1, 1, 2})
	equal(t, "packed on the fullest", counts("-l", "shoal.strategy=binpack"), []int{0, 0, 4})
	contains(t, c.client(t).refused("create", "-l", "shoal.strategy=tightest", busybox), "shoal.strategy", "tightest")
}

// The GPUs are only stated, so the containers are never started.
func TestStatedGPUsAreHandedOut(t *testing.T) {
	c := privateLab(t, lab.HostSpec{Engine: lab.Classic})
	h := c.Hosts[0]
	c.startManager(t, c.Hub)
	joinURL, err := c.manager.JoinURL(t.Context())
	check(t, err)
	_, err = h.Start("agent", shoal(t), "join", joinURL, "--gpus", "2",
		"--data-dir", filepath.Join(h.Dir, "agent"), "--advertise", h.Addr().String(), "--engine", h.EngineURL())
	check(t, err)
	c.awaitHealthy(t, 1)

	d := c.client(t)
	given := func(gpus string) string {
		const format = "{{range .HostConfig.DeviceRequests}}{{.Count}} {{.DeviceIDs}} {{.Capabilities}}{{end}}"
		id := d.run("create", "--gpus", gpus, busybox)
		count := strings.Replace(gpus, "all", "-1", 1)
		equal(t, "the request that the manager shows", d.inspect(id, format), count+" [] [[gpu]]")
		return d.direct(h).inspect(id, format)
	}
	equal(t, "the first request on the engine", given("1"), "0 [0] [[gpu]]")
	equal(t, "the second", given("1"), "0 [1] [[gpu]]")
	contains(t, d.refused("create", "--gpus", "1", busybox), "0/1 nodes fit", "lacks free GPUs")
	contains(t, d.run("info"), "Reserved GPUs: 2 / 2")

	d.run(append([]string{"rm"}, d.ps("{{.ID}}")...)...)
	equal(t, "a request for all", given("all"), "0 [0 1] [[gpu]]")
}
