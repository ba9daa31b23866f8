package integration

import (
	"net/http"
	"os"
	"sync/atomic"
	"testing"

	"github.com/docker/docker/api/types/image"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

func TestReplacementIsTheSameContainer(t *testing.T) {
	t.Parallel()
	c := tasks(t, rig.NewCluster(t, 2, shortGrace...))
	n1, n2 := c.Engines[0], c.Engines[1]
	id := c.Run(movableOnN1 +
		"--name web -m 1g -p 8080:80 -e COLOUR=blue -l tier=front -l shoal.volumes=disposable " +
		"-v cache:/cache busybox sleep 4242")
	c.Call(`POST /containers/web/update {"Memory":2147483648,"CpuShares":0,"RestartPolicy":{"Name":"always"}}`).Is(200)
	c.Call("POST /containers/web/rename?name=site").Is(204)
	c.Run("--name plain -e constraint:node==~n1")
	unstarted := c.Create(movableOnN1 + "--name unstarted")
	before := c.Inspect("site")

	c.TakeDown(n1)
	after := c.awaitOn("site", "n2", "running")
	for _, path := range []string{
		"Id", "Created", "Config.Hostname", swarmIDPath, "Name", "Image", "Config.Image", "Config.Env", "Config.Cmd",
		"Config.Labels.tier", "HostConfig.Memory", "HostConfig.RestartPolicy", "HostConfig.PortBindings", "HostConfig.Binds",
	} {
		after.Has(path, before.Get(path))
	}
	after.Has("HostConfig.Memory", "2147483648").Has(`Config.Labels.shoal\.replaces`, id)
	c.Inspect(before.Get(swarmIDPath)).Has("Id", after.Get("Id"))
	c.awaitContents(n2, "site:running", "unstarted:created")
	equal(t, "reserved on n2", c.ReservedMemory("n2"), "2 GiB")

	// The name means the replacement at every moment of the node's return.
	c.stall(n1, stopRoute, func() { c.BringBack(n1) })
	c.Inspect("site").Has("Id", after.Get("Id"))
	equal(t, "docker ps while both run", c.Names("name=site"), "site")
	n1.Resume()
	await.Equal(t, "what n1 has", "plain:running "+superseded("site", id), func() string {
		c.Inspect("site").Has("Id", after.Get("Id"))
		return contents(n1)
	})
	n1.Direct().Inspect(id).Has("HostConfig.RestartPolicy.Name", "no")
	n1.Direct().Call("GET /containers/%s/json", unstarted).Is(404)
	equal(t, "volumes", volumesHeld(c.Cluster), []string{"cache", "cache"})
	original := c.awaitOriginal("site")
	c.Inspect(before.Get(swarmIDPath)).Has("Id", after.Get("Id"))
	c.Call("POST /shoal/v1/containers/%s/adopt", original).Refuses(409, "replaced already")

	// It moves again, to the node that has its original.
	c.TakeDown(n2)
	c.awaitOn("site", "n1", "running").Has(swarmIDPath, before.Get(swarmIDPath)).
		Has("Config.Image", before.Get("Config.Image"))
}

func TestReplacementRunsOnlyIfLeftRunning(t *testing.T) {
	t.Parallel()
	c := tasks(t, rig.NewCluster(t, 2, shortGrace...))
	n1 := c.Engines[0]
	for _, name := range []string{"stopped", "killed", "signalled", "restarted", "removed", "ended", "removed-directly"} {
		c.Run(movableOnN1+"--name %s", name)
	}
	c.Create(movableOnN1 + "--name created")
	c.Create(movableOnN1 + "--name started-directly")
	for _, call := range []string{
		"stopped/stop", "killed/kill", "signalled/kill?signal=HUP", "restarted/stop", "restarted/start",
	} {
		c.Call("POST /containers/%s", call).Is(204)
	}
	c.Remove("removed")
	n1.Direct().Remove("removed-directly")
	n1.Direct().Call("POST /containers/started-directly/start").Is(204)
	rig.Check(t, n1.Exit("ended", 0))
	c.AwaitLog("Container ended has ended")

	c.TakeDown(n1)
	c.awaitContents(c.Engines[1], "stopped:created", "killed:created", "signalled:running", "restarted:running",
		"ended:created", "created:created", "started-directly:running")
	await.Equal(t, "held", "", c.held)
	c.Call("POST /containers/stopped/start").Is(204)
	c.Create("--name removed")
}

func TestContainerThatStopsWithItsHostIsReplacedRunning(t *testing.T) {
	t.Parallel()
	c := tasks(t, rig.NewCluster(t, 2, shortGrace...))
	rig.Check(t, c.Engines[0].Exit(c.Run(movableOnN1+"--name web"), 143))
	await.Equal(t, "exited containers", "web", func() string { return c.Names("status=exited") })
	c.TakeDown(c.Engines[0])
	c.awaitOn("web", "n2", "running")
}

func TestReplacementHasTheVerySameImage(t *testing.T) {
	t.Parallel()
	hub := simengine.NewRegistry("app:1")
	engines := rig.NewEngines(t, 2, simengine.Options{Registry: hub})
	engines[0].PreloadImages("app:1", "built:here")
	c := tasks(t, rig.Manage(t, engines, shortGrace...))
	c.TryCreate(movableOnN1+"--name local built:here").Is(201).Has("Warnings", "[]")
	built := engines[0].Images()["built:here"]
	engines[1].Direct().Call("GET /images/%s/json", built).Is(200)

	first := c.Inspect(c.Run(movableOnN1 + "--name app app:1")).Get("Image")
	hub.Publish("app:1")
	_, err := c.Pull("app:1", image.PullOptions{})
	rig.Check(t, err)
	if c.Call("GET /images/app:1/json").Is(200).Get("Id") == first {
		t.Fatal("the tag has not moved")
	}

	c.TakeDown(engines[0])
	c.awaitOn("app", "n2", "running").Has("Image", first).Has("Config.Image", "app:1")
	c.awaitOn("local", "n2", "created").Has("Image", built)
}

func TestDependenciesMoveFirstAndTogether(t *testing.T) {
	t.Parallel()
	c := tasks(t, rig.NewCluster(t, 3, shortGrace...))
	db := c.Run(movableOnN1 + "--name db")
	c.Run(movable + "--name app --link db:store")
	c.Run(movable+"--name sidecar --network container:%s", db)
	c.Call("POST /containers/db/rename?name=base").Is(204)
	c.Run("--name fixed -e constraint:node==n1")
	c.Run(movable + "--name leaning --link fixed:fixed")

	c.TakeDown(c.Engines[0])
	await.Equal(t, "running containers", 3, func() int { return len(c.List("status=running", "label=shoal.replaces")) })
	base := c.Inspect("base")
	for name, uses := range map[string][2]string{
		"app": {"HostConfig.Links", "base:"}, "sidecar": {"HostConfig.NetworkMode", "container:" + base.Get("Id")},
	} {
		dependent := c.awaitOn(name, base.Get("Node.Name"), "running")
		mentions(t, name+"'s "+uses[0], dependent.Get(uses[0]), uses[1])
		if !timeAt(t, dependent, "State.StartedAt").After(timeAt(t, base, "State.StartedAt")) {
			t.Errorf("%s started before what it depends on", name)
		}
	}
	c.awaitHeld("leaning", "fixed")
}

func TestReplacementWaitsForRoom(t *testing.T) {
	t.Parallel()
	c := tasks(t, smallCluster(t, 2, shortGrace...))
	c.Run(movableOnN1 + "--name big -m 2g -l shoal.wait=1h")
	c.Run(movableOnN1 + "--name small")
	c.Run("--name holder -m 1g")

	c.TakeDown(c.Engines[0])
	c.awaitOn("small", "n2", "running")
	c.awaitHeld("big", "lacks memory")
	c.Call("GET /containers/big/json").Refuses(503, "n1", "has not been rescheduled", "lacks memory")
	c.TryCreate("--name big").Refuses(409, "already in use")
	equal(t, "the queue", waiting(c.Cluster), "")

	c.Remove("holder")
	c.awaitOn("big", "n2", "running")
	await.Equal(t, "held", "", c.held)
}

func TestReplacementThatWillNotStartTriesEachNodeOnce(t *testing.T) {
	t.Parallel()
	c := tasks(t, rig.NewCluster(t, 3, shortGrace...))
	others := c.Engines[1:]
	c.Run(movableOnN1 + "--name web")
	var starts atomic.Int32
	for _, e := range others {
		e.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
			refused := refuseStarts(w, r)
			if refused {
				starts.Add(1)
			}
			return refused
		})
	}
	c.TakeDown(c.Engines[0])
	await.Equal(t, "a third try", true, func() bool { return starts.Load() >= 3 })
	c.awaitHeld("web", "no such device")
	for _, e := range others {
		equal(t, "creates on "+e.Name(), e.Requests(simengine.ContainerCreate), 1)
		e.Intercept(nil)
	}
	await.Equal(t, "what n2 and n3 have", "web:running", func() string {
		return contents(others[0]) + contents(others[1])
	})
}

