package integration

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
)

// An extender passes the nodes that it is told to, offered or not, and gives one of them full marks.
type extender struct {
	t   *testing.T
	url string

	mu        sync.Mutex
	passes    []string
	favourite string
	questions []string
	held      chan struct{} // if not nil, answers wait until it is closed
}

func newExtender(t *testing.T, favourite string, passes ...string) *extender {
	t.Helper()
	x := &extender{t: t, favourite: favourite, passes: passes}
	server := httptest.NewServer(x)
	t.Cleanup(server.Close)
	x.url = server.URL
	return x
}

// flags are those of a manager that consults x, with further keys for its entry.
func (x *extender) flags(keys ...string) []string {
	entry := append([]string{fmt.Sprintf("urlPrefix: %q, filterVerb: filter, prioritizeVerb: score", x.url)}, keys...)
	return schedulerConfig(x.t, "extenders: [{"+strings.Join(entry, ", ")+"}]")
}

func (x *extender) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	question, _ := io.ReadAll(r.Body) // a part of one fails the test that reads it
	x.mu.Lock()
	x.questions = append(x.questions, string(question))
	passes, held := x.passes, x.held
	x.mu.Unlock()
	if held != nil {
		select {
		case <-held:
		case <-r.Context().Done():
			return
		}
	}
	var answer any = map[string]any{"NodeNames": passes, "FailedNodes": map[string]string{"n1": "no licence"}}
	if r.URL.Path == "/score" {
		answer = []map[string]any{{"Host": x.favourite, "Score": 10}}
	}
	_ = json.NewEncoder(w).Encode(answer) // the manager may have gone
}

func (x *extender) pass(nodes ...string) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.passes = nodes
}

func (x *extender) hang() (resume func()) {
	x.mu.Lock()
	defer x.mu.Unlock()
	held := make(chan struct{})
	x.held = held
	return func() { close(held) }
}

func (x *extender) asked() []string {
	x.mu.Lock()
	defer x.mu.Unlock()
	return slices.Clone(x.questions)
}

func (x *extender) awaitQuestions(n int) {
	x.t.Helper()
	await.Equal(x.t, "questions to the extender", n, func() int { return len(x.asked()) })
}

func TestExtenderFiltersAndScores(t *testing.T) {
	t.Parallel()
	x := newExtender(t, "n3", "n2", "n3")
	c := smallCluster(t, 3, x.flags("weight: 5")...)
	for _, node := range []string{"n3", "n3", "n2", "n2"} {
		equal(t, "the node", c.NodeOf(c.Run("-m 1g")), node)
	}
	c.TryCreate("-m 1g").Refuses(503, "2 lack memory", "1 failed extender", "no licence")
}

func TestExtenderSeesNoSecrets(t *testing.T) {
	t.Parallel()
	x := newExtender(t, "n1", "n1", "n2")
	c := smallCluster(t, 2, x.flags()...)
	c.Create("--name web -m 1g -l tier=front -e PASSWORD=hunter2 busybox echo swordfish")
	questions := x.asked()
	equal(t, "calls", len(questions), 2)
	for _, question := range questions {
		const shown = `[Pod.metadata.name,Pod.metadata.labels.tier,` +
			`Pod.spec.containers.0.resources.requests.memory,Nodes.items.#]`
		equal(t, "what it was shown", gjson.Get(question, shown).Raw, `["web","front","1073741824",2]`)
		for _, secret := range []string{"PASSWORD", "hunter2", "swordfish"} {
			if strings.Contains(question, secret) {
				t.Errorf("%s is in %s", secret, question)
			}
		}
	}
}

func TestExtenderCannotPickAFilteredNode(t *testing.T) {
	t.Parallel()
	x := newExtender(t, "n3", "n1", "n2", "n3", "n9")
	c := smallCluster(t, 3, x.flags("weight: 1000", "nodeCacheCapable: true")...)
	c.Run("-e constraint:node!=n3")
	equal(t, "the nodes offered", slices.Sorted(strings.FieldsSeq(words(gjson.Get(x.asked()[0], "NodeNames").Raw))),
		[]string{"n1", "n2"})
	x.pass("n3")
	c.TryCreate("-e constraint:node!=n3").Refuses(503, "0/3 nodes fit", "failed extender")
	equal(t, "containers on its favourite", c.Holdings()[2], 0)
}

