package integration

import (
	"cmp"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/docker/docker/api/types/image"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

// movesOf counts the moves that a manager has made since it started.
func movesOf(c *rig.Cluster) int { return strings.Count(c.Log(), `msg="Moved `) }

// followRig is a cluster with agents, in which things follow the work. Its nodes have 8 GiB and 4 GPUs each.
type followRig struct {
	*rig.Cluster
	t *testing.T
}

func newFollowRig(t *testing.T, nodes int, flags ...string) followRig {
	t.Helper()
	r := followRig{rig.NewGossipCluster(t, 0, flags...), t}
	r.Engines = rig.NewEngines(t, nodes, simengine.Options{
		Labels: map[string]string{"shoal.gpus": "4"}, Registry: simengine.NewRegistry("app:1"),
	})
	url := r.JoinURL()
	for _, e := range r.Engines {
		r.Agents = append(r.Agents, rig.Join(t, url, e))
	}
	r.AwaitHealthy(nodes)
	return r
}

// followCases runs each case on a cluster of its own.
func followCases(t *testing.T, nodes int, cases map[string]func(followRig), flags ...string) {
	t.Helper()
	for name, run := range cases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			run(newFollowRig(t, nodes, flags...))
		})
	}
}

// put creates a container on a node, by a soft constraint, so that it is free to leave.
func (r followRig) put(node, name, args string) {
	r.t.Helper()
	r.Create("--name %s -e constraint:node==~%s %s", name, node, args)
	r.isOn(node, name)
}

// run is put and start.
func (r followRig) run(node, name, args string) {
	r.t.Helper()
	r.put(node, name, args)
	r.start(name).Is(204)
}

// ran leaves a container that has run on a node.
func (r followRig) ran(node, name, args string) {
	r.t.Helper()
	r.run(node, name, args)
	r.stop(name)
}

func (r followRig) start(name string) rig.Answer { return r.Call("POST /containers/%s/start", name) }

func (r followRig) stop(name string) { r.Call("POST /containers/%s/stop?t=0", name).Is(204) }

func (r followRig) network(name string) { r.Call(`POST /networks/create {"Name":%q}`, name).Is(201) }

func (r followRig) connect(name string) rig.Answer {
	return r.Call(`POST /networks/net/connect {"Container":%q}`, name)
}

// fill leaves an idle volume on a node, with a file of so many KiB.
func (r followRig) fill(node, volume string, size int) {
	r.t.Helper()
	r.put(node, "filler", "-v "+volume+":/v")
	r.WriteFile("filler", "/v/file", strings.Repeat("x", size<<10))
	r.Remove("filler")
}

func (r followRig) isOn(node string, containers ...string) {
	r.t.Helper()
	for _, ref := range containers {
		equal(r.t, "the node of "+ref, r.NodeOf(ref), node)
	}
}

func (r followRig) hasMoved(times int) {
	r.t.Helper()
	equal(r.t, "moves", movesOf(r.Cluster), times)
}

// refuses checks the whole text of a refusal, and that nothing has moved.
func (r followRig) refuses(answer rig.Answer, status int, message string) {
	r.t.Helper()
	answer.Is(status).Has("message", message)
	r.hasMoved(0)
}

