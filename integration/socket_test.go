package integration

import (
	"fmt"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

const (
	withSocket = "-v /var/run/docker.sock:/var/run/docker.sock"
	liftLimits = "shoal.socket=full"
)

// socketOf returns a client of what a container's engine has bound as its first mount.
func socketOf(t *testing.T, c *rig.Cluster, name string) *rig.Client {
	t.Helper()
	for _, e := range c.Engines {
		if e.Name() == c.NodeOf(name) {
			return rig.Dial(t, "unix://"+e.Direct().Inspect(name).Get("Mounts.0.Source"), nil)
		}
	}
	t.Fatalf("%s is on no engine", name)
	return nil
}

// startJob runs a container with the socket on n1, and returns a client of that socket.
func startJob(t *testing.T, c *rig.Cluster, name string, flags ...string) *rig.Client {
	t.Helper()
	c.Run("--name %s -e constraint:node==n1 %s %s busybox sleep 600", name, withSocket, strings.Join(flags, " "))
	return socketOf(t, c, name)
}

func TestASocketLeadsToTheClusterAndEndsWithItsContainer(t *testing.T) {
	t.Parallel()
	c := rig.NewManagedCluster(t, 3, 2, "--log-format", "json")
	c.Run("--name db -e constraint:node==n2 busybox sleep 600")
	job := startJob(t, c, "job")
	job.Inspect("db").Has("Node.Name", "n2")
	job.Inspect("job").Has("Mounts.0.Source", "/var/run/docker.sock").
		Has("HostConfig.Binds.0", "/var/run/docker.sock:/var/run/docker.sock")

	for i := range 3 {
		if node := c.NodeOf(job.Run("--name sibling-%d busybox sleep 600", i)); node != "n1" {
			t.Errorf("a sibling is on %s, and its job on n1", node)
		}
	}
	await.Equal(t, "audited under the job's name", true, func() bool {
		return strings.Contains(c.Primary().Log(), `"client":"container job"`)
	})

	// The limits hold whichever manager the agent reaches.
	primary, replicas := c.Roles()
	primary.Stop()
	await.Equal(t, "a removal without the old primary", 403, func() int {
		return job.StatusOf("DELETE /containers/db?force=1")
	})

	events := job.Open("GET /events")
	await.Equal(t, "the job's removal", 204, func() int { return replicas[0].StatusOf("DELETE /containers/job?force=1") })
	events.Rest()
	await.Equal(t, "served after the job's end", false, func() bool { return job.StatusOf("GET /containers/json") == 200 })
}

func TestWhichBindsAreTheSocket(t *testing.T) {
	t.Parallel()
	c := rig.NewGossipCluster(t, 2)
	for i, source := range []string{
		"/run/docker.sock", "//var/run/docker.sock", "/run/user/1000/docker.sock", "/Users/ada/.docker/run/docker.sock",
		filepath.Join(c.Dir, "shoal.sock"), // through which the request comes
	} {
		name := fmt.Sprint("job-", i)
		c.Run("--name %s -v %s:/tmp/api.sock:ro busybox sleep 600", name, source)
		job := socketOf(t, c, name)
		job.Inspect(name).Has("HostConfig.Binds.0", source+":/tmp/api.sock:ro")

		job.Run("--name reaper-%d -v /tmp/api.sock:/var/run/docker.sock busybox sleep 600", i)
		socketOf(t, c, fmt.Sprint("reaper-", i)).Call("GET /nodes").Has("#", "2")
	}
	c.Call(`POST /containers/create?name=mounted {"Image":"busybox","HostConfig":{"Mounts":[%s]}}`,
		`{"Type":"bind","Source":"/var/run/docker.sock","Target":"/s"}`).Is(201)
	socketOf(t, c, "mounted").Inspect("mounted").Has("HostConfig.Mounts.0.Source", "/var/run/docker.sock")

	c.Run("--name monitor -e constraint:node==n1 -l shoal.socket=node %s busybox sleep 600", withSocket)
	c.Engines[0].Direct().Inspect("monitor").Has("Mounts.0.Source", "/var/run/docker.sock")
	c.TryCreate("-l shoal.socket=readonly %s busybox", withSocket).Refuses(400, "must be read-only, node or full")
	c.TryCreate("-l shoal.socket=read-only -v /var/run:/host busybox").Refuses(400, "may lead to the node's own socket")
}

func TestWithoutAgentsTheSocketStaysTheNodesOwn(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 1)
	c.TryCreate("--name job %s busybox", withSocket).Is(201).Has("Warnings.#", "0")
	c.Engines[0].Direct().Inspect("job").Has("Mounts.0.Source", "/var/run/docker.sock")
	c.TryCreate("-l shoal.socket=read-only %s busybox", withSocket).Refuses(400, "shoal.socket=read-only", "an agent")
}

