package integration

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
)

func networkList(c *rig.Cluster, filter ...string) string {
	return words(c.Call("GET /networks%s", filtered(filter...)).Is(200).Get("#.Name"))
}

// nodesWithNetwork returns the engines that have a network, by their own account.
func nodesWithNetwork(c *rig.Cluster, name string) string {
	var nodes []string
	for _, e := range c.Engines {
		if slices.Contains(e.Networks(), name) {
			nodes = append(nodes, e.Name())
		}
	}
	return strings.Join(nodes, " ")
}

// newNetwork returns a new network's ID, and a node that it would have to move to.
func newNetwork(c *rig.Cluster, name string) (id, elsewhere string) {
	id = c.Call(`POST /networks/create {"Name":%q,"Labels":{"a":"b"}}`, name).Is(201).Get("Id")
	if nodesWithNetwork(c, name) == "n1" {
		return id, "n2"
	}
	return id, "n1"
}

func TestNetworkKeepsItsIDWhereverItMoves(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 3)
	id, node := newNetwork(c, "net")
	restartWith(c, 3)
	c.Run("--name first --network %s -e constraint:node==%s", id[:12], node)
	equal(t, "nodes with the network", nodesWithNetwork(c, "net"), node)

	for range 2 {
		equal(t, "the list", networkList(c), "bridge host net none")
		c.Call("GET /networks%s", filtered("id="+id)).Is(200).Has("#.[Id,Labels]", fmt.Sprintf(`[[%q,{"a":"b"}]]`, id))
		for _, ref := range []string{"net", node + "/net", id, id[:12]} {
			c.Call("GET /networks/%s", ref).Is(200).Has("Id", id).Has("Labels", `{"a":"b"}`).
				Has("Containers.@values.#.Name", `["first"]`)
			user := c.Run("--network %s", ref)
			c.Inspect(user).Has("Node.Name", node).Has("NetworkSettings.Networks.net.NetworkID", id)
			c.Remove(user)
		}
		c.Call("GET /containers/json%s", filtered("network="+id)).Is(200).Has("0.NetworkSettings.Networks.net.NetworkID", id)
		restartWith(c, 3)
	}
	c.Call(`POST /networks/create {"Name":"net"}`).Refuses(409, "network with name net already exists")
	c.TryCreate("--network net -e constraint:node!=%s", node).
		Refuses(503, "network net (on "+node+")", "the same constraint")
	c.Call("DELETE /networks/%s", id).Refuses(403, "active endpoints")
	c.Remove("first")
	c.Call("DELETE /networks/%s", id).Is(204)
	restartWith(c, 3)
	equal(t, "the list", networkList(c), "bridge host none")
}

func TestNetworkEventsHideItsMoves(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 2)
	live := c.Events("type=network")
	for range 10 { // so quickly that the network is gone before its events are read
		id, node := newNetwork(c, "net")
		c.Remove(c.Run("--network net -e constraint:node==%s", node))
		c.Call("DELETE /networks/net").Is(204)
		var told []string
		for range 4 {
			event := live.Next()
			told = append(told, fmt.Sprint(event.Action, " ", event.Actor.ID))
		}
		slices.Sort(told) // they come from two nodes
		equal(t, "events", told, []string{"connect " + id, "create " + id, "destroy " + id, "disconnect " + id})
	}
}

func TestRacingUsersOfANetworkShareIt(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 3)
	creates := rig.AtOnce(6, func(int) rig.Answer { return c.Call(`POST /networks/create {"Name":"net"}`) })
	equal(t, "statuses of the network", statuses(creates), map[int]int{201: 1, 409: 5})
	users := rig.AtOnce(12, func(int) rig.Answer { return c.TryCreate("--network net") })
	for _, user := range users {
		equal(t, "the node", c.NodeOf(user.Is(201).Get("Id")), nodesWithNetwork(c, "net"))
	}
}

