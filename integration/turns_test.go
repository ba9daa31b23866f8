package integration

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

// loseAnswers has engines carry out the calls whose paths end so, and then cut the connection.
func loseAnswers(method, suffix string, engines ...*rig.Engine) {
	for _, e := range engines {
		e.Intercept(func(_ http.ResponseWriter, r *http.Request) bool {
			if r.Method != method || !strings.HasSuffix(r.URL.Path, suffix) {
				return false
			}
			e.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		})
	}
}

func TestVolumeRemovalWaitsForACreateThatMountsIt(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 2)
	n1 := c.Engines[0]
	c.Call(`POST /volumes/create {"Name":"n1/data"}`).Is(201)
	n1.Hang(simengine.ContainerCreate)
	created := rig.InBackground(t, func() rig.Answer { return c.TryCreate("-v data:/d") })
	await.Equal(t, "creates at n1", 1, func() int { return n1.Requests(simengine.ContainerCreate) })

	c.Call("DELETE /volumes/data").Refuses(409, "a container that is being created")
	n1.Resume()
	created().Is(201)
	equal(t, "removals at n1", n1.Requests("DELETE /volumes/{name}"), 0)
}

func TestVolumeThatAPruneTookFromUnderACreateStaysOne(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 2, noRelist...)
	n1 := c.Engines[0]
	n1.DropEvents(true)
	n1.Hang(simengine.ContainerCreate)
	created := rig.InBackground(t, func() rig.Answer { return c.TryCreate("-v data:/d -e constraint:node==n1") })
	await.Equal(t, "creates at n1", 1, func() int { return n1.Requests(simengine.ContainerCreate) })
	c.Call("POST /volumes/prune%s", filtered("all=true")).Is(200).Has("VolumesDeleted", `["data"]`)
	n1.Resume()
	created().Is(201)

	c.Create("-v data:/d -e constraint:node==~n2")
	equal(t, "volumes", volumesHeld(c), []string{"data", ""})
}

func TestNetworkIsFoundWhileItMoves(t *testing.T) {
	t.Parallel()
	const inspect = "GET /networks/{name}"
	c := rig.NewCluster(t, 2)
	id, node := newNetwork(c, "net")
	origin := c.Engines[0]
	origin.Hang(inspect)
	inspected := rig.InBackground(t, func() rig.Answer { return c.Call("GET /networks/net") })
	await.Equal(t, "inspects at the origin", 1, func() int { return origin.Requests(inspect) })
	c.Create("--network net -e constraint:node==%s", node)
	origin.Resume()
	inspected().Is(200).Has("Id", id)
}

func TestNetworkComesToAContainerThatWasMadeBeforeIt(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 2)
	n2 := c.Engines[1]
	n2.Hang(simengine.ContainerCreate)
	created := rig.InBackground(t, func() rig.Answer {
		return c.TryCreate("--name early --network net -e constraint:node==n2")
	})
	await.Equal(t, "creates at n2", 1, func() int { return n2.Requests(simengine.ContainerCreate) })
	id, _ := newNetwork(c, "net")
	n2.Resume()
	created().Is(201)

	c.Call("POST /containers/early/start").Is(204)
	c.Inspect("early").Has("NetworkSettings.Networks.net.NetworkID", id)
	equal(t, "nodes with the network", nodesWithNetwork(c, "net"), "n2")
}

func TestNetworkWhoseCreateGotNoAnswerStillMoves(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 2)
	loseAnswers(http.MethodPost, "/networks/create", c.Engines[0])
	c.Call(`POST /networks/create {"Name":"net"}`).Refuses(503, "network net may have been created")
	c.Engines[0].Intercept(nil)
	restartWith(c, 2)

	id := c.Call("GET /networks/net").Is(200).Get("Id")
	c.Inspect(c.Run("--network net -e constraint:node==n2")).Has("NetworkSettings.Networks.net.NetworkID", id)
	equal(t, "nodes with the network", nodesWithNetwork(c, "net"), "n2")
}

func TestVolumeWhoseCreateGotNoAnswerIsNotMadeAgain(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 2, noRelist...)
	n2 := c.Engines[1]
	n2.DropEvents(true)
	loseAnswers(http.MethodPost, "/volumes/create", n2)
	c.TryCreate("-v data:/d -e constraint:node==n2").Refuses(503, "volume data may have been created")
	n2.StopListening()
	restartWith(c, 1)

	c.TryCreate("-v data:/d").Refuses(503, "volume data", "node n2")
	equal(t, "volumes", volumesHeld(c), []string{"", "data"})
}

