package integration

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

// volumeRig is a cluster whose n1 has the volume "data", with one file in it.
type volumeRig struct {
	*rig.Cluster
	t              *testing.T
	source, target *rig.Engine
}

func newVolumeRig(t *testing.T) volumeRig {
	t.Parallel()
	engines := rig.NewEngines(t, 2, simengine.Options{SharedVolumeDriver: "nfs"})
	c := &rig.Cluster{Manager: rig.NewManager(t), Engines: engines}
	url := c.JoinURL()
	c.Start()
	for _, engine := range c.Engines {
		c.Agents = append(c.Agents, rig.Join(t, url, engine))
	}
	return volumeRigOn(t, c)
}

func volumeRigOn(t *testing.T, c *rig.Cluster) volumeRig {
	c.AwaitHealthy(2)
	c.Call(`POST /volumes/create {"Name":"n1/data","Labels":{"a":"b"},"DriverOpts":{"size":"1g"}}`).Is(201)
	c.WriteVolumeFile("data", "note", "precious")
	return volumeRig{c, t, c.Engines[0], c.Engines[1]}
}

// reads checks where a new user of the volume goes, and what it finds.
func (r volumeRig) reads(ref, node, text string) {
	r.t.Helper()
	id := r.Create("-v %s:/d", ref)
	equal(r.t, "the node of a new user", r.NodeOf(id), node)
	equal(r.t, "its file", r.ReadFile(id, "/d/note"), text)
	r.Remove(id)
}

func (r volumeRig) move(ref, node string) rig.Answer {
	return r.Call("POST /shoal/v1/volumes/%s/move?node=%s", ref, node)
}

// awaitClear waits until the engines have these volumes, and nothing else of a move.
func (r volumeRig) awaitClear(onSource, onTarget string) {
	r.t.Helper()
	await.Equal(r.t, "volumes, containers, images and moves",
		fmt.Sprintf("%q [0 0] 1 1 []", []string{onSource, onTarget}), func() string {
			return fmt.Sprintf("%q %v %d %d %s", volumesHeld(r.Cluster), r.Holdings(),
				len(r.source.Images()), len(r.target.Images()), r.Call("GET /shoal/v1/status").Get("moves"))
		})
}

func TestVolumeMove(t *testing.T) {
	r := newVolumeRig(t)
	created := r.Call("GET /volumes/data").Get("CreatedAt")
	wantPrinted(t, rig.Shoal(t, "volume", "move", "-H", r.Docker.DaemonHost(), "n1/data", "n2").Output(),
		"Moving volume data from n1 to n2", "Moved volume data to n2")
	r.awaitClear("", "data")
	r.Call("GET /volumes/data").Has("Labels", `{"a":"b"}`).Has("Options", `{"size":"1g"}`).Has("CreatedAt", created)
	r.Call("GET /volumes").Has("Volumes.#.Labels", `[{"a":"b"}]`)
	r.reads("data", "n2", "precious")

	r.move("data", "n2").Is(200).Has("status", "Volume data is on n2 already")
	r.Create("--name stopped -v data:/d")
	wantPrinted(t, r.move("data", "n1").Body, "Moved container stopped, volume data to n1")
	equal(t, "the node of its user", r.NodeOf("stopped"), "n1")
	r.reads("data", "n1", "precious")

	r.Call(`POST /volumes/create {"Name":"new","Labels":{"c":"d"}}`).Is(201)
	wantPrinted(t, r.move("new", "n2").Is(200).Body, "Made volume new on n2")
	r.target.Direct().Call("GET /volumes/new").Has("Labels", `{"c":"d"}`)
}

func TestVolumeMoveRefusals(t *testing.T) {
	r := newVolumeRig(t)
	r.move("absent", "n2").Refuses(404, "no such volume")
	r.move("data", "n9").Refuses(404, "no such node", "docker node ls")
	r.move("data", "").Refuses(400, "node")

	r.Call(`POST /volumes/create {"Name":"n1/shared","Driver":"nfs"}`).Is(201)
	r.move("shared", "n2").Refuses(400, "driver nfs")
	r.Call(`POST /volumes/create {"Name":"n1/bound","DriverOpts":{"type":"none","o":"bind","device":"/srv"}}`).Is(201)
	r.move("bound", "n2").Refuses(409, "only mounts a device or a folder", "docker volume create NODE/NAME")

	r.Run("--name user -v data:/d")
	r.move("data", "n2").Refuses(409, "container user runs on node n1", "stop it")
	r.Remove("user")

	r.Call(`POST /volumes/create {"Name":"n2/data"}`).Is(201)
	r.move("data", "n2").Refuses(400, "ambiguous", "n1/data")
	r.move("n1/data", "n2").Refuses(409, "n2 had a volume data already")
	r.Call("DELETE /volumes/n2/data").Is(204)

	r.target.StopListening()
	r.AwaitState("n2", rig.Unhealthy)
	r.move("data", "n2").Refuses(503, "n2 is not healthy")
	r.reads("data", "n1", "precious")
}

