package integration

import (
	"fmt"
	"testing"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
)

const createCache = `POST /volumes/create {"Name":"tools","Labels":{"shoal.scope":"node","a":"b"}}`

// cacheOn creates the cache volume tools, with an idle copy on each of the nodes.
func cacheOn(c *rig.Cluster, nodes ...string) {
	c.Call(createCache).Is(201)
	for _, node := range nodes {
		c.Remove(c.Create("-v tools:/t -e constraint:node==%s", node))
	}
}

func mountTools(c *rig.Cluster, scope string) rig.Answer {
	return c.Call(`POST /containers/create {"Image":"busybox","Cmd":["true"],"HostConfig":{"Mounts":[`+
		`{"Type":"volume","Source":"tools","Target":"/t","VolumeOptions":{"Labels":{"shoal.scope":%q}}}]}}`, scope)
}

// expectVolumeEvents checks that the stream has these events of volumes being created and destroyed, and no others.
func expectVolumeEvents(t *testing.T, c *rig.Cluster, live rig.EventStream, want ...string) {
	t.Helper()
	for _, e := range c.Engines { // Each engine's events are in order, so none is still to come after these.
		e.Direct().Call(`POST /volumes/create {"Name":"last"}`).Is(201)
	}
	var got []string
	for left := len(c.Engines); left > 0; {
		if event := live.Next(); event.Actor.ID == "last" {
			left--
		} else if event.Action == "create" || event.Action == "destroy" {
			got = append(got, fmt.Sprint(event.Action, " ", event.Actor.ID))
		}
	}
	equal(t, "events", got, want)
}

func TestCacheVolumeIsOneVolumeOnManyNodes(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 3)
	live := c.Events("type=volume")
	cacheOn(c, "n1", "n2")
	user := c.Create("-v tools:/t -e constraint:node==n2")
	equal(t, "volumes", volumesHeld(c), []string{"tools", "tools", ""})
	c.Engines[1].Direct().Call("GET /volumes/tools").Has("Labels.a", "b")

	c.Call(`POST /volumes/create {"Name":"tools"}`).Is(201).Has("Labels.a", "b")
	c.Call("GET /volumes/tools").Is(200).Has("Name", "tools").Has("Mountpoint", c.Engines[0].Root+"/volumes/tools/_data")
	for filter, want := range map[string]string{
		"name=tools": "tools", "label=a=b": "tools", "node=n1": "tools", "node=n3": "",
		"dangling=false": "tools", "dangling=true": "",
	} {
		equal(t, "the list with "+filter, volumeList(c, filter), want)
	}
	c.Call("GET /system/df?type=volume").Has("Volumes.#.[Name,UsageData.Size,UsageData.RefCount]", `[["tools",8192,1]]`)

	c.Call("DELETE /volumes/tools").Refuses(409, "volume is in use", user)
	equal(t, "volumes after the refusal", volumesHeld(c), []string{"tools", "tools", ""})
	c.Call("DELETE /volumes/n1/tools").Is(204)
	c.Call(`POST /volumes/create {"Name":"n3/tools"}`).Is(201).Has("Labels.a", "b")
	equal(t, "volumes by their nodes' names", volumesHeld(c), []string{"", "tools", "tools"})
	c.Remove(user)
	c.Call("DELETE /volumes/tools").Is(204)
	c.Call("GET /volumes/tools").Is(404)
	equal(t, "volumes after the removal", volumesHeld(c), []string{"", "", ""})
	expectVolumeEvents(t, c, live, "create tools", "destroy tools")
}

func TestCacheVolumeOnlyBreaksTies(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 3)
	const project = "com.docker.compose.project"
	c.Call(`POST /volumes/create {"Name":"n2/tools","Labels":{"shoal.scope":"node",%q:"p"}}`, project).Is(201)
	for range 4 {
		id := c.Create("-v tools:/t")
		equal(t, "the node on a tie", c.NodeOf(id), "n2")
		c.Remove(id)
	}
	c.Run("-v tools:/t")
	if node := c.NodeOf(c.Run("-v tools:/t -l %s=p", project)); node == "n2" {
		t.Error("the project's cache drew it to the busiest node")
	}
	c.Run("-v tools:/t")
	equal(t, "containers", c.Holdings(), []int{1, 1, 1})
}