func TestThingsMoveToWhereARequestCanBeMet(t *testing.T) {
	t.Parallel()
	followCases(t, 3, map[string]func(followRig){
		"the fewest bytes move": func(r followRig) {
			r.fill("n1", "small", 10)
			r.fill("n2", "large", 300)
			r.fill("n3", "one", 100)
			r.fill("n3", "two", 100)
			r.isOn("n2", r.Create("-v small:/a -v large:/b -v one:/c -v two:/d -e constraint:node==~n1"))
			r.hasMoved(2)
			equal(r.t, "bytes", len(r.ReadVolumeFile("one", "file")), 100<<10)
		},
		"a container's own files count": func(r followRig) {
			r.fill("n1", "data", 100)
			r.put("n2", "db", "")
			r.WriteFile("db", "/file", strings.Repeat("x", 300<<10))
			r.isOn("n2", r.Create("-v data:/d --link db"))
		},
		"a third node takes what neither can": func(r followRig) {
			r.put("n1", "ann", "-e constraint:node!=n2")
			r.put("n2", "bob", "-e constraint:node!=n1")
			r.isOn("n3", r.Create("--link ann --link bob"), "ann", "bob")
		},
		"a constraint makes the larger one move": func(r followRig) {
			r.fill("n1", "large", 300)
			r.put("n2", "fixed", "-e constraint:node==n2")
			r.isOn("n2", r.Create("-v large:/l --link fixed"))
		},
		"reservations move too": func(r followRig) {
			r.run("n2", "hog", "-m 3g")
			r.put("n1", "ann", "-m 2g -v data:/d")
			r.put("n1", "bob", "-m 2g -v data:/d")
			r.run("n1", "other", "-m 4g")
			r.isOn("n3", r.Create("-m 2g -v data:/d -e constraint:node==~n2"), "ann", "bob")
			equal(r.t, "reserved on n3", r.ReservedMemory("n3"), "6 GiB")
			await.Equal(r.t, "reserved on n1", "4 GiB", func() string { return r.ReservedMemory("n1") })
		},
		"an exited container needs no room": func(r followRig) {
			r.ran("n1", "done", "-m 6g -v data:/d")
			r.run("n2", "hog", "-m 6g")
			r.isOn("n2", r.Create("-v data:/d --link hog"), "done")
		},
		"a running container draws the rest to it": func(r followRig) {
			r.fill("n1", "large", 300)
			r.run("n2", "db", "")
			r.isOn("n2", r.Create("-v large:/l --link db"))
		},
		"a connect moves the container": func(r followRig) {
			r.network("net")
			r.run("n1", "proxy", "--network net")
			r.put("n2", "app", "")
			r.connect("app").Is(200)
			r.isOn("n1", "app")
		},
		"a connect moves the network": func(r followRig) {
			r.network("net")
			r.put("n1", "proxy", "--network net")
			r.run("n2", "app", "")
			r.connect("app").Is(200)
			r.start("proxy").Is(204)
			r.isOn("n2", "proxy")
		},
		"containers older than their network meet on a third node": func(r followRig) {
			r.put("n1", "ann", "--network net -e constraint:node!=n2")
			r.put("n2", "bob", "--network net -e constraint:node!=n1")
			r.network("net")
			r.start("ann").Is(204)
			r.stop("ann")
			r.start("bob").Is(204)
			r.start("ann").Is(204)
			r.isOn("n3", "ann", "bob")
		},
		"a hard affinity brings its container": func(r followRig) {
			r.put("n1", "db", "")
			r.isOn("n2", r.Create("-e affinity:container==db -e constraint:node==n2"), "db")
		},
		"a hard affinity is kept, from either end": func(r followRig) {
			r.put("n1", "db", "")
			r.put("n1", "app", "-e affinity:container==db")
			r.Remove(r.Create("--link db -e constraint:node==n2"))
			r.isOn("n2", "db", "app")
			r.Create("--link app -e constraint:node==n3")
			r.isOn("n3", "db", "app")
		},
		"an anonymous volume goes with the last container that inherited it": func(r followRig) {
			r.put("n1", "source", "-v /anonymous")
			r.Create("--name heir --volumes-from source -e constraint:node==n2")
			r.Call("DELETE /containers/source?v=1").Is(204)
			r.Call("GET /volumes").Has("Volumes.#", "1")
			r.Call("DELETE /containers/heir?v=1").Is(204)
			r.Call("GET /volumes").Has("Volumes.#", "0")
		},
		"a link to a removed container holds nothing": func(r followRig) {
			r.put("n1", "db", "")
			r.put("n1", "app", "--link db")
			r.Remove("db")
			r.run("n1", "db", "")
			r.isOn("n2", r.Create("--link app -e constraint:node==n2"), "app")
		},
		"a failed start is still to be seen": func(r followRig) {
			r.put("n1", "failed", "--network missing")
			r.start("failed").Is(404)
			before := r.Inspect("failed").Has("State.ExitCode", "128").Get("State.[Status,ExitCode,Error]")
			r.isOn("n2", r.Create("--link failed -e constraint:node==n2"), "failed")
			r.Inspect("failed").Has("State.[Status,ExitCode,Error]", before)
		},
		"a cache volume stays, and the target gets its own": func(r followRig) {
			r.Call(createCache).Is(201)
			r.put("n1", "job", "-v tools:/t -v data:/d")
			r.WriteFile("job", "/t/file", "cached")
			r.Create("-v data:/d -e constraint:node==n2")
			r.isOn("n2", "job")
			await.Equal(r.t, "volumes", `["tools" "data tools" ""]`, func() string {
				return fmt.Sprintf("%q", volumesHeld(r.Cluster))
			})
			r.Engines[1].Direct().Call("GET /volumes/tools").Has(`Labels.shoal\.scope`, "node")
			equal(r.t, "the first cache", r.Engines[0].Direct().ReadVolumeFile("tools", "file"), "cached")
		},
	})
}