func TestASocketNeedsAManagersSignature(t *testing.T) {
	t.Parallel()
	c := rig.NewGossipCluster(t, 1)
	job, engine := startJob(t, c, "job"), c.Engines[0].Direct()
	original := engine.Inspect("job")
	forged := strings.Replace(original.Get("Config.Labels"), `\"since\"`, `\"mode\":\"full\",\"since\"`, 1)
	if forged == original.Get("Config.Labels") {
		t.Fatalf("no socket in %s", forged)
	}
	engine.Call(`POST /containers/create?name=forged {"Image":"busybox","Labels":%s,"HostConfig":{"Binds":%s}}`,
		forged, original.Get("HostConfig.Binds")).Is(201)
	await.Equal(t, "the forged container", 200, func() int { return c.StatusOf("GET /containers/forged/json") })
	job.Call("GET /shoal/v1/contexts").Refuses(403, liftLimits)
	c.Remove("job")
	await.Equal(t, "served for the forged container", false, func() bool { return job.StatusOf("GET /nodes") == 200 })
}

func TestTheModesOfASocket(t *testing.T) {
	t.Parallel()
	c := rig.NewGossipCluster(t, 2)
	c.Call(`POST /containers/create?name=web {"Image":"busybox","Env":["VIRTUAL_HOST=shop","constraint:node==n2"],%s}`,
		`"HostConfig":{"LogConfig":{"Type":"json-file","Config":{"tag":"hunter2"}}}`).Is(201)

	proxy := startJob(t, c, "proxy", "-l shoal.socket=read-only")
	proxy.Inspect("web").Has("Config.Env.0", "VIRTUAL_HOST=shop").Has("HostConfig.LogConfig.Config.tag", "")
	proxy.TryCreate("busybox").Refuses(403, "container proxy is read-only")
	proxy.Call("POST /containers/proxy/stop").Is(403)

	startJob(t, c, "job").TryCreate("-l %s %s busybox", liftLimits, withSocket).Refuses(403, "more than it has")

	deploy := startJob(t, c, "deploy", "-l", liftLimits)
	deploy.Run("-e constraint:node==n2 --pid host busybox sleep 600")
	deploy.Call("GET /shoal/v1/contexts").Is(200)
	deploy.Remove("web")
	c.TryCreate("-l shoal.socket=read-only --volumes-from deploy busybox").Refuses(400, "would not hold")
}

func TestASocketKeepsItsModeAndAgeOnAnotherNode(t *testing.T) {
	t.Parallel()
	c := rig.NewGossipCluster(t, 3)
	c.Create("--name proxy -e constraint:node==~n1 -l shoal.socket=read-only %s busybox", withSocket)
	c.Create("--name job -e constraint:node==~n1 %s busybox", withSocket)
	c.Run("--name younger -e constraint:node==n3 busybox sleep 600")
	for _, name := range []string{"proxy", "job"} {
		rig.Shoal(t, "container", "move", "-H", c.Docker.DaemonHost(), name, "n2").Output()
		c.Inspect(name).Has("Node.Name", "n2").Has("Mounts.0.Source", "/var/run/docker.sock")
	}
	socketOf(t, c, "proxy").Call("DELETE /containers/younger?force=1").Refuses(403, "read-only")
	socketOf(t, c, "job").Remove("younger")

	c.Run("--name task -e reschedule:on-node-failure -e constraint:node==~n1 -v %s:/s busybox sleep 600",
		filepath.Join(c.Dir, "shoal.sock"))
	node := c.Call("GET /nodes/n1").Is(200)
	c.Call(`POST /nodes/n1/update?version=%s {"Role":"worker","Availability":"drain"}`, node.Get("Version.Index")).Is(200)
	await.Equal(t, "the task is on the drained node", false, func() bool { return c.NodeOf("task") == "n1" })
	socketOf(t, c, "task").Inspect("job").Is(200)
}