func TestRacingMountsMakeOneCacheVolume(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 3)
	live := c.Events("type=volume")
	equal(t, "statuses", statuses(rig.AtOnce(12, func(int) rig.Answer { return mountTools(c, "node") })),
		map[int]int{201: 12})
	equal(t, "containers", c.Holdings(), []int{4, 4, 4})
	equal(t, "the list", volumeList(c, "label=shoal.scope=node"), "tools")
	expectVolumeEvents(t, c, live, "create tools")
}

func TestBadScopeIsRefused(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 2)
	for _, scope := range []string{"cluster", "Node", ""} {
		c.Call(`POST /volumes/create {"Name":"tools","Labels":{"shoal.scope":%q}}`, scope).Refuses(400, "shoal.scope=node")
		mountTools(c, scope).Refuses(400, "shoal.scope=node")
	}
	c.Call(`POST /volumes/create {"Name":"tools","Driver":"nfs","Labels":{"shoal.scope":"node"}}`).
		Refuses(400, "only for the driver local")
	equal(t, "the list", volumeList(c), "")
}

func TestOrdinaryVolumeNeverBecomesACache(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 2)
	c.Remove(c.Create("-v tools:/t -e constraint:node==n1"))
	c.Call(createCache).Is(201).Has("Labels.a", "")
	for range 2 {
		equal(t, "the node", c.NodeOf(mountTools(c, "node").Is(201).Get("Id")), "n1")
	}
	c.Engines[1].Direct().Call(createCache).Is(201)
	await.Equal(t, "the list", "n2/tools", func() string { return volumeList(c, "node=n2") })
	c.TryCreate("-v tools:/t").Refuses(400, "ambiguous")
}

func TestOrdinaryVolumeWithACachesNameIsLeftAlone(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 2)
	cacheOn(c, "n1")
	c.Engines[1].Direct().Call(`POST /volumes/create {"Name":"tools"}`).Is(201)
	await.Equal(t, "the list", "tools n2/tools", func() string { return volumeList(c) })
	c.Create("-v n2/tools:/t")
	c.TryCreate("-v tools:/t -e constraint:node==n2").Refuses(503, "volume tools")
	c.Call("DELETE /volumes/tools").Is(204)
	equal(t, "volumes", volumesHeld(c), []string{"", "tools"})
}

func TestCopyThatItsEngineMadeAgainIsStillTheCache(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 2)
	cacheOn(c, "n1", "n2")
	c.Call("POST /volumes/prune%s", filtered("all=true", "node=n2")).Is(200).Has("VolumesDeleted.#", "1")
	c.Engines[1].Direct().Call(`POST /volumes/create {"Name":"tools"}`).Is(201)
	await.Equal(t, "the list", "tools", func() string { return volumeList(c, "node=n2") })
	c.Call("DELETE /volumes/tools").Is(204)
	equal(t, "volumes", volumesHeld(c), []string{"", ""})
}

func TestCacheVolumeOutlivesItsNodesAndTheManager(t *testing.T) {
	t.Parallel()
	c := rig.NewGossipCluster(t, 3)
	mountedOn := c.NodeOf(mountTools(c, "node").Is(201).Get("Id"))
	var others []string
	for i, agent := range c.Agents {
		if name := fmt.Sprint("n", i+1); name == mountedOn {
			agent.Stop()
		} else {
			others = append(others, name)
		}
	}
	restartWith(c, 2)
	c.Call("GET /volumes/tools").Is(200)
	c.Call("DELETE /nodes/%s", mountedOn).Is(200)
	restartWith(c, 2)
	for _, node := range others {
		c.Create("-v tools:/t -e constraint:node==%s", node)
	}
	equal(t, "the list", volumeList(c, "label=shoal.scope=node"), "tools")
}