func TestThingsLeaveAnUnavailableNodeAndNeverGoToOne(t *testing.T) {
	t.Parallel()
	cases := map[string]func(followRig){}
	for _, availability := range []string{"pause", "drain"} {
		cases[availability] = func(r followRig) {
			r.fill("n1", "large", 300)
			r.fill("n2", "small", 1)
			updateNode(r.Client, "n1", availability, "{}").Is(200)
			r.TryCreate("-v small:/s -e constraint:node==n1").Refuses(503, "paused or drained")
			r.hasMoved(0)
			r.isOn("n2", r.Create("-v large:/l -v small:/s"))
		}
	}
	followCases(t, 2, cases)
}

func TestNothingMovesInVain(t *testing.T) {
	t.Parallel()
	r := newFollowRig(t, 3)
	r.network("net")
	r.put("n1", "first", "-v one:/v --network net -p 8080:80 -l com.docker.compose.project=p")
	r.put("n2", "second", "-v two:/v")
	r.run("n1", "busy", "-m 6g")

	for _, args := range []string{"", "-e constraint:node==~n3", "-e affinity:container==~second", "-m 2g"} {
		id := r.Create("-v one:/v --network net %s", args)
		r.isOn("n1", id)
		r.Remove(id)
	}
	r.isOn("n2", r.Create("-v two:/v -l com.docker.compose.project=p"))

	const together = "could not take all the containers that must be together"
	r.TryCreate("--name second -v one:/1 -v two:/2").Refuses(409, "is already in use")
	r.TryCreate("-v one:/1 -v two:/2 app:1").Refuses(404, "No such image")
	r.TryCreate("-v one:/1 -v two:/2 -m 9g").Refuses(503, noFit+"0/3 nodes fit: 3 lack memory")
	r.TryCreate("-v one:/1 -e constraint:node==n9").Refuses(503, noFit+"0/3 nodes fit: 3 fail constraint node==n9")
	r.TryCreate("-v one:/1 -p 8080:80").Refuses(503, together)
	r.TryCreate("-v one:/1 -e affinity:container!=first").Refuses(503, together)
	r.TryCreate("-v one:/1 --link second -e constraint:node!=n1 -e constraint:node!=n2 -e constraint:node!=n3").Is(503)
	r.hasMoved(0)

	_, err := r.Pull("app:1", image.PullOptions{})
	rig.Check(t, err)
	r.Create("-v one:/1 -v two:/2 app:1")
	r.hasMoved(1)
}

