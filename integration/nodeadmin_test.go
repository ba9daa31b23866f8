package integration

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/docker/docker/api/types/swarm"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

// updateNode is docker node update. The labels are JSON.
func updateNode(c *rig.Client, node, availability, labels string) rig.Answer {
	version := c.Call("GET /nodes/%s", node).Is(200).Get("Version.Index")
	return c.Call(`POST /nodes/%s/update?version=%s {"Availability":%q,"Labels":%s}`, node, version, availability, labels)
}

func listedNodes(t *testing.T, c *rig.Client, filter ...string) string {
	t.Helper()
	nodes, err := c.Docker.NodeList(t.Context(), swarm.NodeListOptions{Filters: rig.Filters(filter...)})
	rig.Check(t, err)
	var names []string
	for _, n := range nodes {
		names = append(names, n.Description.Hostname)
	}
	return strings.Join(slices.Sorted(slices.Values(names)), " ")
}

func TestNodesAreListedAndInspected(t *testing.T) {
	t.Parallel()
	m := rig.NewManager(t, "--engine", rig.NewEngine(t, simengine.Options{Name: "boss"}).URL())
	m.Start()
	rig.Join(t, m.JoinURL(), rig.NewEngine(t, simengine.Options{Name: "n1", Labels: map[string]string{"disk": "ssd"}}))
	n2 := rig.Join(t, m.JoinURL(), rig.NewEngine(t, simengine.Options{Name: "n2"}))
	m.AwaitHealthy(3)
	updateNode(m.Client, "n2", "active", `{"zone":"eu"}`).Is(200)
	id := m.Node("n1").Rows["ID"]

	for filter, want := range map[string]string{
		"membership=accepted": "boss n1 n2", "role=manager": "boss", "role=worker": "n1 n2",
		"name=n": "n1 n2", "id=" + id[:12]: "n1",
		"label=disk=ssd": "n1", "label=zone": "", "node.label=zone=eu": "n2", "node.label=disk": "",
	} {
		equal(t, filter, listedNodes(t, m.Client, filter), want)
	}
	m.Call(`GET /nodes?filters={"colour":{"red":true}}`).Refuses(400, "colour")

	for _, ref := range []string{"n1", id, id[:12]} {
		m.Call("GET /nodes/%s", ref).Is(200).Has("ID", id).Has("Status.State", "ready").Has("Spec.Availability", "active").
			Has("Description.Resources.NanoCPUs", "4000000000").Has("Description.Engine.Labels.disk", "ssd").
			Has("ManagerStatus", "")
	}
	m.Call("GET /nodes/absent").Refuses(404, "node absent not found")
	n2.Stop()
	await.Equal(t, "the state of n2", "down", func() string { return m.Call("GET /nodes/n2").Get("Status.State") })
}

func TestBadNodeUpdatesChangeNothing(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 1)
	answers := rig.AtOnce(10, func(int) rig.Answer {
		return c.Call(`POST /nodes/n1/update?version=1 {"Availability":"pause"}`)
	})
	equal(t, "updates of one version", statuses(answers), map[int]int{200: 1, 409: 9})

	for request, complaint := range map[string]string{
		`version=2 {"Availability":"active","Role":"manager"}`:       "shoal token --manager",
		`version=2 {"Availability":"active","Name":"other"}`:         "host name",
		`version=2 {"Availability":"asleep"}`:                        "active, pause or drain",
		`version=2 {"Availability":"active","Labels":{"node":"n9"}}`: "the node's name",
		`version=2 {"Availability":7}`:                               "invalid JSON",
		`version=x {"Availability":"active"}`:                        "invalid node version",
	} {
		c.Call("POST /nodes/n1/update?%s", request).Refuses(400, complaint)
	}
	c.Call("DELETE /nodes/n1?force=1").Refuses(400, "list or file")
	c.Call("GET /nodes/n1").Has("Version.Index", "2").Has("Spec.Availability", "pause")
}

