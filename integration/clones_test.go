package integration

import (
	"strings"
	"testing"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

// joinInTurn adds engines to a cluster, each once the one before is Healthy.
func joinInTurn(t *testing.T, c *rig.Cluster, options ...simengine.Options) {
	t.Helper()
	for _, opts := range options {
		engine := rig.NewEngine(t, opts)
		c.Engines, c.Agents = append(c.Engines, engine), append(c.Agents, rig.Join(t, c.JoinURL(), engine))
		c.AwaitHealthy(len(c.Engines))
	}
}

func TestClonesWithOneEngineID(t *testing.T) {
	t.Parallel()
	c := rig.NewGossipCluster(t, 0)
	joinInTurn(t, c, simengine.Options{Name: "n1", ID: "cloned"}, simengine.Options{Name: "n2", ID: "cloned"})
	c.Run("")
	c.Run("")
	equal(t, "containers per engine", c.Holdings(), []int{1, 1})
}

func TestAgentlessClones(t *testing.T) {
	t.Parallel()
	clone := simengine.Options{Name: "vm", ID: "cloned"}
	c := rig.Manage(t, []*rig.Engine{rig.NewEngine(t, clone), rig.NewEngine(t, clone)})
	if first, second := c.NodeOf(c.Run("")), c.NodeOf(c.Run("")); first == second {
		t.Errorf("both containers are on a node called %s", first)
	}
	equal(t, "containers per engine", c.Holdings(), []int{1, 1})
}

func TestTakenHostNameGetsASuffixForGood(t *testing.T) {
	t.Parallel()
	c := rig.NewGossipCluster(t, 0)
	joinInTurn(t, c, simengine.Options{Name: "vm"}, simengine.Options{Name: "vm"})
	c.Run("-e constraint:node==vm")
	equal(t, "containers per engine", c.Holdings(), []int{1, 0})
	second := c.NodeOf(c.Run("-e constraint:node!=vm"))
	if !strings.HasPrefix(second, "vm-") {
		t.Errorf("the second node is called %q, want vm and a suffix", second)
	}

	// The plain name stays the first node's, even while that one is away.
	c.Agents[0].Stop()
	c.Stop()
	c.Start()
	c.AwaitState(second, rig.Healthy)
	c.TryCreate("-e constraint:node==vm").Refuses(503, noFit)
}

func TestAgentOnACopiedDataFolderExits(t *testing.T) {
	t.Parallel()
	c := rig.NewGossipCluster(t, 1)
	c.Run("--name web")
	before := c.Node("n1").Addr

	twin := startTwin(t, c)
	equal(t, "the twin's exit status", twin.Wait(), 1)
	twin.AwaitLog("delete the copy")

	c.AwaitState("n1", rig.Healthy)
	equal(t, "the address of n1", c.Node("n1").Addr, before)
	equal(t, "nodes", len(c.Nodes()), 1)
	equal(t, "the node of web", c.NodeOf("web"), "n1")
}