func TestRefusalsNameTheRunningContainers(t *testing.T) {
	t.Parallel()
	r := newFollowRig(t, 3)
	r.network("net")
	r.run("n1", "web", "--network net -v one:/v")
	r.run("n1", "api", "--network net")
	r.run("n2", "db", "-v two:/v")
	r.run("n3", "cron", "-v three:/v")
	r.Engines[2].Direct().Create("--name early --network net -v three:/v")
	await.Equal(t, "the view", "early", func() string { return r.Names("name=early") })
	r.put("n3", "fixed", "-v four:/v -e constraint:node==n3")

	const stopOneSide = ": stop one side, and it can move to the other"
	r.refuses(r.TryCreate("-v one:/1 -v two:/2"), 400,
		"a container runs on one node, and cannot have both volume one (on n1) and volume two (on n2); "+
			"containers api, web run on node n1, and container db runs on node n2"+stopOneSide)
	r.refuses(r.connect("db"), 400, "container db is on n2, and cannot join network net (on n1); "+
		"container db runs on node n2, and containers api, web run on node n1"+stopOneSide)
	r.refuses(r.start("early"), 409, "container early is on n3, and needs network net (on n1); "+
		"container cron runs on node n3, and containers api, web run on node n1"+stopOneSide)
	r.refuses(r.TryCreate("-v two:/2 -e constraint:node==n1"), 503,
		noFit+"0/3 nodes fit: 2 fail constraint node==n1, 1 lacked volume two (on n2); "+
			"container db runs on node n2, and holds volume two there: stop it, and they can move")
	r.refuses(r.TryCreate("-v two:/2 --link fixed"), 503,
		noFit+"0/3 nodes fit: 2 lack container fixed, 1 lacked volume two (on n2); "+
			"node n2 failed the constraints of container fixed; "+
			"container db runs on node n2, and holds volume two there: stop it, and they can move")

	r.stop("db")
	r.isOn("n1", r.Create("-v one:/1 -v two:/2"), "db")
}

func TestVolumeRemembersItsWritersConstraints(t *testing.T) {
	t.Parallel()
	r := newFollowRig(t, 3)
	for _, volume := range []string{"written", "inherited", "read"} {
		r.fill("n1", volume, 1)
	}
	r.Remove(r.Create("-v written:/w -v read:/r:ro -e constraint:node!=n2 -e constraint:node==~n1"))
	r.put("n1", "source", "-v inherited:/i")
	r.Remove(r.Create("--volumes-from source -e constraint:node!=n2"))
	r.Remove("source")
	restartWith(r.Cluster, 3)

	for _, volume := range []string{"written", "inherited"} {
		r.TryCreate("-v %s:/v:ro -e constraint:node==n2", volume).Refuses(503,
			"1 failed the constraints of the containers that have written to volume "+volume,
			"`shoal volume move "+volume+" NODE` overrides them")
	}
	r.hasMoved(0)
	r.Create("-v read:/v -e constraint:node==n2")
	r.Remove(r.Create("-v written:/v:ro -e constraint:node==n3"))
	r.TryCreate("-v written:/v:ro -e constraint:node==n2").Is(503) // It remembers on its new node too.

	rig.Shoal(t, "volume", "move", "-H", r.Docker.DaemonHost(), "written", "n2").Output()
	r.Remove(r.Create("-v written:/v:ro -e constraint:node==n1"))
	r.Create("-v written:/v:ro -e constraint:node==n2")
}