func TestNetworkPassesOverANodeWhereItsSubnetIsTaken(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 2)
	const create = `POST /networks/create {"Name":%q,"IPAM":{"Config":[{"Subnet":"10.1.0.0/24"}]}}`
	c.Call(create, "n1/taken").Is(201)
	c.Call(create, "net").Is(201)
	c.TryCreate("--network net -v data:/d -e constraint:node==n1").
		Refuses(403, "move network net to node n1", "Pool overlaps")
	equal(t, "the node", c.NodeOf(c.Run("--network net -v data:/d -e constraint:node==~n1")), "n2")
}

func TestNetworkOnADownNodeIsNotMadeAnew(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 2)
	id, _ := newNetwork(c, "net")
	c.Run("--network net -e constraint:node==n2")
	c.Engines[1].StopListening()
	restartWith(c, 1)

	for _, answer := range []rig.Answer{
		c.TryCreate("--network net"), c.TryCreate("--network %s", id), c.Call("GET /networks/net"),
		c.Call("DELETE /networks/net"),
	} {
		answer.Refuses(503, "network net", "node n2")
	}
	c.Call(`POST /networks/create {"Name":"net"}`).Refuses(409, "already exists")
	c.Call("GET /networks%s", filtered("name=net")).Is(200).Has("0.Id", id)
	c.Call("GET /networks/bridge").Is(200)
}

func TestNetworkThatAMoveLeftBehindIsStillOne(t *testing.T) {
	t.Parallel()
	const remove = "DELETE /networks/{name}"
	c := rig.NewCluster(t, 2)
	id, node := newNetwork(c, "net")
	origin := c.Engines[slices.IndexFunc(c.Engines, func(e *rig.Engine) bool { return e.Name() != node })]
	origin.Hang(remove)
	created := rig.InBackground(t, func() rig.Answer { return c.TryCreate("--network net -e constraint:node==%s", node) })
	await.Equal(t, "removals at the origin", 1, func() int { return origin.Requests(remove) })
	origin.StopListening()
	c.AwaitState(origin.Name(), rig.Unhealthy)

	c.Remove(created().Is(201).Get("Id"))
	c.Call("GET /networks%s", filtered("type=custom")).Is(200).Has("#.Id", fmt.Sprintf("[%q]", id))
	c.Call("DELETE /networks/net").Refuses(503, "node "+origin.Name())

	origin.Resume()
	origin.Listen()
	c.AwaitHealthy(2)
	c.Call("DELETE /networks/net").Is(204)
	equal(t, "nodes with the network", nodesWithNetwork(c, "net"), "")
}

func TestPrunedNetworkIsMadeAgainWhereItsContainersWait(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 2)
	_, node := newNetwork(c, "net")
	waiting := c.Create("--network net -e constraint:node==%s", node)
	c.Call("POST /networks/prune").Is(200).Has("NetworksDeleted", `["net"]`)
	id, _ := newNetwork(c, "net")
	c.Call("POST /containers/%s/start", waiting).Is(204)
	c.Inspect(waiting).Has("NetworkSettings.Networks.net.NetworkID", id)
}

func TestNetworkNameOnSeveralNodes(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 3)
	first := c.Call(`POST /networks/create {"Name":"n1/twin"}`).Is(201).Get("Id")
	c.Engines[1].Direct().Call(`POST /networks/create {"Name":"twin"}`).Is(201)
	await.Equal(t, "the list of n2", "n2/twin", func() string { return networkList(c, "type=custom", "node=n2") })

	for _, answer := range []rig.Answer{
		c.Call("GET /networks/twin"), c.Call("DELETE /networks/twin"), c.TryCreate("--network twin"),
	} {
		answer.Refuses(400, "network twin is ambiguous: n1, n2 each have one")
	}
	equal(t, "by ID", c.NodeOf(c.Run("--network %s", first)), "n1")
	equal(t, "by its full name", c.NodeOf(c.Run("--network n2/twin")), "n2")
	equal(t, "by a constraint", c.NodeOf(c.Run("--network twin -e constraint:node!=n1")), "n2")
}

