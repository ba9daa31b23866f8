package integration

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

const (
	noBridge = "failed to create endpoint web on network bridge: " +
		"adding interface veth0 to bridge docker0 failed: Device does not exist"
	diskFull = "mkdir /var/lib/docker/overlay2/0123-init: no space left on device"
)

// refuseCalls has engines refuse the calls whose path has the suffix.
func refuseCalls(suffix string, status int, message string, engines ...*rig.Engine) {
	for _, e := range engines {
		e.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
			refused := strings.HasSuffix(r.URL.Path, suffix)
			if refused {
				http.Error(w, fmt.Sprintf(`{"message":%q}`, message), status)
			}
			return refused
		})
	}
}

// failedStarts runs some containers one after another, and counts those that did not start.
func failedStarts(c *rig.Cluster, runs int, line string) (failed int) {
	for range runs {
		id := c.Create("%s", line)
		if c.Call("POST /containers/%s/start", id).Status != 204 {
			failed++
			c.Remove(id)
		}
	}
	return failed
}

func TestNodeThatCannotStartIsPassedOverAndShown(t *testing.T) {
	t.Parallel()
	for _, strategy := range []string{"spread", "binpack", "random"} {
		c := rig.NewCluster(t, 2, "--strategy", strategy)
		refuseCalls("/start", 500, noBridge, c.Engines[0])
		equal(t, "failed starts under "+strategy, failedStarts(c, 10, "-e constraint:node==~n1"), 2)

		equal(t, "docker info", c.Node("n1").Rows["Status"]+": "+c.Node("n1").Rows["Error"],
			"Failing: it fails to start containers: "+noBridge)
		c.Call("GET /shoal/v1/status").Has("nodes.0.failing", "true")
		awaitFinding(t, c.Manager, "failing", "n1", "docker0")

		c.Engines[0].Intercept(nil)
		c.Run("-e constraint:node==n1")
		equal(t, "docker info after a start", c.Node("n1").Rows["Status"]+c.Node("n1").Rows["Error"], rig.Healthy)
	}
}

func TestFailingNodeDoesNotSwallowWhatHasNoRoomElsewhere(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 2)
	refuseCalls("/start", 500, noBridge, c.Engines[0])
	failedStarts(c, 2, "-e constraint:node==n1")
	big := c.Run("-m 6g")
	c.TryCreate("-m 6g").Refuses(503, "1 is failing to run containers", "1 lacks memory")

	waiter := rig.InBackground(t, func() rig.Answer { return c.TryCreate("-m 6g -l shoal.wait=1m") })
	await.Equal(t, "waiters", "1", func() string { return c.Call("GET /shoal/v1/status").Get("waiting.#") })
	c.Remove(big)
	equal(t, "the waiter's node", c.NodeOf(waiter().Is(201).Get("Id")), "n2")
}

func TestBadCommandDoesNotCountAgainstTheNode(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 1)
	for message, status := range map[string]int{
		`exec: "nonesuch": executable file not found in $PATH`:             400,
		"unable to find user nonesuch: no matching entries in passwd file": 500,
		"Bind for 0.0.0.0:80 failed: port is already allocated":            500,
	} {
		refuseCalls("/start", status, message, c.Engines...)
		equal(t, "failed starts", failedStarts(c, 3, ""), 3)
		equal(t, "the node after "+message, c.Node("n1").Rows["Status"], rig.Healthy)
	}
}

func TestCreateGoesPastNodesWithFullDisks(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 5)
	refuseCalls("/containers/create", 500, diskFull, c.Engines[:4]...)
	equal(t, "the node", c.NodeOf(c.Run("-e constraint:node!=~n5")), "n5")
	for _, n := range c.Nodes()[:4] {
		equal(t, "the status", n.Rows["Status"], "Failing")
	}
	c.TryCreate("-e constraint:node==n1").Refuses(500, "no space left")

	c.Call(`POST /networks/create {"Name":"back"}`).Is(201)
	equal(t, "the networks of n5", c.Engines[4].Networks(), []string{"back", "bridge", "host", "none"})
}

