package integration

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// reporting has an engine give further fields in its info, each followed by its encoded value.
func reporting(e *rig.Engine, fields ...string) {
	e.Distort(simengine.Info, func(answer string) string {
		info := rawjson.From(gjson.Parse(answer))
		for i := 0; i < len(fields); i += 2 {
			info.Set(fields[i], fields[i+1])
		}
		return info.String()
	})
}

// createWithHost is a create with these members in its HostConfig, and this environment.
func createWithHost(c *rig.Cluster, host string, env ...string) rig.Answer {
	return c.Call(`POST /containers/create {"Image":"busybox","Cmd":["sleep","infinity"],"Env":%s,"HostConfig":{%s}}`,
		rawjson.Encode(env), host)
}

func TestContainerGoesToTheNodeThatHasWhatItNames(t *testing.T) {
	t.Parallel()
	engines := append(rig.NewEngines(t, 2, simengine.Options{}), rig.NewEngine(t, simengine.Options{Name: "n3", CPUs: 16}))
	reporting(engines[2], "Runtimes", `{"sandbox":{}}`,
		"DiscoveredDevices", `[{"Source":"cdi","ID":"example.com/card=one"}]`,
		"Plugins", `{"Log":["journald"],"Volume":["local","nas:latest"]}`,
		"SecurityOptions", `["name=apparmor"]`, "PidsLimit", "true")
	c := rig.Manage(t, engines)
	c.Run("-e constraint:node==n3")
	for _, host := range []string{
		`"Runtime":"sandbox"`,
		`"DeviceRequests":[{"Driver":"cdi","DeviceIDs":["example.com/card=one"]}]`,
		`"LogConfig":{"Type":"journald"}`,
		`"VolumeDriver":"nas"`,
		`"SecurityOpt":["apparmor=strict"]`,
		`"PidsLimit":100`,
		`"CpusetCpus":"0,12-15"`,
	} {
		equal(t, "the node for "+host, c.NodeOf(createWithHost(c, host).Is(201).Get("Id")), "n3")
	}
	createWithHost(c, `"Runtime":"sandbox"`, "constraint:node!=n3").Refuses(503, "2 lacked runtime sandbox")
}

func TestCreateLooksFurtherForAPluginThatEnginesDoNotList(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 3)
	refuseCalls("/containers/create", 400, "logger: no log driver named 'loki' is registered", c.Engines[:2]...)
	equal(t, "the node",
		c.NodeOf(createWithHost(c, `"LogConfig":{"Type":"loki"}`, "constraint:node!=~n3").Is(201).Get("Id")), "n3")
	createWithHost(c, `"LogConfig":{"Type":"loki"}`, "constraint:node!=n3").Refuses(400, "no log driver named")
	c.AwaitHealthy(3)
}

func TestNetworkMovesOnlyToANodeWithItsDriver(t *testing.T) {
	t.Parallel()
	engines := rig.NewEngines(t, 2, simengine.Options{})
	reporting(engines[1], "Plugins", `{"Network":["host","null"],"Volume":["local"]}`)
	c := rig.Manage(t, engines)
	c.Call(`POST /networks/create {"Name":"back","Driver":"bridge"}`).Is(201)
	equal(t, "the node", c.NodeOf(c.Create("--network back -e constraint:node==~n2")), "n1")
}

func TestEveryWayToAGPUIsCounted(t *testing.T) {
	t.Parallel()
	e := rig.NewEngine(t, simengine.Options{Name: "n1", Labels: map[string]string{"shoal.gpus": "1"}})
	c := rig.Manage(t, []*rig.Engine{e})
	for _, host := range []string{
		`"DeviceRequests":[{"Count":1,"Capabilities":[["compute","utility"]]}]`,
		`"DeviceRequests":[{"Driver":"amd","Count":1,"Capabilities":[["gpu"]]}]`,
		`"DeviceRequests":[{"Driver":"nvidia.cdi","Count":-1}]`,
		`"DeviceRequests":[{"Driver":"nvidia.runtime-hook","DeviceIDs":["0"]}]`,
		`"DeviceRequests":[{"Driver":"nvidia","DeviceIDs":["nvidia.com/gpu=0"]}]`,
		`"DeviceRequests":[{"Driver":"cdi","DeviceIDs":["amd.com/gpu=all"]}]`,
		`"Devices":[{"PathOnHost":"/dev/nvidia0"}]`,
		`"Runtime":"nvidia"`,
		`"DeviceRequests":[{"Driver":"nvidia"}]`,
		`"DeviceRequests":[{"Driver":"nvidia","Count":1}],"Devices":[{"PathOnHost":"/dev/nvidia0"}]`,
	} {
		const visible = "NVIDIA_VISIBLE_DEVICES=0"
		id := createWithHost(c, host, visible).Is(201).Get("Id")
		equal(t, "reserved by "+host, reservedGPUs(c, "n1"), "1 / 1")
		createWithHost(c, host, visible).Refuses(503, "lacks free GPUs")
		c.Remove(id)
	}
}

