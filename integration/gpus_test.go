package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

// labelledCluster has a node for each of the values, which its engine has under key unless it is empty.
func labelledCluster(t *testing.T, key string, values []string, flags ...string) *rig.Cluster {
	t.Helper()
	var engines []*rig.Engine
	for i, value := range values {
		opts := simengine.Options{Name: fmt.Sprint("n", i+1)}
		if value != "" {
			opts.Labels = map[string]string{key: value}
		}
		engines = append(engines, rig.NewEngine(t, opts))
	}
	return rig.Manage(t, engines, flags...)
}

// gpuCluster has a node for each value of the engine label shoal.gpus.
func gpuCluster(t *testing.T, gpus ...string) *rig.Cluster {
	t.Helper()
	return labelledCluster(t, "shoal.gpus", gpus, noRelist...)
}

// devices returns the IDs in the device requests that a container's engine was given.
func devices(c *rig.Cluster, id string) string {
	node := c.NodeOf(id)
	e := c.Engines[slices.IndexFunc(c.Engines, func(e *rig.Engine) bool { return e.Name() == node })]
	return words(e.Direct().Inspect(id).Get("HostConfig.DeviceRequests.#.DeviceIDs|@flatten"))
}

func reservedGPUs(c *rig.Cluster, node string) string { return c.Node(node).Rows["Reserved GPUs"] }

// createWithDevices is a create with these device requests, as JSON.
func createWithDevices(c *rig.Cluster, requests string) rig.Answer {
	return c.Call(`POST /containers/create {"Image":"busybox","HostConfig":{"DeviceRequests":[%s]}}`, requests)
}

func TestTwoGPUsServeTwoContainers(t *testing.T) {
	t.Parallel()
	c := gpuCluster(t, "", "", "2")
	equal(t, "docker info before", reservedGPUs(c, "n3"), "0 / 2")
	for _, device := range []string{"0", "1"} {
		// An engine refuses a count beside IDs.
		c.Engines[2].Direct().Inspect(c.Run("--gpus 1")).
			Has("HostConfig.DeviceRequests.0.DeviceIDs", `["`+device+`"]`).Has("HostConfig.DeviceRequests.0.Count", "0")
	}
	c.TryCreate("--gpus 1").Refuses(503, noFit+"0/3 nodes fit: 2 have no GPU, 1 lacks free GPUs (want 1, most free 0)")
	equal(t, "docker info after", reservedGPUs(c, "n3"), "2 / 2")
	equal(t, "docker info of a node without", reservedGPUs(c, "n1"), "")
}

func TestSmallGPUJobsLeaveAWholeNode(t *testing.T) {
	t.Parallel()
	for _, strategy := range []string{"spread", "binpack"} {
		c := labelledCluster(t, "shoal.gpus", []string{"4", "4"}, "--strategy", strategy)
		runMany(c, 2, "--gpus 1")
		equal(t, "containers per engine under "+strategy, sortedHoldings(c), []int{0, 2})
		c.Run("--gpus 4")
	}
}

func TestRaceForGPUs(t *testing.T) {
	t.Parallel()
	c := gpuCluster(t, "", "3", "2")
	answers := rig.AtOnce(20, func(int) rig.Answer { return c.TryCreate("--gpus 1") })
	equal(t, "statuses", statuses(answers), map[int]int{201: 5, 503: 15})
	var given []string
	for _, entry := range c.List() {
		given = append(given, c.NodeOf(entry.ID)+"/"+devices(c, entry.ID))
	}
	slices.Sort(given)
	equal(t, "the devices", given, []string{"n2/0", "n2/1", "n2/2", "n3/0", "n3/1"})
}