func TestVolumeMoveNeedsAgents(t *testing.T) {
	t.Parallel()
	r := volumeRigOn(t, rig.NewCluster(t, 2))
	r.move("data", "n2").Refuses(501, "only agents can move things", "shoal join")
	r.awaitClear("data", "")
}

func TestVolumeMovesOffADrainedNodeButNotOntoOne(t *testing.T) {
	r := newVolumeRig(t)
	r.Call(`POST /nodes/n1/update?version=%s {"Role":"worker","Availability":"drain"}`,
		r.Call("GET /nodes/n1").Get("Version.Index")).Is(200)
	wantPrinted(t, r.move("data", "n2").Body, "Moved volume data to n2")
	r.move("data", "n1").Refuses(409, "paused or drained", "--availability active n1")
}

func TestVolumeMoveTakesAlongAContainerThatWasBeingCreated(t *testing.T) {
	r := newVolumeRig(t)
	creates := r.source.Requests(simengine.ContainerCreate)
	r.source.Hang(simengine.ContainerCreate)
	created := rig.InBackground(t, func() rig.Answer { return r.TryCreate("-v data:/d") })
	await.Equal(t, "creates", creates+1, func() int { return r.source.Requests(simengine.ContainerCreate) })
	moved := rig.InBackground(t, func() rig.Answer { return r.move("data", "n2") })
	r.source.Resume()
	id := created().Is(201).Get("Id")
	wantPrinted(t, moved().Is(200).Body, "volume data to n2")
	equal(t, "its node", r.NodeOf(id), "n2")
	equal(t, "its file", r.ReadFile(id, "/d/note"), "precious")
}

func TestCreateThatAMoveOvertakesGetsNoEmptyVolume(t *testing.T) {
	r := newVolumeRig(t)
	const volumeCreate = "POST /volumes/create"
	r.target.Hang(volumeCreate)
	moved := rig.InBackground(t, func() rig.Answer { return r.move("data", "n2") })
	await.Equal(t, "volumes asked of the target", 1, func() int { return r.target.Requests(volumeCreate) })
	created := rig.InBackground(t, func() rig.Answer { return r.TryCreate("-v data:/d") })
	r.target.Resume()
	wantPrinted(t, moved().Body, "Moved volume data to n2")
	id := created().Is(201).Get("Id")
	equal(t, "its node", r.NodeOf(id), "n2")
	equal(t, "its file", r.ReadFile(id, "/d/note"), "precious")
	r.Remove(id)
	r.awaitClear("", "data")
}

func TestVolumeMoveYieldsToWhatTheViewHasMissed(t *testing.T) {
	t.Parallel()
	t.Run("a volume of the name", func(t *testing.T) {
		r := newVolumeRig(t)
		r.target.DropEvents(true)
		r.target.Direct().WriteVolumeFile("data", "note", "another's")
		wantPrinted(t, r.move("n1/data", "n2").Body, "volume data already")
		r.awaitClear("data", "data")
		r.reads("n1/data", "n1", "precious")
		r.reads("n2/data", "n2", "another's")
	})
	t.Run("a removal", func(t *testing.T) {
		r := newVolumeRig(t)
		r.source.DropEvents(true)
		r.source.Direct().Call("DELETE /volumes/data").Is(204)
		r.move("data", "n2")
		r.awaitClear("", "")
	})
}

// The first release moved a volume through a container on each node, and its digests are of another kind.
func TestVolumeMoveThatTheFirstReleaseLeftIsClearedUp(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	release := rig.BuildRelease(t, firstRelease)
	// cut has the release lose a node at the first such call of a move, and upgrades the manager while that is away.
	cut := func(t *testing.T, node int, method, path string) volumeRig {
		t.Parallel()
		engines := rig.NewEngines(t, 2, simengine.Options{})
		c := &rig.Cluster{Manager: rig.NewManager(t, rig.NodesURL(engines...)), Engines: engines}
		c.Release = release
		c.Start()
		r, lost := volumeRigOn(t, c), engines[node]
		lost.Intercept(func(_ http.ResponseWriter, req *http.Request) bool {
			cuts := req.Method == method && strings.Contains(req.URL.Path, path)
			if cuts {
				lost.StopListening()
			}
			return cuts
		})
		r.move("data", "n2")
		r.AwaitState(lost.Name(), rig.Unhealthy)
		r.Stop()
		equal(t, "the carriers on the lost node", len(lost.Containers()), 1)
		lost.Intercept(nil)
		lost.Listen()
		r.Release = nil
		r.Start()
		r.AwaitHealthy(2)
		return r
	}
	t.Run("before its commit", func(t *testing.T) {
		r := cut(t, 1, http.MethodGet, "/archive")
		r.awaitClear("data", "")
		r.reads("data", "n1", "precious")
	})
	t.Run("after its commit", func(t *testing.T) {
		r := cut(t, 0, http.MethodDelete, "/containers/")
		r.AwaitLog("docker volume rm n1/data")
		r.awaitClear("data", "data")
		r.reads("n1/data", "n1", "precious")
		r.reads("n2/data", "n2", "precious")
	})
}