func TestSomeThingsMoveOnlyWhenAsked(t *testing.T) {
	t.Parallel()
	command := regexp.MustCompile("so it leaves node n1 only by `shoal (\\w+) move (\\w+) NODE`$")
	ranWith := func(args string) func(followRig) {
		return func(r followRig) { r.ran("n1", "user", "-v data:/d "+args) }
	}
	cases := map[string]func(followRig){}
	for reason, prepare := range map[string]func(followRig){
		"volume data was made for its node": func(r followRig) { r.Call(`POST /volumes/create {"Name":"n1/data"}`).Is(201) },
		"volume data has driver options": func(r followRig) {
			r.Call(`POST /volumes/create {"Name":"data","DriverOpts":{"size":"1g"}}`).Is(201)
			r.fill("n1", "data", 1)
		},
		"volume data has a folder that container backup binds": func(r followRig) {
			r.fill("n1", "data", 1)
			r.Run("--name backup -e constraint:node==n1 -v %s:/b:ro", r.Call("GET /volumes/data").Get("Mountpoint"))
		},
		"volume data would take the move beyond 100 KiB": func(r followRig) { r.fill("n1", "data", 200) },
		"container user was made directly on its engine": func(r followRig) {
			r.Engines[0].Direct().Create("--name user -v data:/d")
			await.Equal(r.t, "the view", "user data", func() string { return r.Names() + " " + volumeList(r.Cluster) })
		},
		"container user has run with a writable bind": ranWith("-v " + t.TempDir() + ":/host"),
		"container user has run with a device":        ranWith("--gpus 1"),
		"container user has run with --pid host":      ranWith("--pid host"),
		"container user has logs that cannot be read": func(r followRig) {
			r.ran("n1", "user", "-v data:/d")
			r.Engines[0].Intercept(func(w http.ResponseWriter, req *http.Request) bool {
				if !strings.HasSuffix(req.URL.Path, "/logs") {
					return false
				}
				http.Error(w, "configured logging driver does not support reading", http.StatusNotImplemented)
				return true
			})
		},
	} {
		cases[reason] = func(r followRig) {
			prepare(r)
			refusal := r.TryCreate("-v data:/d -e constraint:node==n2")
			refusal.Refuses(503, reason)
			r.hasMoved(0)
			named := command.FindStringSubmatch(refusal.Get("message"))
			if named == nil {
				r.t.Fatalf("no command is named in %s", refusal.Body)
			}
			rig.Shoal(r.t, named[1], "move", "-H", r.Docker.DaemonHost(), named[2], "n2").Output()
			r.isOn("n2", r.Create("-v data:/d -e constraint:node==n2"))
		}
	}
	cases["but not before they have run"] = func(r followRig) {
		r.put("n1", "user", "-v data:/d --pid host --gpus 1 -v "+r.t.TempDir()+":/host")
		r.isOn("n2", r.Create("-v data:/d -e constraint:node==n2"), "user")
	}
	followCases(t, 2, cases, "--max-move", "100k")
}

func TestTheLimitIsForAllThatOneRequestMoves(t *testing.T) {
	t.Parallel()
	r := newFollowRig(t, 3, "--max-move", "100k")
	r.fill("n1", "one", 60)
	r.fill("n2", "two", 60)
	r.TryCreate("-v one:/1 -v two:/2 -e constraint:node==n3").Refuses(400, "beyond 100 KiB", "--max-move", "volume move")
	r.hasMoved(0)
	r.fill("n3", "huge", 200)
	r.isOn("n3", r.Create("-v one:/1 -v huge:/h"))
}

func TestRestartPolicyDoesNotBringAnOriginalBack(t *testing.T) {
	t.Parallel()
	r := newFollowRig(t, 2)
	source, target := r.Engines[0], r.Engines[1]
	r.ran("n1", "db", "--restart always")
	target.Hang(simengine.ContainerCreate)
	created := rig.InBackground(t, func() rig.Answer { return r.TryCreate("--link db -e constraint:node==n2") })
	await.Equal(t, "creates", 1, func() int { return target.Requests(simengine.ContainerCreate) })
	source.Restart()
	source.Direct().Inspect("db").Has("State.Status", "exited")
	target.Resume()
	created() // The restart may have cut the move.
	await.Equal(t, "the policy", "exited always", func() string {
		return words(r.Call("GET /containers/db/json").Get("[State.Status,HostConfig.RestartPolicy.Name]"))
	})
}