func TestWaysToAskForGPUs(t *testing.T) {
	t.Parallel()
	c := gpuCluster(t, "", "0=GPU-a,1=GPU-b,2=GPU-c")
	for _, tc := range []struct{ gpus, devices, reserved string }{
		{"2", "GPU-a GPU-b", "2 / 3"},
		{"all", "GPU-a GPU-b GPU-c", "3 / 3"},
		{"device=1", "1", "1 / 3"},
		{"device=GPU-c,0", "GPU-c 0", "2 / 3"},
		{"1 --gpus device=0", "GPU-b 0", "2 / 3"},
	} {
		id := c.Run("--gpus %s", tc.gpus)
		equal(t, "the devices of --gpus "+tc.gpus, devices(c, id), tc.devices)
		equal(t, "reserved by --gpus "+tc.gpus, reservedGPUs(c, "n2"), tc.reserved)
		c.Remove(id)
	}

	c.Run("--gpus device=1")
	for _, gpus := range []string{"3", "all", "device=1", "device=GPU-b", "device=7"} {
		c.TryCreate("--gpus %s", gpus).Refuses(503, "lacks free GPUs")
	}
	equal(t, "the devices that were left", devices(c, c.Run("--gpus 2")), "GPU-a GPU-c")
}

func TestComposeReservesGPUs(t *testing.T) {
	t.Parallel()
	c := gpuCluster(t, "", "3")
	const reservation = `{"Driver":"nvidia","Capabilities":[["gpu"]],%s}`
	for _, tc := range [][2]string{{`"DeviceIDs":["1"]`, "1"}, {`"Count":2`, "0 2"}} {
		id := createWithDevices(c, fmt.Sprintf(reservation, tc[0])).Is(201).Get("Id")
		c.Inspect(id).Has("Node.Name", "n2").Has("HostConfig.DeviceRequests.0.Driver", "nvidia")
		equal(t, "the devices for "+tc[0], devices(c, id), tc[1])
	}
	createWithDevices(c, fmt.Sprintf(reservation, `"Count":-1`)).Refuses(503, "want all")
	createWithDevices(c, fmt.Sprintf(reservation, `"Count":1,"DeviceIDs":["1"]`)).Refuses(400, "both Count and DeviceIDs")
}

func TestDeviceRequestsKeepWhatShoalDoesNotKnow(t *testing.T) {
	t.Parallel()
	c := gpuCluster(t, "1")
	const other = `{"Driver":"fpga","Count":3,"Novel":1}`
	id := createWithDevices(c,
		other+`,{"Count":1,"Capabilities":[["gpu","utility"]],"Options":{"a":"b"},"Novel":{"n":9007199254740993}}`).
		Is(201).Get("Id")
	c.Engines[0].Direct().Inspect(id).
		Has("HostConfig.DeviceRequests.0", other).
		Has("HostConfig.DeviceRequests.1.DeviceIDs", `["0"]`).
		Has("HostConfig.DeviceRequests.1.Capabilities", `[["gpu","utility"]]`).
		Has("HostConfig.DeviceRequests.1.Options", `{"a":"b"}`).
		Has("HostConfig.DeviceRequests.1.Novel", `{"n":9007199254740993}`)
}

func TestAgentStatesItsGPUs(t *testing.T) {
	t.Parallel()
	c := rig.NewGossipCluster(t, 0)
	for name, flags := range map[string][]string{"stated": {"--gpus", "GPU-x,GPU-y"}, "withheld": {"--gpus", "none"}} {
		rig.Join(t, c.JoinURL(),
			rig.NewEngine(t, simengine.Options{Name: name, Labels: map[string]string{"shoal.gpus": "8"}}), flags...)
	}
	c.AwaitHealthy(2)
	id := c.Run("--gpus all")
	equal(t, "the node and devices", c.NodeOf(id)+" "+words(c.Inspect(id).Get("Node.GPUs")), "stated GPU-x GPU-y")
	c.TryCreate("--gpus 1").Refuses(503, "1 has no GPU", "1 lacks free GPUs")
}

func TestWrongGPULabelIsReported(t *testing.T) {
	t.Parallel()
	c := gpuCluster(t, "plenty")
	c.AwaitLog("its label shoal.gpus is wrong")
	c.TryCreate("--gpus 1").Refuses(503, "has no GPU")
}

