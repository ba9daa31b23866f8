package integration

import (
	"strings"
	"testing"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

// The tests here show each difference from both sides: without --classic, and with it.
func bothModes[T any](t *testing.T, n int, shoal, classic T, observe func(*testing.T, *rig.Cluster) T) {
	t.Helper()
	t.Parallel()
	equal(t, "by default", observe(t, rig.NewCluster(t, n)), shoal)
	equal(t, "with --classic", observe(t, rig.NewCluster(t, n, "--classic")), classic)
}

func TestClassicTakesAnySharesForCPUs(t *testing.T) {
	bothModes(t, 1, 201, 503, func(_ *testing.T, c *rig.Cluster) int {
		return c.Call(`POST /containers/create {"Image":"busybox","HostConfig":{"CpuShares":512}}`).Status
	})
}

func TestClassicReadsSharesBackAndDoesNotWarn(t *testing.T) {
	// 512 of 1024 shares are half of the engine's 4 CPUs, and the create asks for one more.
	bothModes(t, 1, "0 / 4, 0 warnings", "3 / 4, 0 warnings", func(t *testing.T, c *rig.Cluster) string {
		c.Engines[0].Direct().
			Call(`POST /containers/create?name=direct {"Image":"busybox","HostConfig":{"CpuShares":512}}`).Is(201)
		await.Equal(t, "containers", 1, func() int { return len(c.List()) })
		created := c.Call(`POST /containers/create {"Image":"busybox","HostConfig":{"CpuShares":1}}`).Is(201)
		return c.Node("n1").Rows["Reserved CPUs"] + ", " + created.Get("Warnings.#") + " warnings"
	})
}

func TestClassicReservesTheMemoryLimit(t *testing.T) {
	bothModes(t, 1, "128 MiB", "1 GiB", func(_ *testing.T, c *rig.Cluster) string {
		c.Run("-m 1g --memory-reservation 128m")
		return c.ReservedMemory("n1")
	})
}

func TestClassicLetsAnExitedContainerHoldEverything(t *testing.T) {
	bothModes(t, 1, []int{201, 201}, []int{503, 503}, func(_ *testing.T, c *rig.Cluster) []int {
		c.Call("POST /containers/%s/stop", c.Run("-m 6g -p 8080:80")).Is(204)
		return []int{c.TryCreate("-m 6g").Status, c.TryCreate("-p 8080:80").Status}
	})
}

func TestClassicMeetsAllSoftExpressionsOrNone(t *testing.T) {
	// Without the soft expressions, spread chooses n2, which has fewer containers.
	bothModes(t, 2, "n1 n1", "n2 n1", func(_ *testing.T, c *rig.Cluster) string {
		c.Run("-e constraint:node==n1")
		c.Run("-e constraint:node==n1")
		partly := c.Run("-e constraint:node==~n1 -e constraint:zone==~mars")
		wholly := c.Run("-e constraint:node==~n1 -e constraint:zone!=~mars")
		return c.NodeOf(partly) + " " + c.NodeOf(wholly)
	})
}

func TestClassicCountsExitedContainers(t *testing.T) {
	bothModes(t, 2, map[string]int{"n1": 1, "n2": 1}, map[string]int{"n2": 2},
		func(_ *testing.T, c *rig.Cluster) map[string]int {
			for range 2 {
				c.Call("POST /containers/%s/stop", c.Run("-e constraint:node==n1")).Is(204)
			}
			return runMany(c, 2, "")
		})
}

func TestClassicDoesNotPackGPUs(t *testing.T) {
	t.Parallel() // TestSmallGPUJobsLeaveAWholeNode has the other side.
	c := labelledCluster(t, "shoal.gpus", []string{"4", "4"}, "--classic")
	equal(t, "jobs of one GPU", runMany(c, 2, "--gpus 1"), map[string]int{"n1": 1, "n2": 1})
	c.TryCreate("--gpus 4").Refuses(503, "lack free GPUs")
}

func TestClassicListsNamesWithTheirNode(t *testing.T) {
	bothModes(t, 1, "/web data back", "/n1/web,/web n1/data n1/back", func(_ *testing.T, c *rig.Cluster) string {
		c.Call(`POST /networks/create {"Name":"back"}`).Is(201)
		c.Call(`POST /containers/create?name=web {"Image":"busybox","HostConfig":{"Binds":["data:/d"],` +
			`"NetworkMode":"back"}}`).Is(201)
		for _, path := range []string{"/containers/n1/web/json", "/volumes/n1/data", "/networks/n1/back"} {
			c.Call("GET %s", path).Is(200)
		}
		return strings.Join(c.List()[0].Names, ",") + " " + c.Call("GET /volumes").Get("Volumes.0.Name") + " " +
			c.Call(`GET /networks?filters={"type":["custom"]}`).Get("0.Name")
	})
}

func TestCPUSharesAsCPUsSurviveARestart(t *testing.T) {
	t.Parallel()
	c := rig.Manage(t, rig.NewEngines(t, 1, simengine.Options{CPUs: 3}), "--classic")
	id := c.Call(`POST /containers/create {"Image":"busybox","HostConfig":{"CpuShares":1}}`).Is(201).Get("Id")
	c.Engines[0].Direct().Inspect(id).Has("HostConfig.CpuShares", "342") // 1024 / 3, rounded up
	c.Inspect(id).Has("HostConfig.CpuShares", "1")
	c.Stop()
	c.Start()
	c.AwaitHealthy(1)
	equal(t, "reserved", c.Node("n1").Rows["Reserved CPUs"], "1 / 3")
}