func TestAJobSparesWhatIsOlderAndElsewhere(t *testing.T) {
	t.Parallel()
	c := rig.NewGossipCluster(t, 0)
	c.Engines = rig.NewEngines(t, 2, simengine.Options{Registry: simengine.NewRegistry("old", "new", "pruned")})
	c.Engines[0].PreloadImages("own", "shared")
	c.Engines[1].PreloadImages("direct", "shared")
	for _, e := range c.Engines {
		rig.Join(t, c.JoinURL(), e)
	}
	c.AwaitHealthy(2)
	// Each call leaves a running and a stopped container, a volume, a network and an image on a node.
	furnish := func(prefix, node string) {
		there := "-e constraint:node==" + node
		c.Run("--name %s-running %s busybox sleep 600", prefix, there)
		if prefix != "own" {
			c.Call("POST /images/create?fromImage=%s&tag=latest", prefix).Is(200)
		}
		c.Remove(c.Create("-v %s-data:/d %s %[1]s", prefix, there))
		c.Call(`POST /networks/create {"Name":"%s/%s-net"}`, node, prefix).Is(201)
		c.Create("--name %s-stopped %s busybox", prefix, there)
	}
	furnish("old", "n2")
	furnish("own", "n1")
	c.Call(`POST /volumes/create {"Name":"old-pending"}`).Is(201)
	c.Call("POST /images/busybox/tag?repo=old-alias").Is(201)
	exec := c.Call(`POST /containers/old-running/exec {"Cmd":["true"]}`).Is(201).Get("Id")
	job := startJob(t, c, "job")
	furnish("new", "n2")
	furnish("pruned", "n2")

	for _, call := range []string{
		"POST /containers/old-running/stop", "POST /containers/old-running/kill", "POST /containers/old-running/restart",
		"POST /containers/old-running/pause", "POST /containers/old-running/rename?name=mine",
		`POST /containers/old-running/update {"Memory":8000000}`, "POST /containers/old-running/attach?stream=1",
		`POST /containers/old-running/exec {"Cmd":["true"]}`, "POST /exec/" + exec + `/start {"Detach":true}`,
		"PUT /containers/old-running/archive?path=/", "POST /commit?container=old-running",
		"POST /containers/old-stopped/start", "DELETE /containers/old-stopped", "DELETE /containers/n2/old-running?force=1",
		`POST /networks/new-net/connect {"Container":"old-running"}`,
		`POST /networks/bridge/disconnect {"container":"old-running"}`,
		"DELETE /volumes/old-data?force=1", "DELETE /volumes/old-pending", "DELETE /networks/old-net",
		"DELETE /images/old", "DELETE /images/old-alias", "DELETE /images/busybox?force=1",
		"POST /shoal/v1/containers/old-stopped/move?node=n1", "POST /shoal/v1/volumes/old-data/move?node=n1",
		"DELETE /nodes/n2?force=1", "POST /shoal/v1/token/rotate", "GET /shoal/v1/store", "GET /debug/pprof/heap",
	} {
		job.Call("%s", call).Refuses(403, "container job", liftLimits)
	}
	job.TryCreate("--pid container:old-running busybox").Refuses(403, liftLimits)
	job.Call("GET /containers/old-running/logs?stdout=1").Is(200)
	job.Call("GET /system/df").Is(200)

	job.Call("POST /images/direct/tag?repo=direct").Is(201)
	job.Call("DELETE /images/direct").Refuses(403, liftLimits)
	job.Call("POST /images/busybox/tag?repo=mine").Is(201)
	job.Call("DELETE /images/mine").Is(200)
	for _, prefix := range []string{"new", "own"} {
		job.Call("DELETE /containers/%s-running?force=1", prefix).Is(204)
		job.Call("DELETE /images/%s", prefix).Is(200)
	}
	job.Call("DELETE /volumes/new-data").Is(204)
	job.Call("DELETE /networks/new-net").Is(204)

	prune := func(kind, filters, field, want string) {
		t.Helper()
		var deleted []string
		report := job.Call("POST /%s/prune?filters=%s", kind, url.QueryEscape(filters)).Is(200)
		for _, entry := range gjson.Get(report.Body, field).Array() {
			deleted = append(deleted, entry.Str)
		}
		if slices.Sort(deleted); strings.Join(deleted, " ") != want {
			t.Errorf("a prune of %s with %s took %q, want %s", kind, filters, deleted, want)
		}
	}
	prune("containers", `{"label":["other"]}`, "ContainersDeleted", "")
	prune("containers", `{"until":["1h"]}`, "ContainersDeleted", "")
	prune("volumes", `{}`, "VolumesDeleted", "")
	prune("volumes", `{"all":["1"],"node":["n1"]}`, "VolumesDeleted", "own-data")
	prune("volumes", `{"all":["1"]}`, "VolumesDeleted", "pruned-data")
	prune("networks", `{}`, "NetworksDeleted", "own-net pruned-net")
	job.Call("POST /containers/prune").Is(200).Has("ContainersDeleted.#", "3")
	prune("images", `{"dangling":["false"]}`, `ImagesDeleted.#(Untagged%"*:latest")#.Untagged`, "pruned:latest")
	c.Inspect("old-stopped").Is(200)
	c.Call("GET /images/shared/json").Is(200)
	c.Engines[0].Direct().Call("GET /images/shared/json").Is(404)
}