func TestStartWithoutRoom(t *testing.T) {
	t.Parallel()
	followCases(t, 2, map[string]func(followRig){
		"stays if there is room": func(r followRig) {
			r.ran("n1", "job", "-m 4g")
			r.run("n1", "hog", "-m 4g")
			r.start("job").Is(204)
			r.hasMoved(0)
		},
		"moves": func(r followRig) {
			r.ran("n1", "job", "-m 6g -v data:/d")
			r.run("n1", "hog", "-m 6g")
			r.start("job").Is(204)
			r.isOn("n2", "job")
			equal(r.t, "reserved", r.ReservedMemory("n1")+", "+r.ReservedMemory("n2"), "6 GiB, 6 GiB")
		},
		"stays if no node has room": func(r followRig) {
			r.ran("n1", "job", "-m 6g")
			r.run("n1", "hog", "-m 6g")
			r.run("n2", "other", "-m 6g")
			r.start("job").Is(204)
			r.hasMoved(0)
		},
		"stays if it cannot move": func(r followRig) {
			r.ran("n1", "held", "-m 6g -v data:/d")
			r.ran("n1", "fixed", "-m 6g -e constraint:node==n1")
			r.run("n1", "hog", "-m 6g -v data:/d")
			r.start("held").Is(204)
			r.start("fixed").Is(204)
			r.hasMoved(0)
		},
		"does without room to reach its network": func(r followRig) {
			r.network("net")
			r.ran("n1", "job", "-m 6g --network net")
			r.Call("DELETE /networks/net").Is(204)
			r.network("net")
			r.Run("-m 6g -e constraint:node==n1")
			r.Run("-m 6g --network net")
			r.start("job").Is(204)
		},
		"is refused a taken GPU": func(r followRig) {
			r.ran("n1", "job", "--gpus 4")
			r.run("n1", "hog", "--gpus 1")
			r.start("job").Refuses(409, "has taken its GPU", "`shoal container move job NODE`")
			r.hasMoved(0)
			rig.Shoal(r.t, "container", "move", "-H", r.Docker.DaemonHost(), "job", "n2").Output()
			r.start("job").Is(204)
			equal(r.t, "GPUs", reservedGPUs(r.Cluster, "n2"), "4 / 4")
		},
	})
}

func TestThingsMoveToAHostPath(t *testing.T) {
	t.Parallel()
	// Only n1's agent runs in this process, and so only it finds the folder by way of this process's ID.
	newRig := func(t *testing.T) (r followRig, path, folder string) {
		t.Parallel()
		r, folder = newFollowRig(t, 1), t.TempDir()
		other := rig.NewAgent(t, r.JoinURL(), rig.NewEngine(t, simengine.Options{Name: "n2"}))
		other.Release = rig.OwnProcess(t)
		other.Start()
		r.AwaitHealthy(2)
		path = filepath.Join(t.TempDir(), "files")
		rig.Check(t, os.Symlink(fmt.Sprintf("/proc/self/task/%d/root%s/files", os.Getpid(), folder), path))
		return r, path, filepath.Join(folder, "files")
	}
	fill := func(t *testing.T, folder string) {
		rig.Check(t, cmp.Or(os.Mkdir(folder, 0o700), os.WriteFile(filepath.Join(folder, "file"), []byte("x"), 0o600)))
	}
	t.Run("at a create", func(t *testing.T) {
		r, path, folder := newRig(t)
		fill(t, folder)
		r.put("n2", "db", "-v data:/d")
		r.isOn("n1", r.Create("-v data:/d -v %s:/files", path), "db")
	})
	t.Run("and never from it", func(t *testing.T) {
		r, path, folder := newRig(t)
		fill(t, folder)
		r.put("n1", "app", "-v "+path+":/files")
		r.TryCreate("--link app -e constraint:node==n2").Refuses(503, "container app")
		r.hasMoved(0)
	})
	t.Run("at a start", func(t *testing.T) {
		r, path, folder := newRig(t)
		r.ran("n2", "reader", "-v "+path+":/files:ro")
		fill(t, folder)
		r.run("n1", "writer", "-v "+path+":/files")
		r.start("reader").Is(204)
		r.isOn("n1", "reader")
	})
}

