package integration

import (
	"fmt"
	"testing"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/go-units"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

var strategies = []string{"spread", "binpack", "random"}

// runMany runs n containers one after another, and counts them by their nodes.
func runMany(c *rig.Cluster, n int, line string) map[string]int {
	counts := map[string]int{}
	for range n {
		counts[c.NodeOf(c.Run("%s", line))]++
	}
	return counts
}

// awaitLoss waits until a dry run has a node lose on a tier.
func awaitLoss(t *testing.T, c *rig.Cluster, node, tier string) {
	t.Helper()
	await.Equal(t, "the tier that "+node+" loses on", tier, func() string {
		return c.Explain("").Get(fmt.Sprintf("nodes.#(node==%q).lostOn", node))
	})
}

func TestExitedContainersDoNotCount(t *testing.T) {
	t.Parallel()
	engines := rig.NewEngines(t, 2, simengine.Options{})
	for range 8 {
		rig.Check(t, engines[0].Preload(simengine.Container{State: container.StateExited}))
	}
	c := rig.Manage(t, engines)
	equal(t, "containers with no limits", runMany(c, 6, ""), map[string]int{"n1": 3, "n2": 3})
	// These are too small to tell in a percentage, so the number of containers decides.
	equal(t, "containers with limits", runMany(c, 6, "-m 6m"), map[string]int{"n1": 3, "n2": 3})
}

func TestLargerNodeTakesMoreContainersWithNoLimits(t *testing.T) {
	t.Parallel()
	c := rig.Manage(t, []*rig.Engine{
		rig.NewEngine(t, simengine.Options{Name: "n1", CPUs: 2, Memory: 4 * units.GiB}),
		rig.NewEngine(t, simengine.Options{Name: "n2", CPUs: 8, Memory: 16 * units.GiB}),
	})
	answers := rig.AtOnce(15, func(int) rig.Answer { return c.TryCreate("") })
	equal(t, "statuses", statuses(answers), map[int]int{201: 15})
	equal(t, "containers per engine", c.Holdings(), []int{3, 12})
}

func TestFullyReservedNodeIsAvoided(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 2)
	c.Run("-m 8g -e constraint:node==n1")
	for _, strategy := range strategies {
		equal(t, "containers under "+strategy, runMany(c, 8, "-l shoal.strategy="+strategy), map[string]int{"n2": 8})
	}
	equal(t, "the reason", c.Explain("").Get("reason"),
		"Decided by reserved memory: n2 has memory that nobody has reserved, and n1 hardly any.")
	equal(t, "the node of one that asks for it", c.NodeOf(c.Run("-e constraint:node==~n1")), "n1")
}

func TestBinpackFillsOneNodeAfterAnother(t *testing.T) {
	t.Parallel()
	c := smallCluster(t, 3, "--strategy", "binpack")
	// Each is taken to use 200 MiB, and a node is full at nine tenths of its 2.1 GiB.
	runMany(c, 9, "")
	equal(t, "containers per engine", sortedHoldings(c), []int{0, 0, 9})
	runMany(c, 11, "")
	equal(t, "containers per engine, with more", sortedHoldings(c), []int{2, 9, 9})
}

func TestMeasuredLoadCountsByDefault(t *testing.T) {
	t.Parallel()
	c := rig.NewGossipCluster(t, 3)
	c.Agents[0].Host.SetLoad(80, 60)
	c.Agents[1].Host.SetLoad(10, 10)
	c.Agents[2].Host.SetLoad(14, 12) // no more than noise
	awaitLoss(t, c, "n1", "weighted sum")
	await.Equal(t, "the nodes that are measured", "3", func() string {
		return c.Call("GET /shoal/v1/status").Get("nodes.#.cpus.used|#")
	})
	equal(t, "containers", runMany(c, 6, ""), map[string]int{"n2": 3, "n3": 3})
}

func TestNodeThatIsNearlyOutOfMemoryIsPassedOver(t *testing.T) {
	t.Parallel()
	c := rig.NewGossipCluster(t, 2)
	c.Agents[0].Host.SetLoad(0, 95)
	awaitLoss(t, c, "n1", "memory")
	for _, strategy := range strategies {
		for _, limit := range []string{"", "-m 64m"} {
			line := limit + " -l shoal.strategy=" + strategy
			x := explained(t, c, "--container "+c.Run("%s", line))
			equal(t, "the reason for "+line, x.Reason,
				"Decided by memory: n2 has memory to spare, and n1 is nearly out of it.")
		}
	}
	equal(t, "containers per engine", c.Holdings(), []int{0, 6})
	c.Agents[0].Host.SetLoad(0, 5)
	await.Equal(t, "the choice once n1 has memory", "n1", func() string { return c.Explain("").Get("node") })
}

func TestNodeThatHasBegunToFailLoses(t *testing.T) {
	t.Parallel()
	// With so many failures allowed, the node stays Healthy, and loses a point for each.
	c := labelledCluster(t, "zone", []string{"eu", "us"}, "--engine-failure-retry", "100")
	c.Engines[0].StopListening()
	awaitLoss(t, c, "n1", "health")
	for _, line := range []string{"-l shoal.strategy=random", "-l shoal.spread=zone"} {
		for range 4 {
			// A create that tried n1 first would end on n2 too, but with n1 refused in its record.
			x := explained(t, c, "--container "+c.Run("%s", line))
			equal(t, "the reason for "+line, x.Reason, "Decided by health: n2 has failed fewer calls lately than n1.")
		}
	}
}