func TestUnclearCreateFailureCountsOnlyIfAnotherNodeSucceeds(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 2)
	refuseCalls("/containers/create", 500, "something odd", c.Engines...)
	for range 3 {
		c.TryCreate("").Refuses(500, "something odd")
	}
	c.AwaitHealthy(2)

	c.Engines[1].Intercept(nil)
	for range 2 {
		equal(t, "the node", c.NodeOf(c.Create("-e constraint:node==~n1")), "n2")
	}
	equal(t, "n1", c.Node("n1").Rows["Status"], "Failing")
}

func TestStartThatTheNodeFailsKeepsItsRoom(t *testing.T) {
	t.Parallel()
	e := rig.NewEngine(t, simengine.Options{Name: "n1"})
	e.Distort(simengine.ContainerInspect,
		strings.NewReplacer(`"ExitCode":0`, `"ExitCode":128`, `"Error":""`, `"Error":"context canceled"`).Replace)
	c := rig.Manage(t, []*rig.Engine{e})
	refuseCalls("/start", 500, "context canceled", e)
	c.Call("POST /containers/%s/start", c.Create("-m 6g")).Is(500)
	c.TryCreate("-m 6g").Refuses(503, "lacks memory")
}

func TestNodeWithNoSpaceForAnImageIsPassedOver(t *testing.T) {
	c := newImageCluster(t, []string{"app"}, nil, nil)
	refuseCalls("/images/load", 500, diskFull, c.Engines[1])
	equal(t, "the node", c.NodeOf(c.Create("-e constraint:node==~n2 -e constraint:node!=n1 app")), "n3")
	equal(t, "n2", c.Node("n2").Rows["Status"], "Failing")
}

func TestPullGoesPastNodesWithFullDisks(t *testing.T) {
	c := newImageCluster(t, nil, nil, nil)
	var full atomic.Int32
	for _, e := range c.Engines {
		e.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
			fails := strings.HasSuffix(r.URL.Path, "/images/create") && full.Add(1) <= 2
			if fails {
				fmt.Fprintf(w, "{\"error\":%q}\n", diskFull)
			}
			return fails
		})
	}
	c.release("app")
	c.Run("app")
}

func TestOneContainerDoesNotCondemnItsNode(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 1)
	refuseCalls("/start", 500, "a mistake in words that nobody has heard yet", c.Engines...)
	id := c.Create("")
	for range 3 {
		c.Call("POST /containers/%s/start", id).Is(500)
	}
	equal(t, "after one container", c.Node("n1").Rows["Status"], rig.Healthy)

	refuseCalls("/containers/create", 500, "failed to populate volume: write /v/_data/big: no space left on device",
		c.Engines...)
	c.TryCreate("").Refuses(500, "no space left")
	equal(t, "after a volume that is too small", c.Node("n1").Rows["Status"], rig.Healthy)
}

func TestLogServerCountsAgainstTheNodeOnlyIfTheNodeChoseIt(t *testing.T) {
	t.Parallel()
	for usual, want := range map[string]string{"json-file": rig.Healthy, "fluentd": "Failing"} {
		e := rig.NewEngine(t, simengine.Options{Name: "n1"})
		reporting(e, "LoggingDriver", strconv.Quote(usual))
		c := rig.Manage(t, []*rig.Engine{e})
		refuseCalls("/start", 500, "failed to initialize logging driver: connection refused", e)
		for range 2 {
			c.Call("POST /containers/%s/start", createWithHost(c, `"LogConfig":{"Type":"fluentd"}`).Is(201).Get("Id")).Is(500)
		}
		equal(t, "a node that logs to "+usual, c.Node("n1").Rows["Status"], want)
	}
}