func TestCreateThatMayWaitAndMoves(t *testing.T) {
	t.Parallel()
	followCases(t, 2, map[string]func(followRig){
		"moves rather than waits": func(r followRig) {
			r.fill("n1", "data", 1)
			r.run("n1", "hog", "-m 6g")
			r.isOn("n2", r.Create("-l shoal.wait=1h -m 6g -v data:/d"))
		},
		"takes the first node that has room": func(r followRig) {
			r.put("n1", "mate", "-m 1g -v data:/d")
			r.run("n1", "hog1", "-m 6g")
			r.run("n2", "hog2", "-m 6g")
			job := enqueue(r.t, r.Cluster, "job", "-m 6g -v data:/d")
			r.hasMoved(0)
			r.Remove("hog2")
			r.isOn("n2", job.placed(), "mate")
		},
		"waits with its things apart": func(r followRig) {
			r.fill("n1", "one", 1)
			r.run("n2", "db", "-v two:/v")
			r.run("n2", "hog", "-m 6g")
			job := enqueue(r.t, r.Cluster, "job", "-m 6g -v one:/1 -v two:/2")
			r.Remove(r.Create("-v one:/1")) // It keeps nobody from them meanwhile.
			r.hasMoved(0)
			r.Remove("hog")
			r.isOn("n2", job.placed())
		},
		"does not wait for what cannot be": func(r followRig) {
			r.run("n1", "db", "-v data:/d")
			r.TryCreate("-l shoal.wait=1h -v data:/d -e constraint:node==n2").Refuses(503, "container db runs", "not help")
		},
	})
}

func TestClusterWithoutAgentsMovesNothing(t *testing.T) {
	t.Parallel()
	r := followRig{rig.NewCluster(t, 2), t}
	r.network("net")
	r.put("n1", "ann", "-v one:/v --network net")
	r.put("n2", "bob", "-v two:/v")
	const why = "only agents can move things"
	r.TryCreate("-v one:/1 -v two:/2").Refuses(400, "cannot have both", why, "shoal join")
	r.connect("bob").Refuses(400, "cannot join network net", why)
	r.Call("POST /shoal/v1/containers/ann/move?node=n2").Refuses(501, why)

	r.start("ann").Is(204)
	r.start("bob").Is(204)
	r.refuses(r.TryCreate("-v one:/1 -v two:/2"), 400,
		"a container runs on one node, and cannot have both volume one (on n1) and volume two (on n2)")
}

func TestExplainSaysWhatWouldMove(t *testing.T) {
	t.Parallel()
	r := newFollowRig(t, 2)
	r.fill("n1", "large", 300)
	r.fill("n2", "small", 100)
	r.put("n2", "user", "-v small:/s")
	r.Explain("-v large:/l -v small:/s").Has("node", "n1").Has("moves.#", "1").Has("moves.0.from", "n2").
		Has("moves.0.things", `["container user","volume small"]`).Has("moves.0.bytes", fmt.Sprint(100<<10))
	r.Explain("-v large:/l").Has("node", "n1").Has("moves", "")
	r.Explain("-v large:/l -v small:/s app:1").Has("moves.#", "1")
	printed := rig.Shoal(t, "explain", "-H", r.Docker.DaemonHost(), "-v", "large:/l", "-v", "small:/s", "busybox")
	mentions(t, "shoal explain", printed.Output(), "First container user, volume small would move from n2: 100 KiB.")

	r.start("user").Is(204)
	r.run("n1", "db", "-v large:/l")
	r.Explain("-v large:/l -v small:/s").Has("refusal", r.TryCreate("-v large:/l -v small:/s").Get("message"))
	r.hasMoved(0)
}

