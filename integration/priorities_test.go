package integration

import (
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/docker/go-units"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

// schedulerConfig returns the flags that give a manager these settings.
func schedulerConfig(t *testing.T, yaml string) []string {
	t.Helper()
	file := filepath.Join(t.TempDir(), "scheduler.yaml")
	rig.Check(t, os.WriteFile(file, []byte(yaml), 0o600))
	return []string{"--scheduler-config", file}
}

// unevenZones has three nodes in one zone and n4 alone in another, so that spreading over
// zones and over nodes differ.
func unevenZones(t *testing.T, flags ...string) *rig.Cluster {
	t.Helper()
	return labelledCluster(t, "zone", []string{"eu", "eu", "eu", "us"}, flags...)
}

func TestContainerChoosesItsStrategy(t *testing.T) {
	t.Parallel()
	for own, tc := range map[string]struct {
		managers string
		want     []int
	}{"binpack": {"spread", []int{0, 0, 6}}, "spread": {"binpack", []int{2, 2, 2}}} {
		t.Run(own, func(t *testing.T) {
			t.Parallel()
			c := rig.NewCluster(t, 3, "--strategy", tc.managers)
			for range 6 {
				c.Run("-m 512m -l shoal.strategy=%s", own)
			}
			equal(t, "containers per engine", sortedHoldings(c), tc.want)
			c.TryCreate("-l shoal.strategy=tightest").Refuses(400, "shoal.strategy", "tightest", "binpack")
		})
	}
}

func TestContainerChoosesAStrategyWhereOthersHaveNone(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 3, schedulerConfig(t, "priorities: [{name: strategy, weight: 0}]")...)
	c.Explain("").Has("strategy", "off")
	c.Explain("-l shoal.strategy=binpack").Has("strategy", "binpack")
	for range 6 {
		c.Run("-m 512m -l shoal.strategy=binpack")
	}
	equal(t, "containers per engine", sortedHoldings(c), []int{0, 0, 6})
}

func TestSpreadWarnsOfANodeWithoutTheLabel(t *testing.T) {
	t.Parallel()
	c := labelledCluster(t, "zone", []string{"eu", ""})
	c.TryCreate("-l shoal.spread=zone,node -e constraint:node==n1").Is(201).Has("Warnings", "[]")
	c.TryCreate("-l shoal.spread=zone,node -e constraint:node==n2").Is(201).
		Has("Warnings.#", "1").
		Has("Warnings.0", `shoal.spread: the container is on n2, which has no label "zone" to spread over`)
}

func TestSpreadOverZones(t *testing.T) {
	t.Parallel()
	for strategy, want := range map[string][]int{"spread": {2, 2, 2, 6}, "binpack": {0, 0, 6, 6}} {
		t.Run(strategy, func(t *testing.T) {
			t.Parallel()
			c := unevenZones(t, "--strategy", strategy)
			answers := rig.AtOnce(12, func(int) rig.Answer { return c.TryCreate("-m 256m -l shoal.spread=zone") })
			equal(t, "statuses", statuses(answers), map[int]int{201: 12})
			equal(t, "containers per engine", sortedHoldings(c), want)
			equal(t, "containers in the small zone", c.Holdings()[3], 6)
		})
	}
}

func TestSpreadIsOnlyAWish(t *testing.T) {
	t.Parallel()
	c := unevenZones(t)
	c.Run("-m 8g -e constraint:zone==us")
	for range 3 {
		c.Run("-m 1g -l shoal.spread=zone")
	}
	equal(t, "containers per engine", c.Holdings(), []int{1, 1, 1, 1})
}

func TestGroupSaysWhatIsSpread(t *testing.T) {
	t.Parallel()
	c := labelledCluster(t, "zone", []string{"eu", "us"}, "--strategy", "binpack")
	c.Call("POST /images/busybox/tag?repo=other").Is(201)
	const flags = "-m 256m -l shoal.spread=zone -l shoal.group="
	c.Run("-m 4g -e constraint:node==n1") // so that binpack prefers it
	equal(t, "the node of the first", c.NodeOf(c.Run(flags+"db")), "n1")
	equal(t, "the node of another group with its image", c.NodeOf(c.Run(flags+"web")), "n1")
	equal(t, "the node of its group with another image", c.NodeOf(c.Run(flags+"db other sleep 600")), "n2")
}

func TestComposeServiceAsksToBeSpread(t *testing.T) {
	t.Parallel()
	c := unevenZones(t)
	const service = "-l com.docker.compose.project=p -l com.docker.compose.container-number=%d " +
		"-l com.docker.compose.service="
	c.Run(service+"db -e constraint:node==n1", 1)
	c.Run(service+"db", 2)
	c.Run(service+"db", 3)
	equal(t, "containers per engine, of a service that keeps together", c.Holdings(), []int{3, 0, 0, 0})
	for i := range 4 {
		c.Run(service+"web -l shoal.spread=zone", i+1)
	}
	equal(t, "containers per engine, with one that spreads", c.Holdings(), []int{3, 1, 1, 2})
}

// largeImageCluster has three nodes, and an image of 1 GiB on n2 only.
func largeImageCluster(t *testing.T, flags ...string) *rig.Cluster {
	t.Helper()
	engines := rig.NewEngines(t, 3, simengine.Options{ImageSize: units.GiB})
	engines[1].PreloadImages("large:1")
	return rig.Manage(t, engines, flags...)
}

func TestHavingTheImageOnlyBreaksTies(t *testing.T) {
	t.Parallel()
	c := largeImageCluster(t)
	equal(t, "the node of the first", c.NodeOf(c.Run("large:1")), "n2")
	for range 29 {
		c.Run("large:1")
	}
	equal(t, "containers per engine", c.Holdings(), []int{10, 10, 10})
}

func TestImageLocalityCanBeGivenWeight(t *testing.T) {
	t.Parallel()
	c := largeImageCluster(t, schedulerConfig(t, "priorities: [{name: image-locality, weight: 10}]")...)
	for range 6 {
		c.Run("large:1")
	}
	equal(t, "containers per engine", c.Holdings(), []int{0, 6, 0})
}

func TestMeasuredLoadComesFromTheAgents(t *testing.T) {
	t.Parallel()
	flags := schedulerConfig(t, "priorities: [{name: measured-load, weight: 3}]")
	score := func(c *rig.Cluster) float64 {
		const path = `nodes.0.scores.#(priority=="measured-load")`
		value, err := strconv.ParseFloat(c.Explain("").Has(path+".weight", "3").Get(path+".value"), 64)
		rig.Check(t, err)
		return value
	}
	idle := score(rig.NewCluster(t, 1, flags...)) // it has no agent to ask

	c := rig.NewGossipCluster(t, 1, flags...)
	c.Agents[0].Host.SetLoad(50, 50)
	await.Equal(t, "the score's being below an idle node's", true, func() bool { return score(c) < idle })
}