func TestDataHoldsAContainerOnItsNode(t *testing.T) {
	t.Parallel()
	c := tasks(t, rig.NewCluster(t, 2, shortGrace...))
	c.Call(`POST /networks/create {"Name":"back"}`).Is(201)
	stays := map[string][2]string{
		"named":   {"-v data:/d", "data in volume data"},
		"bound":   {"-v /srv/data:/d", "can write to /srv/data"},
		"bridged": {"--network back -l shoal.volumes=disposable", "on network back"},
	}
	for name, tc := range stays {
		warnings := c.TryCreate(movableOnN1+"--name %s %s", name, tc[0]).Is(201).Get("Warnings")
		mentions(t, "the warnings", warnings, "container "+name+" will not be rescheduled")
		mentions(t, "the warnings", warnings, tc[1])
	}
	const anonymous = `{"Image":"busybox","Env":["reschedule:on-node-failure","constraint:node==~n1"],"Volumes":{"/d":{}}}`
	mentions(t, "the warnings", c.Call("POST /containers/create?name=anonymous %s", anonymous).Is(201).Get("Warnings"),
		"an anonymous volume")
	c.TryCreate(movableOnN1+"--name scratch -v cache:/c -l shoal.volumes=disposable").Is(201).Has("Warnings", "[]")
	c.Create(movableOnN1 + "--name joined")
	c.Call(`POST /networks/back/connect {"Container":"joined"}`).Is(200)
	c.awaitHeld("joined", "on network back")
	c.Create(movableOnN1 + "--name left --network back")
	c.Call(`POST /networks/back/disconnect {"Container":"left"}`).Is(200)

	c.TakeDown(c.Engines[0])
	c.awaitContents(c.Engines[1], "scratch:created", "left:created")
	for name, tc := range stays {
		c.awaitHeld(name, tc[1])
		c.Call("POST /containers/%s/start", name).Refuses(503, tc[1])
	}
	c.awaitHeld("anonymous", "an anonymous volume")
	c.Engines[1].Direct().Inspect("left").Has("HostConfig.NetworkMode", "none")
	c.Inspect("left").Has("HostConfig.NetworkMode", "back")
}