func TestDefaultRuntimeDoesNotHandOutATakenGPU(t *testing.T) {
	t.Parallel()
	engines := rig.NewEngines(t, 2, simengine.Options{Labels: map[string]string{"shoal.gpus": "1"}})
	reporting(engines[0], "DefaultRuntime", `"nvidia"`)
	c := rig.Manage(t, engines)
	for _, n := range []string{"n1", "n2"} {
		c.Run("--gpus 1 -e constraint:node==%s", n)
	}
	c.TryCreate("-e NVIDIA_VISIBLE_DEVICES=all -e constraint:node==n1").Refuses(503, "GPU that the environment names")
	c.Create("-e NVIDIA_VISIBLE_DEVICES=all -e constraint:node==n2")
}

func TestGPUsOfAnImageCountUnlessTheRequestNamesItsOwn(t *testing.T) {
	t.Parallel()
	e := rig.NewEngine(t, simengine.Options{Name: "n1", Labels: map[string]string{"shoal.gpus": "0=GPU-a,1=GPU-b"}})
	reporting(e, "DefaultRuntime", `"nvidia"`)
	e.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		if inspect, _ := path.Match("/*/images/*/json", r.URL.Path); !inspect {
			return false
		}
		answer := httptest.NewRecorder()
		e.ServeHTTP(answer, r)
		fmt.Fprint(w, strings.Replace(answer.Body.String(), `"Config":{`,
			`"Config":{"Env":["NVIDIA_VISIBLE_DEVICES=all"],`, 1))
		return true
	})
	c := rig.Manage(t, []*rig.Engine{e})
	first := c.Run("--gpus 1")
	equal(t, "reserved by --gpus 1", reservedGPUs(c, "n1"), "1 / 2")
	c.TryCreate("").Refuses(503, "GPU that the environment names")
	c.Run("-e NVIDIA_VISIBLE_DEVICES=void")
	c.Remove(first)

	const withFile = `"DeviceRequests":[{"Driver":"nvidia","DeviceIDs":["GPU-a"]}],` +
		`"Devices":[{"PathOnHost":"/dev/nvidia%d"}]`
	for index, want := range []string{"1 / 2", "2 / 2"} {
		id := createWithHost(c, fmt.Sprintf(withFile, index)).Is(201).Get("Id")
		equal(t, "reserved by a request and a device file", reservedGPUs(c, "n1"), want)
		c.Remove(id)
	}
}

func TestContainerThatItsEngineWillRestartKeepsItsRoom(t *testing.T) {
	t.Parallel()
	c := gpuCluster(t, "1")
	const needs = `"Memory":1073741824,"PortBindings":{"80/tcp":[{"HostPort":"80"}]},` +
		`"DeviceRequests":[{"Driver":"nvidia","Count":1}]`
	for policy, want := range map[string]string{
		"always": "1 / 1, 1 GiB", "on-failure": "1 / 1, 1 GiB", "unless-stopped": "0 / 1, 0 B",
	} {
		id := createWithHost(c, fmt.Sprintf(`%s,"RestartPolicy":{"Name":%q}`, needs, policy)).Is(201).Get("Id")
		c.Call("POST /containers/%s/start", id).Is(204)
		c.Call("POST /containers/%s/stop", id).Is(204)
		equal(t, "reserved under "+policy, reservedGPUs(c, "n1")+", "+c.ReservedMemory("n1"), want)
		c.Remove(c.Run("-p 80:80"))
		c.Call("POST /containers/%s/start", id).Is(204)
		c.Remove(id)
	}

	c.Call("POST /containers/%s/stop", c.Run("--name first --gpus 1")).Is(204)
	c.Run("--gpus 1")
	c.Call(`POST /containers/first/update {"RestartPolicy":{"Name":"always"}}`).Refuses(409, "has taken its GPU 0")
}

func TestSharesAreAWeight(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 1)
	c.Inspect(c.Run("--cpu-shares 5")).Has("HostConfig.CpuShares", "5")
	equal(t, "reserved", c.Node("n1").Rows["Reserved CPUs"], "0 / 4")
}

func TestHostConfigAtTheTopLevelIsCounted(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 1)
	const create = `POST /containers/create {"Image":"busybox",%s}`
	id := c.Call(create, `"memory":6442450944,"PortBindings":{"80/tcp":[{"HostPort":"80"}]},"Cpuset":"1"`).
		Is(201).Get("Id")
	c.Inspect(id).Has("HostConfig.Memory", "6442450944").Has("HostConfig.CpusetCpus", "1").Has("Config.memory", "")
	c.TryCreate("-p 80:80").Refuses(503, "port 80")
	c.Call(create, `"Memory":6442450944,"HostConfig":{"Memory":0}`).Refuses(503, "lacks memory")

	// Beside a HostConfig, an engine reads only a few fields, and only where that has none.
	id = c.Call(create, `"Memory":6442450944,"Privileged":true,"HostConfig":{"Memory":16777216}`).Is(201).Get("Id")
	c.Inspect(id).Has("HostConfig.Memory", "16777216").Has("HostConfig.Privileged", "false")
}

func TestPlatformVariantIsAFilter(t *testing.T) {
	t.Parallel()
	c := labelledCluster(t, "shoal.platforms", []string{"linux/arm/v6", "linux/arm/v7"})
	await.Equal(t, "the refusal of n1", true, func() bool {
		return strings.Contains(c.Explain("--platform linux/arm/v7").Is(200).Body, "cannot run platform linux/arm/v7")
	})
}
