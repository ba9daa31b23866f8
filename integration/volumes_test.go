package integration

import (
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/docker/docker/api/types/filters"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

// filtered is a query string with filters written as key=value.
func filtered(filter ...string) string {
	encoded, _ := filters.ToJSON(rig.Filters(filter...)) // plain data
	return "?filters=" + url.QueryEscape(encoded)
}

// words turns a JSON array of plain strings into words with spaces between them.
func words(array string) string {
	return strings.NewReplacer(`[`, "", `]`, "", `"`, "", ",", " ").Replace(array)
}

func volumeList(c *rig.Cluster, filter ...string) string {
	return words(c.Call("GET /volumes%s", filtered(filter...)).Is(200).Get("Volumes.#.Name"))
}

// volumesHeld returns each engine's volumes, by its own account.
func volumesHeld(c *rig.Cluster) (held []string) {
	for _, e := range c.Engines {
		held = append(held, strings.Join(e.Volumes(), " "))
	}
	return held
}

func restartWith(c *rig.Cluster, healthy int) {
	c.Stop()
	c.Start()
	c.AwaitHealthy(healthy)
}

func TestNewVolumeGoesToItsFirstContainer(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 3)
	c.Call(`POST /volumes/create {"Name":"data","Labels":{"a":"b"}}`).Is(201).Has("Name", "data")
	c.Call(`POST /volumes/create {"Name":"data"}`).Is(201).Has("Labels.a", "b")
	c.Call(`POST /volumes/create {"Name":"data","Driver":"nfs"}`).Refuses(409, "volume name must be unique")
	restartWith(c, 3)
	equal(t, "the list", volumeList(c, "label=a=b", "dangling=true"), "data")

	c.Remove(c.Run("-v data:/d -e constraint:node==n3"))
	restartWith(c, 3)
	for range 20 {
		c.Create("-v data:/d")
	}
	equal(t, "containers", c.Holdings(), []int{0, 0, 20})
	equal(t, "volumes", volumesHeld(c), []string{"", "", "data"})
	c.Call("GET /volumes/data").Is(200).Has("Labels.a", "b")
	equal(t, "the list", volumeList(c, "dangling=false", "node=n3"), "data")
	c.TryCreate("-v data:/d -e constraint:node==n1").Refuses(503, "volume data (on n3)", "only agents can move things")
}

func TestRacingFirstUsersOfAVolumeShareIt(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 3)
	c.Call(`POST /volumes/create {"Name":"made"}`).Is(201)
	for _, name := range []string{"implied", "made"} {
		answers := rig.AtOnce(12, func(int) rig.Answer { return c.TryCreate("-v %s:/d", name) })
		equal(t, "statuses", statuses(answers), map[int]int{201: 12})
	}
	equal(t, "the list, which would show twins", volumeList(c), "implied made")
}

func TestVolumeOnADownNodeIsNeverMadeAnew(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 2)
	anonymous := c.Call("POST /volumes/create {}").Is(201).Get("Name")
	c.Remove(c.Run("-v data:/d -v %s:/a -e constraint:node==n2", anonymous))
	refused := func() {
		t.Helper()
		for _, name := range []string{"data", anonymous} {
			c.TryCreate("-v %s:/d", name).Refuses(503, "volume "+name, "node n2")
		}
		c.Call("GET /volumes/data").Refuses(503, "node n2")
		c.Call("DELETE /volumes/data?force=1").Refuses(503, "node n2")
		c.Call(`POST /volumes/create {"Name":"data"}`).Is(201)
		c.Call("POST /volumes/prune%s", filtered("all=true", "nodes=available")).Is(200).Has("VolumesDeleted.#", "0")
		equal(t, "the list", volumeList(c, "name=^data$"), "data")
		equal(t, "volumes on n1", c.Engines[0].Volumes(), nil)
	}
	c.TakeDown(c.Engines[1])
	refused()
	restartWith(c, 1)
	refused()
	c.Stop()
	loseViews(t, c.Manager)
	c.Start()
	refused()
	equal(t, "known to be unused", volumeList(c, "dangling=true"), "")

	c.Engines[1].Listen()
	c.AwaitHealthy(2)
	equal(t, "the node", c.NodeOf(c.Create("-v data:/d")), "n2")
}

func TestVolumeOfAnAbsentAgentOutlivesTheManager(t *testing.T) {
	t.Parallel()
	c := rig.NewGossipCluster(t, 2)
	c.Remove(c.Run("-v data:/d -e constraint:node==n2"))
	c.Agents[1].Stop()
	restartWith(c, 1)
	c.TryCreate("-v data:/d").Refuses(503, "volume data", "node n2")
	equal(t, "volumes", volumesHeld(c), []string{"", "data"})
}