func TestReadOnlyBindNeedsItsPath(t *testing.T) {
	t.Parallel()
	c, dir := tasks(t, rig.NewGossipCluster(t, 0, shortGrace...)), t.TempDir()
	c.Engines = rig.NewEngines(t, 2, simengine.Options{})
	for _, e := range c.Engines {
		rig.Join(t, c.JoinURL(), e)
	}
	c.AwaitHealthy(2)
	c.TryCreate(movableOnN1+"--name reader -v %s:/conf:ro", dir).Is(201).Has("Warnings", "[]")
	rig.Check(t, os.Remove(dir)) // the agents share a file system

	c.TakeDown(c.Engines[0])
	c.awaitHeld("reader", "could not show "+dir)
	rig.Check(t, os.Mkdir(dir, 0o700))
	c.awaitOn("reader", "n2", "created")
}

func TestReschedulePolicyIsChecked(t *testing.T) {
	t.Parallel()
	c := tasks(t, rig.NewCluster(t, 2))
	for args, complaint := range map[string]string{
		movable + "--rm":                  "--rm",
		"-e reschedule:always":            "invalid reschedule policy: always",
		movable + "-e reschedule:off":     "too many reschedule policies",
		movable + "-l shoal.volumes=keep": "can only be disposable",
		movable + "-l shoal.fence=maybe":  "must be true or false",
		"-l shoal.fence=true":             "is for a container with reschedule",
		movable + "-l shoal.fence=true":   "needs an agent",
	} {
		c.TryCreate("%s", args).Refuses(400, complaint)
	}
	equal(t, "containers", c.Holdings(), []int{0, 0})

	pinned := c.TryCreate(movable + "--name pinned -e constraint:node==n1").Is(201)
	mentions(t, "the warnings", pinned.Get("Warnings"), "no other healthy node meets its constraints")
}

