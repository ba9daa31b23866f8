package integration

import (
	"archive/tar"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

// moveRig is a cluster whose n1 has the volume "data", with one file in it.
type moveRig struct {
	*rig.Cluster
	t              *testing.T
	source, target *rig.Engine
}

func newMoveRig(t *testing.T) moveRig {
	t.Parallel()
	return moveRigOn(t, rig.Manage(t, rig.NewEngines(t, 2, simengine.Options{SharedVolumeDriver: "nfs"})))
}

func moveRigOn(t *testing.T, c *rig.Cluster) moveRig {
	r := moveRig{c, t, c.Engines[0], c.Engines[1]}
	c.Call(`POST /volumes/create {"Name":"n1/data","Labels":{"a":"b"},"DriverOpts":{"size":"1g"}}`).Is(201)
	r.write(c.Client, "precious")
	return r
}

// write replaces the file, by way of a manager or an engine.
func (r moveRig) write(via *rig.Client, text string) {
	r.t.Helper()
	var archive strings.Builder
	files := tar.NewWriter(&archive)
	rig.Check(r.t, errors.Join(files.AddFS(fstest.MapFS{"note": {Data: []byte(text)}}), files.Close()))
	id := via.Create("-v data:/d")
	via.Call("PUT /containers/%s/archive?path=/d %s", id, archive.String()).Is(200)
	via.Remove(id)
}

// reads checks where a new user of the volume goes, and what it finds.
func (r moveRig) reads(ref, node, text string) {
	r.t.Helper()
	id := r.Create("-v %s:/d", ref)
	equal(r.t, "the node of a new user", r.NodeOf(id), node)
	r.says(r.Call("GET /containers/%s/archive?path=/d", id).Is(200).Body, text)
	r.Remove(id)
}

func (r moveRig) says(text string, wants ...string) {
	r.t.Helper()
	for _, want := range wants {
		if !strings.Contains(text, want) {
			r.t.Errorf("%q is not in %q", want, strings.ReplaceAll(text, "\x00", ""))
		}
	}
}

func (r moveRig) move(ref, node string) rig.Answer {
	return r.Call("POST /shoal/v1/volumes/%s/move?node=%s", ref, node)
}

// moveUntil starts a move to n2, and returns once the given route of that node holds it up.
func (r moveRig) moveUntil(route simengine.Route) *rig.Process {
	r.t.Helper()
	before := r.target.Requests(route)
	r.target.Hang(route)
	p := rig.Shoal(r.t, "volume", "move", "-H", r.Docker.DaemonHost(), "data", "n2")
	await.Equal(r.t, "calls of "+string(route), before+1, func() int { return r.target.Requests(route) })
	return p
}

// moveAndLoseSource cuts n1 off after the commit, before its volume is dropped.
func (r moveRig) moveAndLoseSource() {
	r.t.Helper()
	r.source.Intercept(func(_ http.ResponseWriter, req *http.Request) bool {
		if req.Method == http.MethodDelete {
			r.source.StopListening()
		}
		return req.Method == http.MethodDelete
	})
	r.says(r.move("data", "n2").Is(200).Body, "will clear up later", "Moved volume data to n2")
	r.AwaitState("n1", rig.Unhealthy)
	r.source.Intercept(nil)
}

// awaitClear waits until the engines have these volumes, and nothing else of a move.
func (r moveRig) awaitClear(onSource, onTarget string) {
	r.t.Helper()
	await.Equal(r.t, "volumes, containers and images",
		fmt.Sprintf("%q [0 0] 1 1", []string{onSource, onTarget}), func() string {
			return fmt.Sprintf("%q %v %d %d",
				volumesHeld(r.Cluster), r.Holdings(), len(r.source.Images()), len(r.target.Images()))
		})
}

// awaitMove moves the volume as soon as the last move has been cleared up.
func (r moveRig) awaitMove(node string) {
	r.t.Helper()
	await.Equal(r.t, "the end of a move", "Moved volume data to "+node, func() string {
		return r.move("data", node).Get("..#.status|@reverse|0")
	})
}

func TestVolumeMove(t *testing.T) {
	r := newMoveRig(t)
	r.says(rig.Shoal(t, "volume", "move", "-H", r.Docker.DaemonHost(), "n1/data", "n2").Output(),
		"Copying: Done", "Verifying: Done", "Moved volume data to n2")
	equal(t, "volumes", volumesHeld(r.Cluster), []string{"", "data"})
	equal(t, "containers", r.Names(), "")
	r.Call("GET /images/json").Has("#", "1")
	r.Call("GET /volumes/data").Has("Labels", `{"a":"b"}`).Has("Options", `{"size":"1g"}`)
	r.Call("GET /volumes").Has("Volumes.#.Labels", `[{"a":"b"}]`)
	r.reads("data", "n2", "precious")

	r.move("data", "n2").Is(200).Has("status", "Volume data is on n2 already")
	r.says(r.move("data", "n1").Body, "Moved volume data to n1")
	r.reads("data", "n1", "precious")

	r.Call(`POST /volumes/create {"Name":"new","Labels":{"c":"d"}}`).Is(201)
	r.says(r.move("new", "n2").Is(200).Body, "Made volume new on n2")
	r.target.Direct().Call("GET /volumes/new").Has("Labels", `{"c":"d"}`)
}

func TestVolumeMoveRefusals(t *testing.T) {
	r := newMoveRig(t)
	r.move("absent", "n2").Refuses(404, "no such volume")
	r.move("data", "n9").Refuses(404, "no such node", "docker node ls")
	r.move("data", "").Refuses(400, "node")

	r.Call(`POST /volumes/create {"Name":"n1/shared","Driver":"nfs"}`).Is(201)
	r.move("shared", "n2").Refuses(400, "driver nfs")
	r.Call(`POST /volumes/create {"Name":"n1/bound","DriverOpts":{"type":"none","o":"bind","device":"/srv"}}`).Is(201)
	r.move("bound", "n2").Refuses(400, "only mounts /srv", "docker volume create n2/NAME")

	r.Create("--name stopped -v data:/d")
	r.move("data", "n2").Refuses(409, "in use on n1 by stopped", "docker rm")
	r.Remove("stopped")

	creates := r.source.Requests(simengine.ContainerCreate)
	r.source.Hang(simengine.ContainerCreate)
	created := rig.InBackground(t, func() rig.Answer { return r.TryCreate("-v data:/d") })
	await.Equal(t, "creates", creates+1, func() int { return r.source.Requests(simengine.ContainerCreate) })
	r.move("data", "n2").Refuses(409, "is being created")
	r.source.Resume()
	r.Remove(created().Is(201).Get("Id"))

	r.Call(`POST /volumes/create {"Name":"n2/data"}`).Is(201)
	r.move("data", "n2").Refuses(400, "ambiguous", "n1/data")
	r.move("n1/data", "n2").Refuses(409, "docker volume rm n2/data")
	r.Call("DELETE /volumes/n2/data").Is(204)

	r.target.StopListening()
	r.AwaitState("n2", rig.Unhealthy)
	r.move("data", "n2").Refuses(503, "n2 is not healthy")
	r.reads("data", "n1", "precious")
}

func TestVolumeMovesOffADrainedNodeButNotOntoOne(t *testing.T) {
	r := newMoveRig(t)
	r.Call(`POST /nodes/n1/update?version=%s {"Role":"worker","Availability":"drain"}`,
		r.Call("GET /nodes/n1").Get("Version.Index")).Is(200)
	r.says(r.move("data", "n2").Body, "Moved volume data to n2")
	r.move("data", "n1").Refuses(409, "paused or drained", "--availability active n1")
}

func TestVolumeMoveHidesItsCopyAndUndoesItselfOnCtrlC(t *testing.T) {
	r := newMoveRig(t)
	r.target.Hang(simengine.ArchivePut)
	stream := r.Open("POST /shoal/v1/volumes/data/move?node=n2")
	await.Equal(t, "uploads", 1, func() int { return r.target.Requests(simengine.ArchivePut) })

	equal(t, "volumes", volumesHeld(r.Cluster), []string{"data", "data"})
	await.Equal(t, "the view of the target", 2, func() int { return len(r.List()) })
	equal(t, "the list", volumeList(r.Cluster), "data")
	r.TryCreate("-v data:/d").Refuses(409, "volume data is being moved")
	r.TryCreate("-v n2/data:/d").Refuses(409, "volume data is being moved")
	r.Call(`POST /volumes/create {"Name":"n2/data"}`).Refuses(409, "is being moved")
	r.Call("DELETE /volumes/data").Refuses(409, "is being moved")
	r.move("data", "n2").Refuses(409, "another move")
	r.Call("POST /volumes/prune%s", filtered("all=true")).Refuses(409, "node n2 was not pruned")
	r.Call("POST /volumes/prune%s", filtered("all=true", "nodes=available")).Is(200)
	equal(t, "volumes after a prune", volumesHeld(r.Cluster), []string{"data", "data"})

	stream.Close()
	r.awaitClear("data", "")
	r.reads("data", "n1", "precious")
}

func TestVolumeMoveFindsABadCopy(t *testing.T) {
	r := newMoveRig(t)
	r.target.Distort(simengine.ArchiveGet, strings.NewReplacer("precious", "precioux").Replace)
	r.says(r.move("data", "n2").Get("..#.error"), "stays on n1", "/note", "has the content")
	r.awaitClear("data", "")
	r.reads("data", "n1", "precious")
}

func TestVolumeMoveYieldsToWhatIsDoneOnTheEngines(t *testing.T) {
	t.Parallel()
	t.Run("a write", func(t *testing.T) {
		r := newMoveRig(t)
		p := r.moveUntil(simengine.ArchivePut)
		r.write(r.source.Direct(), "newer")
		r.target.Resume()
		p.AwaitLog("was written to meanwhile")
		r.awaitClear("data", "")
		r.reads("data", "n1", "newer")
	})
	t.Run("a user of the source", func(t *testing.T) {
		r := newMoveRig(t)
		p := r.moveUntil(simengine.ArchivePut)
		r.source.Direct().Create("--name late -v data:/d")
		r.target.Resume()
		p.AwaitLog("in use on n1 by late")
		equal(t, "volumes", volumesHeld(r.Cluster), []string{"data", ""})
	})
	t.Run("a user of the copy", func(t *testing.T) {
		r := newMoveRig(t)
		p := r.moveUntil(simengine.ArchivePut)
		r.target.Direct().Create("--name late -v data:/d")
		r.target.Resume()
		p.AwaitLog("in use on n2 by late")
		r.AwaitLog("a container has begun to use it")
		equal(t, "the list", volumeList(r.Cluster), "n1/data n2/data")
	})
	t.Run("a volume of the name", func(t *testing.T) {
		r := newMoveRig(t)
		r.target.DropEvents(true)
		r.write(r.target.Direct(), "another's")
		r.says(r.move("n1/data", "n2").Body, "n2 has a volume data already")
		r.awaitClear("data", "data")
		r.reads("n2/data", "n2", "another's")
	})
	t.Run("a removal", func(t *testing.T) {
		r := newMoveRig(t)
		r.source.DropEvents(true)
		r.source.Direct().Call("DELETE /volumes/data").Is(204)
		r.move("data", "n2")
		r.awaitClear("", "")
	})
}

func TestVolumeMoveIsUndoneWhenItsTargetReturns(t *testing.T) {
	r := newMoveRig(t)
	p := r.moveUntil(simengine.ArchiveGet)
	r.target.StopListening()
	p.AwaitLog("stays on n1")
	r.AwaitState("n2", rig.Unhealthy)
	r.reads("data", "n1", "precious")
	restartWith(r.Cluster, 1)
	r.write(r.Client, "newer")

	r.target.Resume()
	r.target.Listen()
	r.AwaitHealthy(2)
	equal(t, "the list", volumeList(r.Cluster), "data")
	r.awaitClear("data", "")
	r.awaitMove("n2")
	r.reads("data", "n2", "newer")
}

func TestVolumeMoveIsUndoneByTheNextPrimary(t *testing.T) {
	t.Parallel()
	c := rig.NewManagedCluster(t, 3, 2)
	primary, replicas := c.Roles()
	r := moveRigOn(t, &rig.Cluster{Manager: primary, Engines: c.Engines})
	p := r.moveUntil(simengine.ArchiveGet)
	for _, replica := range replicas {
		replica.Stop()
	}
	p.AwaitLog("stays on n1")
	equal(t, "volumes, which a deposed primary must leave", volumesHeld(c), []string{"data", "data"})

	primary.Stop()
	r.target.Resume()
	for _, replica := range replicas {
		replica.Start()
	}
	r.Manager = replicas[0]
	r.awaitClear("data", "")
	r.awaitMove("n2")
	r.reads("data", "n2", "precious")
}

func TestVolumeMoveIsFinishedWhenItsSourceReturns(t *testing.T) {
	r := newMoveRig(t)
	r.moveAndLoseSource()
	restartWith(r.Cluster, 1)
	r.reads("data", "n2", "precious")
	r.write(r.Client, "newer")
	r.Call("DELETE /volumes/data").Refuses(409, "wait for node n1", "docker node rm n1")

	r.source.Listen()
	r.AwaitHealthy(2)
	equal(t, "the list", volumeList(r.Cluster), "data")
	r.reads("data", "n2", "newer")
	r.awaitClear("", "data")
}

func TestVolumeMoveKeepsASourceThatMayBeNeeded(t *testing.T) {
	t.Parallel()
	t.Run("it has changed", func(t *testing.T) {
		r := newMoveRig(t)
		r.moveAndLoseSource()
		r.target.StopListening() // so that the manager waits
		r.AwaitState("n2", rig.Unhealthy)
		r.source.Listen()
		r.write(r.source.Direct(), "diverged")
		r.target.Listen()
		r.AwaitLog("it has changed since it was copied")
		await.Equal(t, "the list", "n1/data n2/data", func() string { return volumeList(r.Cluster) })
		r.reads("n1/data", "n1", "diverged")
	})
	t.Run("its copy is gone", func(t *testing.T) {
		r := newMoveRig(t)
		r.moveAndLoseSource()
		await.Equal(t, "removing the copy", 204, func() int { return r.target.Direct().Call("DELETE /volumes/data").Status })
		r.source.Listen()
		await.Equal(t, "the list of n1", "data", func() string { return volumeList(r.Cluster, "node=n1") })
		r.reads("data", "n1", "precious")
	})
}

func TestCreateThatAMoveOvertakesGetsNoEmptyVolume(t *testing.T) {
	r := newMoveRig(t)
	r.target.PreloadImages("app:1")
	restartWith(r.Cluster, 2)
	p := r.moveUntil(simengine.ArchivePut)

	r.source.Hang(simengine.ImageLoad)
	created := rig.InBackground(t, func() rig.Answer { return r.TryCreate("-v data:/d app:1") })
	await.Equal(t, "loads", 1, func() int { return r.source.Requests(simengine.ImageLoad) })
	r.target.Resume()
	p.Output()
	r.source.Resume()
	equal(t, "the node", r.NodeOf(created().Is(201).Get("Id")), "n2")
	equal(t, "volumes", volumesHeld(r.Cluster), []string{"", "data"})
}

func TestVolumeMoveKeepsACopyThatMayBeNeeded(t *testing.T) {
	t.Parallel()
	restoreMidMove := func(r moveRig, afterMove func()) moveRig {
		p := r.moveUntil(simengine.ArchivePut)
		file := takeBackup(r.t, r.Manager)
		r.target.Resume()
		p.Output()
		r.Stop()
		afterMove()
		r.Cluster = &rig.Cluster{Manager: restoreElsewhere(r.t, file, rig.NodesURL(r.Engines...)), Engines: r.Engines}
		return r
	}
	t.Run("a restore", func(t *testing.T) {
		r := restoreMidMove(newMoveRig(t), func() {})
		r.AwaitLog("the original is gone")
		r.reads("data", "n2", "precious")
	})
	t.Run("a restore with a stale source", func(t *testing.T) {
		r := newMoveRig(t)
		r = restoreMidMove(r, func() { r.write(r.source.Direct(), "stale") })
		r.AwaitLog("the move may have been completed")
		equal(t, "the list", volumeList(r.Cluster), "n1/data n2/data")
		r.reads("n2/data", "n2", "precious")
	})
	t.Run("the loss of the source", func(t *testing.T) {
		r := newMoveRig(t)
		p := r.moveUntil(simengine.ArchiveGet)
		r.target.StopListening()
		p.AwaitLog("stays on n1")
		await.Equal(t, "removing the source", 204, func() int {
			return r.source.Direct().Call("DELETE /volumes/data").Status
		})
		r.target.Resume()
		r.target.Listen()
		r.AwaitLog("the original is gone")
		await.Equal(t, "the list of n2", "data", func() string { return volumeList(r.Cluster, "node=n2") })
		r.reads("data", "n2", "precious")
	})
}