func TestGPUAssignmentsSurviveTheManager(t *testing.T) {
	t.Parallel()
	c := gpuCluster(t, "3")
	c.Run("--gpus 1")
	middle := c.Run("--gpus 1")
	c.Create("--gpus 1")
	c.Remove(middle)
	c.Stop()
	c.Start()
	equal(t, "the device that was left", devices(c, c.Run("--gpus 1")), "1")
	c.TryCreate("--gpus 1").Refuses(503, "lacks free GPUs")
}

func TestExitedContainerGivesUpItsGPU(t *testing.T) {
	t.Parallel()
	c := gpuCluster(t, "2")
	c.Run("--name first --gpus 1")
	c.Call("POST /containers/first/restart").Is(204)
	rig.Check(t, c.Engines[0].Exit("first", 0))
	await.Equal(t, "reserved GPUs", "0 / 2", func() string { return reservedGPUs(c, "n1") })

	equal(t, "the device that leaves the first's free", devices(c, c.Run("--gpus 1")), "1")
	equal(t, "the last device", devices(c, c.Run("--name taker --gpus 1")), "0")
	for _, verb := range []string{"start", "restart"} {
		c.Call("POST /containers/first/%s", verb).Refuses(409, "first", "has taken its GPU 0")
	}

	c.Call("POST /containers/taker/stop").Is(204)
	c.Call("POST /containers/first/start").Is(204)
	c.Call("POST /containers/taker/start").Refuses(409, "has taken its GPU 0")
	equal(t, "reserved GPUs", reservedGPUs(c, "n1"), "2 / 2")
}

func TestGPUIsHeldWhileItsContainerStarts(t *testing.T) {
	t.Parallel()
	c := gpuCluster(t, "1")
	for _, name := range []string{"one", "two"} {
		c.Call("POST /containers/%s/stop", c.Run("--name %s --gpus 1", name)).Is(204)
	}
	e := c.Engines[0]
	starts := e.Requests(simengine.ContainerStart)
	e.Hang(simengine.ContainerStart)
	start := rig.InBackground(t, func() rig.Answer { return c.Call("POST /containers/one/start") })
	await.Equal(t, "starts at the engine", starts+1, func() int { return e.Requests(simengine.ContainerStart) })

	c.Call("POST /containers/two/start").Refuses(409, "has taken its GPU 0")
	c.TryCreate("--gpus 1").Refuses(503, "lacks free GPUs")
	e.Resume()
	start().Is(204)
}

func TestGPUTakenOnTheEngineCounts(t *testing.T) {
	t.Parallel()
	c := gpuCluster(t, "3")
	c.Engines[0].Direct().Run("--gpus 1") // an engine hands out its first ones
	c.Engines[0].Direct().Run("--gpus device=2")
	await.Equal(t, "reserved GPUs", "2 / 3", func() string { return reservedGPUs(c, "n1") })
	equal(t, "the device that was left", devices(c, c.Run("--gpus 1")), "1")
}

// It changes PATH, so it does not run beside others.
func TestGPUsAreOfferedOnceTheirDriverLoads(t *testing.T) {
	skipIfShort(t)
	dir := t.TempDir()
	t.Setenv("PATH", dir)
	script := "#!/bin/sh\n[ -e " + dir + "/loaded ] && echo '0, GPU-a, Disabled'"
	rig.Check(t, os.WriteFile(filepath.Join(dir, "nvidia-smi"), []byte(script), 0o700))
	c := rig.NewGossipCluster(t, 1)
	c.TryCreate("--gpus 1").Is(503)

	rig.Check(t, os.WriteFile(filepath.Join(dir, "loaded"), nil, 0o600))
	await.Equal(t, "the node that would be chosen", "n1", func() string { return c.Explain("--gpus 1").Get("node") })
	c.Run("--gpus 1")
}