func TestRemovalThatGotNoAnswerSaysSoAndIsReadBack(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 1, noRelist...)
	c.Call(`POST /volumes/create {"Name":"n1/data","Labels":{"age":"old"}}`).Is(201)
	c.Engines[0].DropEvents(true)
	loseAnswers(http.MethodDelete, "/volumes/data", c.Engines[0])
	c.Call("DELETE /volumes/data").Refuses(503, "volume data may have been removed")
	c.Call(`POST /volumes/create {"Name":"data","Labels":{"age":"new"}}`).Is(201).Has("Labels.age", "new")
}

func TestTrialVolumeIsHiddenAndSweptUp(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 1)
	loseAnswers(http.MethodPost, "/volumes/create", c.Engines[0])
	c.Call(`POST /volumes/create {"Name":"data","DriverOpts":{"type":"tmpfs","device":"tmpfs"}}`).Refuses(503, "node n1")
	equal(t, "the list", volumeList(c), "")
	await.Equal(t, "the volumes of n1", "", func() string { return volumesHeld(c)[0] })
}

func TestVolumesAndNetworksTellTheTruthOnAFullDisk(t *testing.T) {
	t.Parallel()
	disk := newSmallDisk(t)
	c := rig.NewCluster(t, 1, "--data-dir", disk.dir)
	c.Remove(c.Create("-v data:/d"))
	newNetwork(c, "old")
	disk.fill()
	await.Equal(t, "the status of a large write", 503, func() int {
		c.Call("DELETE /volumes/large")
		return c.Call(`POST /volumes/create {"Name":"large","Labels":{"x":%q}}`, strings.Repeat("x", 60000)).Status
	})

	c.Call("DELETE /volumes/data").Is(204)
	c.Call("DELETE /networks/old").Is(204)
	c.Call(`POST /networks/create {"Name":"new"}`).Refuses(503, "network new was not created", "no space left")
	c.TryCreate("-v fresh:/d").Refuses(503, "volume fresh was not created")
	equal(t, "volumes", volumesHeld(c), []string{""})
	equal(t, "networks", networkList(c, "type=custom"), "")
}

func TestAfterARestoreNoNameIsTakenForFreeWhileANodeIsAway(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 2)
	c.Call(`POST /volumes/create {"Name":"planned"}`).Is(201)
	c.Call(`POST /networks/create {"Name":"n1/dropped"}`).Is(201)
	file := takeBackup(t, c.Manager)
	c.Remove(c.Create("-v planned:/p -v later:/l -e constraint:node==n2"))
	c.Call("DELETE /networks/dropped").Is(204)
	c.Stop()
	c.Engines[1].StopListening()
	c.Manager = restoreElsewhere(t, file, rig.NodesURL(c.Engines...))
	c.AwaitHealthy(1)

	for _, answer := range []rig.Answer{
		c.TryCreate("-v planned:/d"), c.TryCreate("-v later:/d"), c.Call("GET /volumes/later"),
		c.Call("DELETE /volumes/later?force=1"),
		c.Call(`POST /volumes/create {"Name":"later"}`), c.Call(`POST /networks/create {"Name":"net"}`),
		c.Call("GET /networks/net"), c.Call("DELETE /networks/net"), c.TryCreate("--network net"),
	} {
		answer.Refuses(503, "may be on n2", "restored")
	}
	c.Create("-v n1/own:/d")
	equal(t, "networks", networkList(c, "type=custom"), "")

	c.BringBack(c.Engines[1])
	equal(t, "the node", c.NodeOf(c.Create("-v planned:/p -v later:/l")), "n2")
	await.Equal(t, "the nodes that are unrecorded", "", func() string {
		return c.Call("GET /shoal/v1/store").Get("state.homes.unrecorded.volume")
	})
	c.TakeDown(c.Engines[1])
	c.Create("-v new:/d")
}

func TestCallByNameReachesTheContainerThatWasLookedUp(t *testing.T) {
	t.Parallel()
	const remove = "DELETE /containers/{name}"
	c := rig.NewCluster(t, 1)
	n1 := c.Engines[0]
	c.Create("--name web")
	n1.Hang(remove)
	removed := rig.InBackground(t, func() rig.Answer { return c.Call("DELETE /containers/web") })
	await.Equal(t, "removals at n1", 1, func() int { return n1.Requests(remove) })
	c.Call("POST /containers/web/rename?name=old").Is(204)
	next := c.Run("--name web")
	n1.Resume()

	removed().Is(204)
	equal(t, "containers", c.Holdings(), []int{1})
	c.Inspect("web").Has("Id", next)
	c.Call("DELETE /containers/web").Refuses(409, `web"`)
}