func TestCopyOnANodeThatMissedTheRemovalGoes(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 3)
	cacheOn(c, "n1", "n2", "n3")
	n2, n3 := c.Engines[1], c.Engines[2]
	c.TakeDown(n2)
	c.TakeDown(n3)
	c.Call("DELETE /volumes/tools").Is(204)
	restartWith(c, 1)
	equal(t, "the list", volumeList(c), "")

	c.BringBack(n2)
	equal(t, "the list after a return", volumeList(c), "")
	await.Equal(t, "volumes on n2", 0, func() int { return len(n2.Volumes()) })

	// A new volume of that name does not get the old one's files.
	c.Call(`POST /volumes/create {"Name":"tools"}`).Is(201)
	c.BringBack(n3)
	c.Create("-v tools:/t -e constraint:node==n3")
	n3.Direct().Call("GET /volumes/tools").Is(200).Has("Labels.a", "")
	equal(t, "the list at the end", volumeList(c), "tools")
}

func TestLeftoverOfACacheWaitsForItsContainer(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 2)
	n2 := c.Engines[1]
	cacheOn(c, "n2")
	c.TakeDown(n2)
	restartWith(c, 1)
	c.Call("DELETE /volumes/tools").Is(204)
	c.Stop()
	n2.Listen()
	n2.Direct().Create("--name unseen -v tools:/t")
	c.Start()
	c.AwaitHealthy(2)

	equal(t, "the list", volumeList(c), "")
	c.Call(createCache).Is(201)
	c.TryCreate("-v tools:/t -e constraint:node==n2").Refuses(409, "removed cache volume tools", "unseen")
	c.Remove("unseen")
	await.Equal(t, "volumes on n2", 0, func() int { return len(n2.Volumes()) })
	c.Create("-v tools:/t -e constraint:node==n2")
}

func TestCacheVolumeIsKeptForContainersOnANodeThatIsAway(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 2)
	cacheOn(c, "n1")
	c.Create("-v tools:/t -e constraint:node==n2")
	c.TakeDown(c.Engines[1])
	c.Call("DELETE /volumes/tools").Refuses(409, "volume is in use")
	c.Stop()
	loseViews(t, c.Manager)
	c.Start()
	c.AwaitHealthy(1)
	c.Call("DELETE /volumes/tools").Refuses(503, "may be in use on")
	equal(t, "known to be unused", volumeList(c, "dangling=true"), "")
	equal(t, "the node", c.NodeOf(c.Create("-v tools:/t")), "n1")
}

func TestPruneEndsACacheVolumeWithItsLastCopy(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 3)
	live := c.Events("type=volume")
	pruned := func(filter ...string) string {
		return words(c.Call("POST /volumes/prune%s", filtered(filter...)).Is(200).Get("VolumesDeleted"))
	}
	cacheOn(c, "n1", "n2")
	equal(t, "without all", pruned(), "")
	equal(t, "with a label that spares it", pruned("all=true", "label!=a"), "")
	user := c.Create("-v tools:/t -e constraint:node==n3")
	equal(t, "on one node", pruned("all=true", "node=n1"), "n1/tools")
	equal(t, "while it is in use", pruned("all=true"), "n2/tools")
	equal(t, "volumes", volumesHeld(c), []string{"", "", "tools"})

	c.Remove(c.Create("-v tools:/t -e constraint:node==n1"))
	c.Remove(user)
	equal(t, "once it is idle", pruned("all=true"), "tools")
	equal(t, "the list", volumeList(c), "")
	expectVolumeEvents(t, c, live, "create tools", "destroy tools")
}

func TestCacheVolumeDoesNotPinAReschedulableContainer(t *testing.T) {
	t.Parallel()
	c := tasks(t, rig.NewCluster(t, 2, shortGrace...))
	cacheOn(c.Cluster)
	c.Run(movableOnN1 + "--name job -v tools:/t")
	c.TakeDown(c.Engines[0])
	c.awaitOn("job", "n2", "running")
	equal(t, "the list", volumeList(c.Cluster), "tools")
}