func TestNodeSettingsReachEveryManagerAndLast(t *testing.T) {
	t.Parallel()
	c := rig.NewManagedCluster(t, 2, 3)
	_, replicas := c.Roles()
	replica := replicas[0].Client
	for _, zone := range []string{"us", "eu"} {
		updateNode(replica, "n3", "active", `{"zone":"`+zone+`"}`).Is(200)
		equal(t, "the node in "+zone, replica.NodeOf(replica.Create("-e constraint:zone==%s", zone)), "n3")
	}
	updateNode(replica, "n1", "pause", "{}").Is(200)
	updateNode(replica, "n2", "drain", "{}").Is(200)

	inForce := func() {
		t.Helper()
		for _, m := range c.Managers() { // docker info is each manager's own view
			await.Equal(t, "the settings", "pause drain true", func() string {
				labelled := strings.Contains(m.Node("n3").Rows["Labels"], "zone=eu")
				return fmt.Sprintf("%s %s %t", m.Node("n1").Rows["Availability"], m.Node("n2").Rows["Availability"], labelled)
			})
			m.TryCreate("-e constraint:zone==us").Refuses(503, noFit)
			equal(t, "the only active node", m.NodeOf(m.Create("")), "n3")
		}
	}
	inForce()
	both := c.Managers()
	for _, m := range both {
		m.Stop()
	}
	for _, m := range both {
		m.Start()
	}
	c.Primary().AwaitHealthy(3)
	inForce()

	updateNode(c.Client, "n2", "active", "{}").Is(200)
	c.Create("-e constraint:node==n2")
}

func TestNodeIsTakenOutForMaintenance(t *testing.T) {
	t.Parallel()
	c := rig.NewGossipCluster(t, 2)
	digestUploads(c.Engines)
	updateNode(c.Client, "n1", "pause", "{}").Is(200)
	c.Run("--name old")
	c.Call("POST /build").Is(200).Has("node", "n2")
	updateNode(c.Client, "n1", "active", "{}").Is(200)

	updateNode(c.Client, "n2", "pause", "{}").Is(200)
	avoided := func(runs int) {
		t.Helper()
		for range runs {
			c.Run("")
		}
		equal(t, "containers on n2", c.Holdings()[1], 1)
		c.Call("POST /build").Is(200).Has("node", "n1")
		c.TryCreate("-e constraint:node==n2").Refuses(503, noFit)
		exec := c.Call(`POST /containers/old/exec {"Cmd":["echo","hi"],"AttachStdout":true}`).Is(201).Get("Id")
		equal(t, "exec", c.Hijack(rig.WithUpgrade, "POST /exec/%s/start {}", exec).Converse("").Stdout(), "hi\n")
	}
	avoided(20)

	c.Agents[1].Stop()
	c.AwaitHealthy(1)
	c.Agents[1].Start()
	c.AwaitHealthy(2)
	avoided(2)

	updateNode(c.Client, "n2", "active", `{"kernel":"new"}`).Is(200)
	equal(t, "the node with the new label", c.NodeOf(c.Run("-e constraint:kernel==new")), "n2")
}

func TestRemovedNodeStaysOut(t *testing.T) {
	t.Parallel()
	c := rig.NewManagedCluster(t, 2, 3)
	c.Run("--name web -e constraint:node==n2")
	c.Call("DELETE /nodes/n2").Refuses(409, "not down", "--force")
	c.Call("DELETE /nodes/n2?force=1").Is(200)
	c.Agents[2].Stop()
	c.Primary().AwaitState("n3", rig.Unhealthy)
	await.Equal(t, "the removal of a node that is down", 200, func() int { return c.Call("DELETE /nodes/n3").Status })
	equal(t, "the list", c.Names(), "")
	equal(t, "the container that it held", c.Engines[1].Containers()[0].State, "running")

	// Gossip has told of the old keys by the time it tells of a new one that came later.
	c.Agents[2].Start()
	await.Equal(t, "agents in gossip", 3, func() int {
		return len(strings.Fields(rig.Shoal(t, "list", c.JoinURL()).Output()))
	})
	rig.Join(t, c.JoinURL(), c.Engines[1])
	for _, m := range c.Managers() {
		await.Equal(t, "the nodes", "n1 n2", func() string {
			var names []string
			for _, n := range m.Nodes() {
				names = append(names, n.Name)
			}
			return strings.Join(names, " ")
		})
		m.AwaitHealthy(2)
	}
	equal(t, "the node of web, under its new key", c.NodeOf("web"), "n2")
}
