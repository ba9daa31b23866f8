package integration

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

// identities returns the name of each node by its ID.
func identities(m *rig.Manager) map[string]string {
	names := map[string]string{}
	for _, node := range m.Nodes() {
		names[node.Rows["ID"]] = node.Name
	}
	return names
}

func TestAgentsMayStartBeforeTheManager(t *testing.T) {
	t.Parallel()
	m := rig.NewManager(t)
	url := m.JoinURL()
	for _, engine := range rig.NewEngines(t, 3, simengine.Options{}) {
		rig.Join(t, url, engine).AwaitLog("will keep trying")
	}
	m.Start()
	m.AwaitHealthy(3)

	var addrs []string
	for _, node := range m.Nodes() {
		addrs = append(addrs, node.Addr)
	}
	listed := strings.Fields(rig.Shoal(t, "list", url).Output())
	equal(t, "shoal list", slices.Sorted(slices.Values(listed)), slices.Sorted(slices.Values(addrs)))
}

func TestManagerRestartLosesNothing(t *testing.T) {
	t.Parallel()
	c := rig.NewGossipCluster(t, 3)
	c.Run("--name web -e constraint:node==n2")
	before := identities(c.Manager)

	c.Stop()
	c.Engines[2].Direct().Run("--name meanwhile")
	c.Start()
	c.AwaitHealthy(3)

	equal(t, "the nodes", identities(c.Manager), before)
	equal(t, "the list", c.Names(), "meanwhile web")
	equal(t, "the node of web", c.NodeOf("web"), "n2")
}

func TestAgentKeepsItsIdentity(t *testing.T) {
	t.Parallel()
	for name, move := range map[string]bool{"at the same address": false, "at a new address": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := rig.NewGossipCluster(t, 2)
			agent := c.Agents[0]
			c.Run("--name web -e constraint:node==n1")
			before := identities(c.Manager)

			agent.Stop()
			c.AwaitHealthy(1)
			if move {
				agent.Gossip = rig.NewAddress(t)
			}
			agent.Start()
			c.AwaitHealthy(2)

			equal(t, "the nodes", identities(c.Manager), before)
			c.Inspect("web").Has("Node.Name", "n1").Has("Node.IP", agent.Gossip.Addr().String())
		})
	}
}

func TestManagerAtANewAddressFindsItsAgents(t *testing.T) {
	t.Parallel()
	c := rig.NewGossipCluster(t, 2)
	before := identities(c.Manager)
	c.Stop()
	c.Gossip = rig.NewAddress(t)
	c.Start()
	c.AwaitHealthy(2)
	equal(t, "the nodes", identities(c.Manager), before)
}

func TestLabelsOfAnySize(t *testing.T) {
	t.Parallel()
	large := strings.Repeat("x", 100_000) // gossip's own limit is 512 bytes
	c := rig.NewGossipCluster(t, 1)
	engine := rig.NewEngine(t, simengine.Options{Name: "wordy", Labels: map[string]string{"engine": large}})
	rig.Join(t, c.JoinURL(), engine, "--label", "agent="+large, "--label", "zone=eu")
	c.AwaitHealthy(2)

	inspect := c.Inspect(c.Create("-e constraint:zone==eu")).Has("Node.Name", "wordy")
	for _, key := range []string{"engine", "agent"} {
		equal(t, "the length of label "+key, len(inspect.Get("Node.Labels."+key)), len(large))
	}
}

func TestLabelsChangeWithTheAgentAlone(t *testing.T) {
	t.Parallel()
	c := rig.NewGossipCluster(t, 1)
	c.TryCreate("-e constraint:zone==eu").Is(503)
	agent := c.Agents[0]
	agent.Stop()
	agent.Args = []string{"--label", "zone=eu"}
	agent.Start()
	await.Equal(t, "the status of a create", 201, func() int { return c.TryCreate("-e constraint:zone==eu").Status })
}

func TestFileIsReloaded(t *testing.T) {
	t.Parallel()
	engines := rig.NewEngines(t, 2, simengine.Options{})
	n1, n2 := engines[0].Addr.String(), engines[1].Addr.String()
	file := filepath.Join(t.TempDir(), "engines")
	write := func(lines ...string) {
		t.Helper()
		rig.Check(t, os.WriteFile(file+".new", []byte(strings.Join(lines, "\n")), 0o600))
		rig.Check(t, os.Rename(file+".new", file))
	}
	m := rig.NewManager(t, "file://"+file, "--heartbeat", "20ms")
	m.Start()

	write("# the file came after the manager", n1)
	m.AwaitHealthy(1)
	m.Run("--name web")
	write(n1, n2+" # new")
	m.AwaitHealthy(2)

	write(n2, "no port")
	m.AwaitLog("line 2")
	equal(t, "nodes after a bad line", len(m.Nodes()), 2)

	write(n2)
	await.Equal(t, "nodes", 1, func() int { return len(m.Nodes()) })
	await.Equal(t, "the list", "", func() string { return m.Names() })
	await.Equal(t, "streams to the engine that left", 0, engines[0].OpenStreams)
	equal(t, "the state of its container", engines[0].Containers()[0].State, "running")
	equal(t, "the node that now has the name", m.NodeOf(m.Run("--name web")), "n2")
}