func TestReplacementGetsGPUsAfresh(t *testing.T) {
	t.Parallel()
	c := tasks(t, labelledCluster(t, "shoal.gpus", []string{"1", "", "2"}, shortGrace...))
	c.Run("--gpus 1 -e constraint:node==n3")
	equal(t, "its devices before", devices(c.Cluster, c.Run(movableOnN1+"--name trainer --gpus 1")), "0")
	c.TakeDown(c.Engines[0])
	c.awaitOn("trainer", "n3", "running")
	equal(t, "its devices after", devices(c.Cluster, "trainer"), "1")
	await.Equal(t, "GPUs reserved", "2 / 2", func() string { return reservedGPUs(c.Cluster, "n3") })
}

func TestContainerMadeDirectlyMovesOnceAdopted(t *testing.T) {
	t.Parallel()
	c := tasks(t, rig.NewCluster(t, 2, shortGrace...))
	n1, direct := c.Engines[0], c.Engines[0].Direct()
	direct.Run(`--name asking -l com.docker.swarm.reschedule-policies=["on-node-failure"] -l com.docker.swarm.id=forged`)
	direct.Run("--name fleeting --rm")
	direct.Run("--name fenced -l shoal.fence=true")
	old := direct.Run("--name old -m 1g -p 8080:80 -e COLOUR=blue -l tier=back busybox sleep 4242")
	helper := direct.Run("--name helper --network container:%s", old)
	await.Equal(t, "containers", 5, func() int { return len(c.List("status=running")) })
	for _, name := range []string{"old", "old", "helper"} {
		c.Call("POST /shoal/v1/containers/%s/adopt", name).Is(200).Has("warnings", "[]")
	}
	c.Call("POST /shoal/v1/containers/fleeting/adopt").Refuses(400, "cannot adopt", "--rm")
	c.Call("POST /shoal/v1/containers/fenced/adopt").Refuses(400, "shoal.fence", "made through a manager")
	c.Call("POST /shoal/v1/containers/absent/adopt").Refuses(404, "absent")
	before := c.Inspect("old")

	c.TakeDown(n1)
	after := c.awaitOn("old", "n2", "running")
	for _, path := range []string{
		"Image", "Config.Image", "Config.Env", "Config.Cmd", "Config.Labels.tier",
		"HostConfig.Memory", "HostConfig.PortBindings",
	} {
		after.Has(path, before.Get(path))
	}
	after.Has("Id", old).Has("Config.Hostname", old[:12])
	c.awaitContents(c.Engines[1], "old:running", "helper:running")
	c.awaitHeld("asking", "shoal adopt")

	c.BringBack(n1)
	c.awaitContents(n1, "asking:running", "fleeting:running", "fenced:running",
		superseded("old", old), superseded("helper", helper))
}

func TestComposeSeesOneReplicaAfterAMove(t *testing.T) {
	t.Parallel()
	c := tasks(t, rig.NewCluster(t, 2, shortGrace...))
	const flags = movableOnN1 + "-l com.docker.compose.oneoff=False "
	c.Run(flags+"--name p-web-1 %s", replica("web"))

	// Compose recreates a replica under another name, and then gives it the old one's.
	id := c.Run(flags+"--name tmp_p-web-1 -e VERSION=2 %s", successor("web"))
	c.Remove("p-web-1")
	c.Call("POST /containers/tmp_p-web-1/rename?name=p-web-1").Is(204)

	c.TakeDown(c.Engines[0])
	c.awaitOn("p-web-1", "n2", "running").Has("Config.Env.@reverse.0", "VERSION=2").
		Has(`Config.Labels.com\.docker\.compose\.service`, "web")
	c.BringBack(c.Engines[0])
	c.awaitContents(c.Engines[0], superseded("p-web-1", id))
	await.Equal(t, "the project's containers", 2, func() int { return len(c.List("label=com.docker.compose.project=p")) })
	equal(t, "its replicas",
		c.Names("label=com.docker.compose.project=p", "label=com.docker.compose.oneoff=False"), "p-web-1")
}

func TestManyContainersMoveWithoutOverbooking(t *testing.T) {
	t.Parallel()
	c := tasks(t, smallCluster(t, 3, shortGrace...))
	for i := range 8 {
		c.Run(movableOnN1+"--name w%d -m 256m", i)
	}
	for _, node := range []string{"n2", "n3"} {
		c.Run("-m 1g -e constraint:node==%s", node)
	}
	c.TakeDown(c.Engines[0])
	await.Equal(t, "running replacements", 8, func() int { return len(c.List("status=running", "label=shoal.replaces")) })
	equal(t, "containers per engine", c.Holdings(), []int{8, 5, 5})
}