func TestAJobSparesWhatItHasDrawnToItsNode(t *testing.T) {
	t.Parallel()
	c := rig.NewGossipCluster(t, 2)
	c.Create("--name db -e constraint:node==~n2 -v rows:/r busybox")
	c.Remove(c.Create("-e constraint:node==~n2 -v idle:/r busybox"))
	job := startJob(t, c, "job")
	job.Remove(job.Create("--pid host -v rows:/r -v idle:/i busybox"))
	c.Inspect("db").Has("Node.Name", "n1")

	job.Call("DELETE /containers/db").Refuses(403, liftLimits)
	job.Call("POST /containers/prune").Is(200).Has("ContainersDeleted.#", "")
	job.Call("POST /volumes/prune?filters=%s", url.QueryEscape(`{"all":["1"]}`)).Is(200).Has("VolumesDeleted.#", "0")
}

func TestAJobHasAccessToItsOwnHostAlone(t *testing.T) {
	t.Parallel()
	c := rig.NewGossipCluster(t, 2)
	const bindOptions = `{"type":"none","o":"bind","device":"/etc"}`
	c.Call(`POST /volumes/create {"Name":"n2/etc","DriverOpts":%s}`, bindOptions).Is(201)
	job := startJob(t, c, "job")
	create := func(node, host string) rig.Answer {
		return job.Call(`POST /containers/create {"Image":"busybox","Env":["constraint:node==%s"],"HostConfig":{%s}}`,
			node, host)
	}
	for _, host := range []string{
		`"Privileged":true`, `"privileged":true`, `"CapAdd":["SYS_ADMIN"]`, `"MaskedPaths":[]`, `"NetworkMode":"host"`,
		`"NetworkMode":"` + c.Call("GET /networks/host").Get("Id") + `"`,
		`"PidMode":"host"`, `"IpcMode":"host"`, `"UsernsMode":"host"`, `"CgroupnsMode":"host"`, `"CgroupParent":"/"`,
		`"SecurityOpt":["seccomp=unconfined"]`, `"DeviceCgroupRules":["a *:* rwm"]`, `"Annotations":{"a":"b"}`,
		`"Binds":["/etc:/host:ro"]`, `"Binds":["/var/run/docker.sock:/s"]`, `"LogConfig":{"Type":"syslog"}`,
		`"Mounts":[{"Type":"bind","Source":"/etc","Target":"/host"}]`, `"FromTheFuture":true`,
		`"Mounts":[{"Type":"volume","Target":"/host","VolumeOptions":{"DriverConfig":{"Options":` + bindOptions + `}}}]`,
	} {
		create("n2", host).Refuses(503, "container job", liftLimits)
		c.Inspect(create("~n2", host).Is(201).Get("Id")).Has("Node.Name", "n1")
	}
	create("*", `"Binds":["etc:/host"]`).Refuses(503, liftLimits)
	job.TryCreate("-e reschedule:on-node-failure --pid host busybox").Refuses(403, liftLimits)
	job.Call(`POST /volumes/create {"Name":"n2/root","DriverOpts":%s}`, bindOptions).Refuses(403, liftLimits)
	job.Call(`POST /networks/create {"Name":"n2/lan","Driver":"macvlan"}`).Refuses(403, liftLimits)
	job.Call(`POST /volumes/create {"Name":"root","DriverOpts":%s}`, bindOptions).Is(201)
	c.Call("GET /volumes/n1/root").Is(200)
	job.Call("POST /build?networkmode=host&buildargs=%s", url.QueryEscape(`{"constraint:node=":"n2"}`)).
		Refuses(403, liftLimits)

	// These are younger than the job, so only their access to their host keeps it out.
	c.Run("--name sharing -e constraint:node==n2 --pid host busybox sleep 600")
	c.Run("--name binding -v etc:/host busybox sleep 600")
	c.Run("--name borrowing --volumes-from binding busybox sleep 600")
	c.Engines[1].Direct().Run("--name direct busybox sleep 600")
	await.Equal(t, "the adopted container", 200, func() int { return c.StatusOf("GET /containers/direct/json") })
	for _, name := range []string{"sharing", "binding", "borrowing", "direct"} {
		job.Call(`POST /containers/%s/exec {"Cmd":["true"]}`, name).Refuses(403, liftLimits)
		job.Call("GET /containers/%s/archive?path=/host", name).Refuses(403, liftLimits)
		job.Call("PUT /containers/%s/archive?path=/host", name).Refuses(403, liftLimits)
		job.TryCreate("--volumes-from %s busybox", name).Refuses(403, liftLimits)
		job.TryCreate("--network container:%s busybox", name).Refuses(403, liftLimits)
		job.Call("POST /containers/%s/pause", name).Is(204)
	}
	job.Run("--name plain -e constraint:node==n2 -m 64m -v data:/d -p 80 busybox sleep 600")
	job.Call(`POST /containers/plain/exec {"Cmd":["true"],"Privileged":true}`).Refuses(403, liftLimits)
	exec := job.Call(`POST /containers/plain/exec {"Cmd":["true"]}`).Is(201).Get("Id")
	job.Call(`POST /exec/%s/start {"Detach":true}`, exec).Is(200)

	job.Call(`POST /volumes/create {"Name":"etc","DriverOpts":%s}`, bindOptions).Is(201)
	c.Call("GET /volumes/etc").Is(200) // It has not been made again on the job's node.

	// A move is no way round.
	c.Call(`POST /networks/create {"Name":"n2/far"}`).Is(201)
	c.Create("--name tool -e constraint:node==~n1 --pid host busybox")
	job.Call(`POST /networks/far/connect {"Container":"tool"}`).Refuses(400, liftLimits)
	c.Inspect("tool").Has("Node.Name", "n1")
	job.Create("--name tied --pid host -v shared:/d busybox")
	c.TryCreate("-e constraint:node==n2 -v shared:/d busybox").Refuses(503, "access to its host")
	c.Inspect("tied").Has("Node.Name", "n1")
}

func TestASocketPassesOverAgentsOfTheFirstRelease(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	release, c := rig.BuildRelease(t, firstRelease), rig.NewGossipCluster(t, 0)
	c.Engines = rig.NewEngines(t, 2, simengine.Options{})
	old := rig.NewAgent(t, c.JoinURL(), c.Engines[0])
	old.Release = release
	old.Start()
	rig.Join(t, c.JoinURL(), c.Engines[1])
	c.AwaitHealthy(2)

	for range 3 {
		c.Inspect(c.Create("%s busybox", withSocket)).Has("Node.Name", "n2")
	}
	held := c.TryCreate("--name held -e constraint:node==n1 %s busybox", withSocket).Is(201)
	if warning := held.Get("Warnings.0"); !strings.Contains(warning, "that of node n1 alone") {
		t.Errorf("the warning is %q", warning)
	}
	c.Engines[0].Direct().Inspect("held").Has("Mounts.0.Source", "/var/run/docker.sock")
	c.TryCreate("-e constraint:node==n1 -l shoal.socket=read-only %s busybox", withSocket).Refuses(400, "n1 lacks")
}
