package integration

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/await"
	"github.com/shoal-cluster/shoal/internal/simengine"
)

const (
	noBridge = "failed to create endpoint web on network bridge: adding interface veth0 to bridge docker0 failed: Device does not exist"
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

		equal(t, "docker info", c.Node("n1").Rows["Status"]+": "+c.Node("n1").Rows["Error"], "Failing: it fails to start containers: "+noBridge)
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
	e.Distort(simengine.ContainerInspect, strings.NewReplacer(`"ExitCode":0`, `"ExitCode":128`, `"Error":""`, `"Error":"context canceled"`).Replace)
	c := rig.Manage(t, []*rig.Engine{e})
	refuseCalls("/start", 500, "context canceled", e)
	c.Call("POST /containers/%s/start", c.Create("-m 6g")).Is(500)
	c.TryCreate("-m 6g").Refuses(503, "lacks memory")
}

func TestLateCreateThatOverbooksIsRemoved(t *testing.T) {
	t.Parallel()
	c := rig.NewManagedCluster(t, 3, 1)
	primary, replicas := c.Roles()
	primary.Stop()
	m, direct := replicas[0], c.Engines[0].Direct()
	await.Equal(t, "the status of a create", 201, func() int { return m.TryCreate("--name rival -m 6g").Status })

	// The old primary's calls arrive now, and it is not there to undo them.
	direct.Create("--name fits -m 1g -l com.docker.swarm.id=one")
	await.Equal(t, "the manager's list", "fits rival", func() string { return m.Names() })
	direct.Create("--name late -m 6g -l com.docker.swarm.id=two")
	direct.Create("--name own -m 6g")
	await.Equal(t, "the list", "own fits rival", func() string { return direct.Names() })
}

func TestNodeWithNoSpaceForAnImageIsPassedOver(t *testing.T) {
	c := newImageCluster(t, []string{"app"}, nil, nil)
	refuseCalls("/images/load", 500, diskFull, c.Engines[1])
	equal(t, "the node", c.NodeOf(c.Create("-e constraint:node==~n2 -e constraint:node!=n1 app")), "n3")
	equal(t, "n2", c.Node("n2").Rows["Status"], "Failing")
}