func TestHungExtenderHoldsNoLock(t *testing.T) {
	t.Parallel()
	x := newExtender(t, "n2", "n1", "n2")
	c := smallCluster(t, 2, x.flags("httpTimeout: 10m", "managedResources: [{name: cpu}]")...)
	resume := x.hang()
	const shared = "-m 2g -v data:/data -l com.docker.compose.project=p"
	slow := rig.InBackground(t, func() rig.Answer { return c.TryCreate("--cpus 1 %s", shared) })
	x.awaitQuestions(1)

	// These take the node that it is about to choose, and the volume with it.
	c.Run("--name quick -e constraint:node==n2 %s", shared)
	equal(t, "docker ps", c.Names(), "quick")
	equal(t, "docker info", c.ReservedMemory("n2"), "2 GiB")
	equal(t, "questions to the extender", len(x.asked()), 1)
	resume()
	slow().Refuses(503, "lacks memory", "volume data")
}

func TestExtenderThatDoesNotAnswer(t *testing.T) {
	t.Parallel()
	x := newExtender(t, "n1")
	x.hang()
	strict := smallCluster(t, 1, x.flags("httpTimeout: 150ms")...)
	strict.TryCreate("").Refuses(503, "extender", "no answer within 150ms")
	equal(t, "containers", strict.Holdings(), []int{0})

	lenient := smallCluster(t, 1, x.flags("httpTimeout: 150ms", "ignorable: true")...)
	lenient.Create("--name slowpoke")
	for _, text := range []string{
		"Placing without an extender", "Scheduling was slow", "container=slowpoke",
		"computing predicates", "prioritizing", "selecting host",
	} {
		lenient.AwaitLog(text)
	}
}

func TestParallelCreatesThroughAnExtenderNeverOverbook(t *testing.T) {
	t.Parallel()
	x := newExtender(t, "n3", "n2", "n3")
	c := smallCluster(t, 3, x.flags("httpTimeout: 10m")...)
	resume := x.hang()
	answers := rig.InBackground(t, func() []rig.Answer {
		return rig.AtOnce(30, func(int) rig.Answer { return c.TryCreate("-m 512m") })
	})
	x.awaitQuestions(30) // so each has seen the cluster empty
	resume()
	equal(t, "statuses", statuses(answers()), map[int]int{201: 8, 503: 22})
	equal(t, "containers per engine", c.Holdings(), []int{0, 4, 4})
}

func TestWaitingForAnExtendersConsent(t *testing.T) {
	t.Parallel()
	x := newExtender(t, "n1")
	c := smallCluster(t, 1, slices.Concat(noRelist, x.flags("managedResources: [{name: cpu}]"))...)
	other := c.Run("")

	// With room on the node, a manager that forgot the refusal would ask without pause.
	c.TryCreate("--cpus 1 -l shoal.wait=500ms").Refuses(503, "no licence", "waited")
	if asked := len(x.asked()); asked > 10 {
		t.Errorf("the extender was asked %d times", asked)
	}

	job := enqueue(t, c, "job", "--cpus 1")
	x.pass("n1")
	c.Remove(other)
	job.placed()
}

func TestWaitersOutlastAnExtendersOutage(t *testing.T) {
	t.Parallel()
	x := newExtender(t, "n1", "n1")
	c := smallCluster(t, 1, x.flags("httpTimeout: 1s")...)
	holder := c.Run("-m 2g")
	first, second := enqueue(t, c, "first", "-m 2g"), enqueue(t, c, "second", "-m 2g")

	resume := x.hang()
	c.Remove(holder)
	await.Equal(t, "the reason's being the outage", true, func() bool {
		return strings.Contains(c.Call("GET /shoal/v1/queue").Get("0.reason"), "no answer within 1s")
	})
	equal(t, "the queue", waiting(c), "first second")
	resume()
	c.Remove(first.placed())
	second.placed()
}

func TestWaiterDoesNotHoldUpANodeThatAnExtenderRefusesIt(t *testing.T) {
	t.Parallel()
	x := newExtender(t, "n2", "n2")
	c := smallCluster(t, 2, x.flags("managedResources: [{name: cpu}]")...)
	c.Run("-m 512m -e constraint:node==n1") // so it is nearest to fitting there
	holder := c.Run("-m 2g -e constraint:node==n2")
	job := enqueue(t, c, "job", "--cpus 1 -m 2g")

	equal(t, "the node of a plain create", c.NodeOf(c.Run("-m 512m")), "n1")
	equal(t, "the node of one that would wait", c.NodeOf(c.Run("-m 512m -l shoal.wait=1ms")), "n1")
	c.Remove(holder)
	equal(t, "the waiter's node", c.NodeOf(job.placed()), "n2")
}