func TestRivalsForTheSameThings(t *testing.T) {
	t.Parallel()
	cases := map[string]func(followRig){}
	for _, rivals := range []int{2, 20} {
		cases[fmt.Sprint(rivals, " that exclude each other")] = func(r followRig) {
			r.fill("n3", "one", 1)
			r.fill("n3", "two", 1)
			answers := rig.AtOnce(rivals, func(i int) rig.Answer {
				volumes := []string{"-v one:/1 -v two:/2", "-v two:/2 -v one:/1"}
				return r.TryCreate("%s -e constraint:node==n%d", volumes[i%2], 1+i%2)
			})
			equal(r.t, "statuses", statuses(answers), map[int]int{201: rivals / 2, 503: rivals / 2})
			r.hasMoved(1)
		}
		cases[fmt.Sprint(rivals, " that take turns")] = func(r followRig) {
			r.network("net")
			r.put("n3", "shared", "--network net")
			for i := range rivals {
				r.run(fmt.Sprint("n", 1+i%2), fmt.Sprint("c", i), "")
			}
			answers := rig.AtOnce(rivals, func(i int) rig.Answer { return r.connect(fmt.Sprint("c", i)) })
			equal(r.t, "statuses", statuses(answers), map[int]int{200: rivals / 2, 400: rivals / 2})
			r.hasMoved(1)
		}
		cases[fmt.Sprint(rivals, " in a ring")] = func(r followRig) {
			for i := range rivals {
				r.fill(fmt.Sprint("n", 1+i%3), fmt.Sprint("vol", i), 1)
			}
			answers := rig.AtOnce(rivals, func(i int) rig.Answer {
				return r.TryCreate("-v vol%d:/a -v vol%d:/b", i, (i+1)%rivals)
			})
			for _, answer := range answers {
				r.isOn(r.NodeOf(answers[0].Is(201).Get("Id")), answer.Is(201).Get("Id"))
			}
		}
	}
	followCases(t, 3, cases)
}

func TestConcurrentCreatesThatShareNewThings(t *testing.T) {
	t.Parallel()
	r := newFollowRig(t, 3)
	for round := range 4 {
		services := []string{
			"--network front%d", "--network back%d", "-v data%d:/d", "-v logs%d:/l",
			"--network front%d -v data%[1]d:/d", "--network back%d -v logs%[1]d:/l", "-v data%d:/d -v logs%[1]d:/l",
		}
		r.network(fmt.Sprint("front", round))
		r.network(fmt.Sprint("back", round))
		created := rig.AtOnce(len(services), func(i int) rig.Answer { return r.TryCreate(services[i], round) })
		started := rig.AtOnce(len(services), func(i int) rig.Answer { return r.start(created[i].Get("Id")) })
		for i := range services {
			r.isOn(r.NodeOf(created[0].Is(201).Get("Id")), created[i].Is(201).Get("Id"))
			started[i].Is(204)
		}
	}
}

func TestComposeProjectFindsItsGPUs(t *testing.T) {
	t.Parallel()
	const service = "--network app -l com.docker.compose.project=app "
	up := func(taken int, first string, want ...string) func(followRig) {
		return func(r followRig) {
			r.run("n1", "hog1", fmt.Sprint("--gpus ", taken))
			r.run("n2", "hog2", "--gpus 3")
			r.run("n3", "hog3", "--gpus 1")
			r.network("app")
			r.put("n1", "first", service+first)
			r.Create("--name second %s --gpus 2", service)
			r.start("first").Is(204)
			r.start("second").Is(204)
			r.isOn("n3", "first", "second")
			var given []string
			for _, name := range []string{"hog3", "first", "second"} {
				asked := r.Engines[2].Direct().Inspect(name).Get("HostConfig.DeviceRequests.#.DeviceIDs|@flatten")
				given = append(given, strings.Fields(words(asked))...)
			}
			equal(r.t, "the GPUs that n3 has given out", slices.Sorted(slices.Values(given)), want)
			await.Equal(r.t, "the GPUs of n1", fmt.Sprint(taken, " / 4"), func() string { return reservedGPUs(r.Cluster, "n1") })
		}
	}
	followCases(t, 3, map[string]func(followRig){
		"the first has taken the last one":       up(3, "--gpus 1", "0", "1", "2", "3"),
		"the first has gone where all are taken": up(4, "", "0", "1", "2"),
	})
}