func TestVolumeNameOnSeveralNodes(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 3)
	c.Call(`POST /volumes/create {"Name":"n1/twin"}`).Is(201)
	c.Engines[1].Direct().Call(`POST /volumes/create {"Name":"twin"}`).Is(201)
	await.Equal(t, "the list", "n1/twin n2/twin", func() string {
		return volumeList(c, "node=n1") + " " + volumeList(c, "node=n2")
	})

	for _, answer := range []rig.Answer{
		c.Call("GET /volumes/twin"), c.Call("DELETE /volumes/twin"), c.TryCreate("-v twin:/d"),
	} {
		answer.Refuses(400, "volume twin is ambiguous: n1, n2 each have one")
	}
	c.Call("GET /volumes/n3/twin").Refuses(404, "no such volume")
	equal(t, "by its full name", c.NodeOf(c.Create("--name first -v n1/twin:/d")), "n1")
	equal(t, "by a constraint", c.NodeOf(c.Create("--name second -v twin:/d -e constraint:node!=n1")), "n2")

	c.Remove("first")
	c.Call("DELETE /volumes/n2/twin").Refuses(409, "volume is in use")
	c.Call("DELETE /volumes/n1/twin").Is(204)
	equal(t, "the list", volumeList(c), "twin")
}

func TestVolumesOnTwoNodesWithoutAgentsAreRefusedTogether(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 3)
	c.Create("-v left:/d -e constraint:node==n1")
	c.Create("-v right:/d -e constraint:node==n2")
	c.TryCreate("-v new:/n -v left:/l -v right:/r").
		Refuses(400, "volume left (on n1)", "volume right (on n2)", "only agents can move things", "shoal join")
	c.Create("-v new:/n -v right:/r")
	equal(t, "volumes", volumesHeld(c), []string{"left", "new right", ""})
}

func TestVolumesOnTwoNodesComeTogetherUnlessRunningContainersHoldThemApart(t *testing.T) {
	t.Parallel()
	c := rig.NewGossipCluster(t, 2)
	c.Run("--name west -v left:/d -e constraint:node==~n1")
	c.Run("--name east -v right:/d -e constraint:node==~n2")
	c.WriteFile("east", "/d/note", "precious")
	const both = "--name both -v left:/l -v right:/r"
	c.TryCreate(both).Refuses(400, "container west runs on node n1", "container east runs on node n2", "stop one side")
	equal(t, "volumes", volumesHeld(c), []string{"left", "right"})

	c.Call("POST /containers/east/stop").Is(204)
	equal(t, "the node", c.NodeOf(c.Create(both)), "n1")
	equal(t, "the file", c.ReadFile("both", "/r/note"), "precious")
	equal(t, "the node of the stopped user", c.NodeOf("east"), "n1")
	await.Equal(t, "volumes", `["left right" ""]`, func() string { return fmt.Sprintf("%q", volumesHeld(c)) })
}

func TestVolumeOfAClusterWideDriverPinsNothing(t *testing.T) {
	t.Parallel()
	engines := rig.NewEngines(t, 2, simengine.Options{SharedVolumeDriver: "nfs"})
	c := rig.Manage(t, append(engines, rig.NewEngine(t, simengine.Options{Name: "driverless"})))
	c.Call(`POST /volumes/create {"Name":"other","Driver":"none"}`).Refuses(404, `plugin "none" not found`)
	c.Call(`POST /volumes/create {"Name":"shared","Driver":"nfs"}`).Is(201).Has("Scope", "global")
	for i := range 4 {
		c.Create("--name user%d -v shared:/d", i)
	}
	equal(t, "containers", c.Holdings(), []int{2, 2, 0})
	equal(t, "the list", volumeList(c), "shared")
	for _, e := range engines {
		e.Direct().Call("GET /volumes/shared").Is(200).Has("Driver", "nfs")
	}
	for i := range 3 {
		c.Remove(fmt.Sprint("user", i))
	}
	c.Call("DELETE /volumes/shared").Refuses(409, "volume is in use")
}

func TestVolumePruneTakesNamedVolumesOnlyIfAsked(t *testing.T) {
	t.Parallel()
	c := mixedCluster(t)
	pruned := func(version string, filter ...string) string {
		return c.Call("POST %s/volumes/prune%s", version, filtered(filter...)).Is(200).Get("VolumesDeleted.#")
	}
	fill := func() {
		for _, node := range []string{"old/", "strict/", "new/", ""} { // the last is on none yet
			c.Call(`POST /volumes/create {"Name":"%s"}`, node).Is(201)
			c.Call(`POST /volumes/create {"Name":"%snamed-%s"}`, node, strings.Trim(node, "/")).Is(201)
		}
	}
	c.Create("-v used:/d -e constraint:node==old")
	c.Call(`POST /volumes/create {"Name":"kept","Labels":{"keep":""}}`).Is(201)

	fill()
	equal(t, "with a label that none has", pruned("", "label=absent"), "0")
	equal(t, "by default", pruned(""), "4")
	equal(t, "with all=false", pruned("", "all=false"), "0")
	equal(t, "left", volumeList(c), "kept named- named-new named-old named-strict used")
	equal(t, "on one node", pruned("", "all=true", "node=old"), "1")
	equal(t, "with all", pruned("", "all=true", "label!=keep"), "3")
	fill()
	equal(t, "by an old client, which means all", pruned("/v1.41"), "9")
	equal(t, "left", volumeList(c), "used")
}

