package integration

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

const (
	movable = "-e reschedule:on-node-failure "
	// movableOnN1 is a container that starts on n1, and may leave.
	movableOnN1 = movable + "-e constraint:node==~n1 "

	swarmIDPath = `Config.Labels.com\.docker\.swarm\.id`
	stopRoute   = simengine.Route("POST /containers/{name}/stop")
)

// shortGrace loses a node soon after its engine fails. On loopback a host is never silent.
var shortGrace = []string{"--reschedule-grace", "200ms", "--engine-failure-retry", "2"}

// A taskCluster is a cluster whose containers are to be rescheduled.
type taskCluster struct {
	*rig.Cluster
	t *testing.T
}

// tasks wraps a cluster.
func tasks(t *testing.T, c *rig.Cluster) *taskCluster { return &taskCluster{c, t} }

// awaitOn waits until the name means a container in that state on the node, and returns its inspect.
func (c *taskCluster) awaitOn(name, node, state string) (inspected rig.Answer) {
	c.t.Helper()
	await.NoError(c.t, func() error {
		inspected = c.Call("GET /containers/%s/json", name)
		if inspected.Get("Node.Name") != node || inspected.Get("State.Status") != state {
			return fmt.Errorf("%s is %q on %q, want %s on %s; %s; held: %s",
				name, inspected.Get("State.Status"), inspected.Get("Node.Name"),
				state, node, inspected.Get("message"), c.Call("GET /shoal/v1/status").Get("held"))
		}
		return nil
	})
	return inspected
}

// held returns the names of the containers that the status has a reason for, in order.
// It leaves out those that only lack a backup copy of their image, which a periodic check finds sooner or later.
func (c *taskCluster) held() string {
	return words(c.Call("GET /shoal/v1/status").Get(`held.#(reason!%"*no second node*")#.container`))
}

// awaitHeld waits until the status gives a reason with that text for a container.
func (c *taskCluster) awaitHeld(name, text string) {
	c.t.Helper()
	await.NoError(c.t, func() error {
		held := c.Call("GET /shoal/v1/status").Get("held")
		if reason := gjson.Get(held, fmt.Sprintf(`#(container==%q).reason`, name)).Str; !strings.Contains(reason, text) {
			return fmt.Errorf("%s is not held for %q: %s", name, text, held)
		}
		return nil
	})
}

// awaitContents waits until an engine has exactly these containers, each written NAME:STATE.
func (c *taskCluster) awaitContents(e *rig.Engine, want ...string) {
	c.t.Helper()
	slices.Sort(want)
	await.Equal(c.t, "what "+e.Name()+" has", strings.Join(want, " "), func() string { return contents(e) })
}

// contents is what an engine has by its own account, as NAME:STATE in order.
func contents(e *rig.Engine) string {
	var all []string
	for _, held := range e.Containers() {
		all = append(all, held.Name+":"+held.State)
	}
	slices.Sort(all)
	return strings.Join(all, " ")
}

// superseded returns what awaitContents calls the original of a container that was rescheduled.
func superseded(name, id string) string { return name + "-superseded-" + id[:12] + ":exited" }

// awaitOriginal waits until the superseded original of a container is listed, and returns its ID.
func (c *taskCluster) awaitOriginal(name string) string {
	c.t.Helper()
	filter := "name=^" + name + "-superseded-"
	await.Equal(c.t, "the originals of "+name, 1, func() int { return len(c.List(filter)) })
	return c.List(filter)[0].ID
}

// stall hangs a route of e, does something, and returns once a call is stuck there.
func (c *taskCluster) stall(e *rig.Engine, route simengine.Route, cause func()) {
	c.t.Helper()
	before := e.Requests(route)
	e.Hang(route)
	cause()
	await.Equal(c.t, "a call of "+string(route), true, func() bool { return e.Requests(route) > before })
}

func (c *taskCluster) setAvailability(node, availability string) {
	c.t.Helper()
	version := c.Call("GET /nodes/%s", node).Is(200).Get("Version.Index")
	c.Call(`POST /nodes/%s/update?version=%s {"Availability":%q}`, node, cmp.Or(version, "0"), availability).Is(200)
}

func mentions(t *testing.T, what, text, want string) {
	t.Helper()
	if !strings.Contains(text, want) {
		t.Errorf("%s lacks %q: %s", what, want, text)
	}
}

func timeAt(t *testing.T, inspected rig.Answer, path string) time.Time {
	t.Helper()
	at, err := time.Parse(time.RFC3339Nano, inspected.Get(path))
	rig.Check(t, err)
	return at
}

// awaitUnstartedOnN2 waits until a container has been replaced on n2, and checks that nothing was started there.
func (c *taskCluster) awaitUnstartedOnN2(name string) {
	c.t.Helper()
	await.Equal(c.t, "the node of "+name, "n2", func() string {
		return c.Call("GET /containers/%s/json", name).Get("Node.Name")
	})
	await.Equal(c.t, "held", "", c.held)
	equal(c.t, "starts on n2", c.Engines[1].Requests(simengine.ContainerStart), 0)
}