func TestNetworkConnectAndDisconnect(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 2)
	id, node := newNetwork(c, "net")
	c.Run("--name near -e constraint:node==%s", node)
	c.Create("--name far -e constraint:node!=%s", node)
	change := func(action, container string) rig.Answer {
		return c.Call(`POST /networks/%s/%s {"Container":%q}`, id, action, container)
	}

	change("connect", "near").Is(200)
	equal(t, "users", c.Names("network="+id), "near")
	equal(t, "networks in use", networkList(c, "type=custom", "dangling=false"), "net")
	change("connect", "far").Refuses(400, "container far is on", "network net (on "+node+")", "published ports")
	change("disconnect", "far").Refuses(500, "is not connected to network net")

	change("disconnect", "near").Is(200)
	change("connect", "far").Is(200)
	equal(t, "users, of which no event tells", c.Names("network=net"), "far")
	c.Call("POST /containers/far/start").Is(204)
	c.Inspect("far").Has("NetworkSettings.Networks.net.NetworkID", id)
}

func TestOldEngineIsNotGivenNetworkOptionsThatItWouldDrop(t *testing.T) {
	t.Parallel()
	c := mixedCluster(t)
	c.Run("--name app -e constraint:node==old")
	c.Call(`POST /networks/create {"Name":"old/six","EnableIPv4":false}`).Refuses(400, "--ipv4=false needs API 1.48")
	c.Call(`POST /networks/create {"Name":"six","EnableIPv4":false}`).Is(201)
	c.TryCreate("--network six -e constraint:node==old").Refuses(503, "could not have network six")
	c.Call(`POST /networks/six/connect {"Container":"app"}`).Refuses(400, "too old for the options of network six")
	c.Call(`POST /networks/create {"Name":"net"}`).Is(201)
	c.Call(`POST /networks/net/connect {"Container":"app","EndpointConfig":{"GwPriority":1}}`).
		Refuses(400, "gw-priority needs API 1.48")
}

func TestOldEngineJoinsFurtherNetworksAfterTheCreate(t *testing.T) {
	t.Parallel()
	c := mixedCluster(t)
	const create = `POST /containers/create?name=app {"Image":"busybox",` +
		`"Env":["constraint:node==old"],"Volumes":{"/anonymous":{}},` +
		`"HostConfig":{"NetworkMode":%[1]q},"NetworkingConfig":{"EndpointsConfig":{%[1]q:{},%[2]q:{"Aliases":["db"]}}}}`
	front, _ := newNetwork(c, "front")
	back, _ := newNetwork(c, "back")

	c.Call(create, front, "host").Refuses(403, "cannot connect container to host network")
	equal(t, "containers after a failure", c.Holdings(), []int{0, 0, 0})
	equal(t, "volumes after a failure", volumesHeld(c), []string{"", "", ""})

	c.Call(create, front, back).Is(201)
	equal(t, "connects, of both tries", c.Engines[0].Requests("POST /networks/{name}/connect"), 2)
	equal(t, "users", c.Names("network=back"), "app")
	c.Inspect("app").Has("NetworkSettings.Networks.@keys", `["back","front"]`).
		Has("NetworkSettings.Networks.back.Aliases", `["db"]`)
}

func TestANetworkGoesToItsReaperOnlyIfThatSeesOneNode(t *testing.T) {
	t.Parallel()
	for want, c := range map[string]*rig.Cluster{"n2": rig.NewCluster(t, 2), "n1": rig.NewGossipCluster(t, 2)} {
		c.Call(`POST /networks/create {"Name":"n2/other"}`).Is(201) // That leaves n1 the emptier.
		c.Run("-e constraint:node==n2 -l org.testcontainers.sessionId=run -l org.testcontainers.ryuk=true " +
			"-v /var/run/docker.sock:/var/run/docker.sock")
		c.Call(`POST /networks/create {"Name":"net","Labels":{"org.testcontainers.sessionId":"run"}}`).Is(201)
		equal(t, "the node of the run's network", nodesWithNetwork(c, "net"), want)
	}
}
