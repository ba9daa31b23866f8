package integration

import (
	"strings"
	"testing"

	"github.com/docker/docker/api/types/swarm"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

func TestClassicsFlagsThatDoWorkAreAccepted(t *testing.T) {
	t.Parallel()
	api, engines := rig.NewAddress(t), rig.NewEngines(t, 2, simengine.Options{})
	line := "--log-level info manage -H " + api.String() + " --strategy binpacking -f health --filter=constraint" +
		" --cluster-opt swarm.overcommit=0.5 --heartbeat 60s --cors"
	manager := rig.Shoal(t,
		append(strings.Fields(line), rig.NodesURL(engines...), "--data-dir", rig.NewDir(t), "--gateway", "off")...)
	manager.AwaitLog("Serving the Docker API")
	client := rig.Dial(t, "tcp://"+api.String(), nil)
	client.AwaitHealthy(2)
	equal(t, "the strategy", client.Status("Strategy"), "binpack")
	equal(t, "warnings", strings.Count(manager.Log(), "level=warning"), 0)

	_, stderr := failingCommand(t, "manage", "-H", ":4000", rig.NodesURL(engines...), "--data-dir", rig.NewDir(t))
	wantPrinted(t, stderr, "--insecure", "shoal context create")
	_, stderr = failingCommand(t, "manage", "--replication", rig.NodesURL(engines...))
	wantPrinted(t, stderr, "unknown flag: --replication")
}

func TestClassicsContainersAreAdopted(t *testing.T) {
	t.Parallel()
	engines := []*rig.Engine{
		rig.NewEngine(t, simengine.Options{Name: "n1", Labels: map[string]string{"disk": "ssd"}}),
		rig.NewEngine(t, simengine.Options{Name: "n2"}),
		rig.NewEngine(t, simengine.Options{Name: "n3", CPUs: 8, Labels: map[string]string{"disk": "ssd"}}),
	}
	// What Classic sent to a node of four CPUs for -c 2 -m 1g -e constraint:disk==ssd -e reschedule:on-node-failure.
	swarmID := strings.Repeat("c1", 32)
	engines[0].Direct().Call(`POST /containers/create?name=web {"Image":"busybox","Cmd":["sleep","1000"],`+
		`"HostConfig":{"CpuShares":512,"Memory":1073741824},"Labels":{"com.docker.swarm.id":%q,`+
		`"com.docker.swarm.constraints":"[\"disk==ssd\",\"ostype==linux\"]","com.docker.swarm.affinities":"[]",`+
		`"com.docker.swarm.reschedule-policies":"[\"on-node-failure\"]"}}`, swarmID).Is(201)
	engines[0].Direct().Call("POST /containers/web/start").Is(204)
	c := rig.Manage(t, engines)
	reserved := func(node string) string { return c.Node(node).Rows["Reserved CPUs"] + ", " + c.ReservedMemory(node) }

	equal(t, "the node, by Swarm ID", c.NodeOf(swarmID[:12]), "n1")
	equal(t, "reserved on n1", reserved("n1"), "2 / 4, 1 GiB")
	c.Call("GET /shoal/v1/status").Has("held.#.container", `["web"]`)

	commandOn(t, c.Manager, "adopt", "web").Output()
	setNodeSpec(t, c.Manager, "n1", swarm.NodeAvailabilityDrain, nil)
	await.Equal(t, "its node, by Swarm ID", "n3", func() string {
		return c.Call("GET /containers/%s/json", swarmID).Get("Node.Name")
	})
	equal(t, "reserved on n3", reserved("n3"), "2 / 8, 1 GiB")
}

func TestSharesOfShoalsOwnContainersStayAWeight(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 1)
	c.Call(`POST /containers/create {"Image":"busybox","HostConfig":{"CpuShares":512}}`).Is(201)
	c.Call(`POST /containers/create {"Image":"busybox","HostConfig":{"CpuShares":512},` +
		`"Labels":{"com.docker.swarm.id":"brought-along"}}`).Is(201)
	c.Call(`POST /containers/%s/update {"CpuShares":512}`, c.Run("")).Is(200)
	equal(t, "reserved", c.Node("n1").Rows["Reserved CPUs"], "0 / 4")
}