func TestVolumeHasOneCreateAndOneDestroyEvent(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 1)
	live := c.Events("type=volume")
	c.Call(`POST /volumes/create {"Name":"unused","DriverOpts":{"type":"tmpfs","device":"tmpfs"}}`).Is(201)
	c.Call("DELETE /volumes/unused").Is(204)
	c.Call(`POST /volumes/create {"Name":"used"}`).Is(201)
	c.Remove(c.Create("-v used:/d"))
	c.Call("DELETE /volumes/used").Is(204)
	for _, want := range []string{"create unused", "destroy unused", "create used", "destroy used"} {
		event := live.Next()
		equal(t, "the event", fmt.Sprint(event.Action, " ", event.Actor.ID), want)
	}
}

func TestVolumesAndNetworksBesideAHungEngine(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 2, "--engine-failure-retry", "1000") // so a call that waited for n2 would never end
	c.Call(`POST /volumes/create {"Name":"n1/well"}`).Is(201)
	c.Call(`POST /volumes/create {"Name":"n2/sick"}`).Is(201)
	c.Engines[1].Hang()

	equal(t, "the list", volumeList(c), "sick well")
	c.Call("GET /networks").Is(200).Has("#", "3")
	c.Call(`POST /volumes/create {"Name":"new"}`).Is(201)
	c.Remove(c.Run("-v well:/w -v new:/n"))
	c.Call("DELETE /volumes/well").Is(204)
}

func TestDiskUsageNamesAnEngineThatHangs(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 2)
	c.Create("-v well:/d -e constraint:node==n1")
	c.Call(`POST /volumes/create {"Name":"n2/sick"}`).Is(201)
	c.Call(`POST /volumes/create {"Name":"new"}`).Is(201)
	c.Call("GET /system/df?type=volume").Is(200).
		Has("Volumes.#.[Name,UsageData.Size,UsageData.RefCount]", `[["new",0,0],["sick",4096,0],["well",4096,1]]`)
	c.Engines[1].Hang()
	usage := rig.InBackground(t, func() rig.Answer { return c.Call("GET /system/df?type=volume") })
	await.Equal(t, "questions to n2", 2, func() int { return c.Engines[1].Requests("GET /system/df") })
	c.Engines[1].StopListening()
	usage().Refuses(503, "node n2")
}

// lastWrite returns when a file in the folder last changed.
func lastWrite(t *testing.T, dir string) (last time.Time) {
	t.Helper()
	rig.Check(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := os.Stat(path)
		if err == nil && info.ModTime().After(last) {
			last = info.ModTime()
		}
		return err
	}))
	return last
}

func TestOrdinaryCreateDoesNotWriteToTheStore(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 3)
	c.Call(`POST /networks/create {"Name":"net"}`).Is(201)
	c.Run("-v data:/d --network net")
	before := lastWrite(t, filepath.Join(c.Dir, "store"))
	for range 3 {
		c.Remove(c.Run("-v data:/d -v /srv:/srv --network net -l com.docker.compose.project=p"))
		id := c.Call(`POST /containers/create {"Image":"busybox","Volumes":{"/anonymous":{}}}`).Is(201).Get("Id")
		c.Call("DELETE /containers/%s?v=1", id).Is(204)
	}
	equal(t, "the last write", lastWrite(t, filepath.Join(c.Dir, "store")), before)
}

func TestSharedVolumeIsNotMadeLocallyWhileItsDriversNodesAreAway(t *testing.T) {
	t.Parallel()
	withDriver := rig.NewEngine(t, simengine.Options{Name: "n1", SharedVolumeDriver: "nfs"})
	c := rig.Manage(t, []*rig.Engine{withDriver, rig.NewEngine(t, simengine.Options{Name: "n2"})})
	c.Call(`POST /volumes/create {"Name":"shared","Driver":"nfs"}`).Is(201)
	withDriver.StopListening()
	restartWith(c, 1)

	c.TryCreate("-v shared:/d").Refuses(503, "driver nfs of volume shared")
	c.Call("GET /volumes").Has("Volumes.0.Driver", "nfs")
	withDriver.Listen()
	c.AwaitHealthy(2)
	equal(t, "the node", c.NodeOf(c.Run("-v shared:/d")), "n1")
}

func TestVolumeNamedLikeAnIDIsNotMadeAnewWhileItsNodeIsAway(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 2)
	named, unknown := strings.Repeat("ab", 32), strings.Repeat("cd", 32)
	c.Call(`POST /volumes/create {"Name":%q}`, named).Is(201)
	c.Remove(c.Run("-v %s:/d -e constraint:node==n2", named))
	c.Engines[1].StopListening()
	c.Stop()
	loseViews(t, c.Manager)
	c.Start()

	c.Call(`POST /volumes/create {"Name":%q}`, named).Is(201) // as for any that exists
	c.TryCreate("-v %s:/d", named).Refuses(503, "n2")
	c.Call(`POST /volumes/create {"Name":%q}`, unknown).Refuses(503, "n2")
}
