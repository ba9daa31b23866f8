package simengine_test

import (
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/lab"
	"github.com/shoal-cluster/shoal/internal/testkit/lab/labtest"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

// A release is a release of Docker: the lab's build of it, and the options that simulate it.
type release struct {
	major     int
	real      lab.Engine
	simulated simengine.Options
}

var releases = []release{
	{20, lab.Old, simengine.Engine20},
	{28, lab.Classic, simengine.Engine28},
	{29, lab.Containerd, simengine.Engine29},
}

// TestContract compares the simulated engine with each real one that it imitates:
// both must show every behaviour in the tables.
func TestContract(t *testing.T) {
	for _, r := range releases {
		t.Run(fmt.Sprint("simulated ", r.major), func(t *testing.T) {
			_, s := serve(t, r.simulated)
			checkContract(t, s.addr, r)
		})
		t.Run(fmt.Sprint("real ", r.major), func(t *testing.T) {
			t.Parallel()
			host := labtest.Start(t, lab.HostSpec{Engine: r.real}).Hosts[0]
			addr := &net.UnixAddr{Net: "unix", Name: host.Socket()}
			// Two of the lab's engines come from the distribution, which may have another release by now.
			version := session{t: t, addr: addr}.call("GET /version")
			if api := version.get("ApiVersion"); api != r.simulated.APIVersion {
				labtest.CannotRun(t, fmt.Errorf("the lab's %s engine is %s with API %s, not Engine %d with API %s",
					r.real, version.get("Version"), api, r.major, r.simulated.APIVersion))
			}
			checkContract(t, addr, r)
		})
	}
}

func checkContract(t *testing.T, addr net.Addr, r release) {
	for _, behaviour := range slices.Concat(contract, moveContract) {
		t.Run(behaviour.name, func(t *testing.T) {
			s := session{t, addr, r}
			t.Cleanup(func() {
				for _, id := range gjson.Get(s.call("GET /containers/json?all=1").body, "#.Id").Array() {
					s.call("DELETE /containers/" + id.String() + "?force=1&v=1")
				}
			})
			behaviour.check(s)
		})
	}
}

// on returns what one release of Docker does if the session is with that release, and else what the others do.
func on[T any](s session, major int, there, elsewhere T) T {
	if s.major == major {
		return there
	}
	return elsewhere
}

// notRunning is how the engine says that a container has no process.
func (s session) notRunning(id string) string {
	return on(s, 20, "Container ", "container ") + id + " is not running"
}

const (
	rawType    = "application/vnd.docker.raw-stream"
	framedType = "application/vnd.docker.multiplexed-stream"
)

type behaviour struct {
	name  string
	check func(session)
}

var contract = []behaviour{
	{"handshake", func(s session) {
		oldest, newest := s.simulated.MinAPIVersion, s.simulated.APIVersion
		version := s.call("GET /version").is(200).has("MinAPIVersion", oldest).has("ApiVersion", newest)
		s.call("HEAD /_ping").is(200).hasHeader("Api-Version", newest).hasHeader("Ostype", version.get("Os"))
		s.call("GET /v"+oldest+"/_ping").is(200).hasHeader("Swarm", on(s, 20, "", "inactive")).says("OK")
		s.call("GET /v1.11/info").is(400).says("client version 1.11 is too old. Minimum supported API version is " +
			oldest + ", please upgrade your client to a newer version\n")
		s.call("GET /v1.99/info").refuses(400, "client version 1.99 is too new. Maximum supported API version is "+newest)
		s.call("GET /nowhere").refuses(404, "page not found")
	}},
	{"create refusals", func(s session) {
		id := s.create("taken")
		s.call("POST /containers/create?name=taken", busybox()).refuses(409,
			`Conflict. The container name "/taken" is already in use by container "`+id+
				`". You have to remove (or rename) that container to be able to reuse that name.`)
		s.call("POST /containers/create?name=a!b", busybox()).refuses(400,
			"Invalid container name (a!b), only [a-zA-Z0-9][a-zA-Z0-9_.-] are allowed")
		s.call("POST /containers/create", `{"Image":"absent"}`).refuses(404, "No such image: absent:latest")
		s.call("POST /containers/create", `{}`).refuses(400,
			on(s, 20, "Config", "config")+" cannot be empty in order to create a container")
		s.call("POST /containers/create", `{"Image":`).refuses(on(s, 20, 500, 400),
			on(s, 20, "", "invalid JSON: ")+"unexpected EOF")
		s.call("POST /containers/create", busybox(`"HostConfig":{"Memory":1024}`)).
			refuses(400, "Minimum memory limit allowed is 6MB")
		s.call("POST /containers/create", busybox(`"HostConfig":{"NanoCpus":9000000000000}`)).
			refuses(400, "ange of CPUs is from 0.01 to")
		s.call("POST /containers/create", busybox(`"HostConfig":{"Links":["absent:db"]}`)).
			refuses(400, "could not get container for absent")
		s.call("POST /containers/create", busybox(`"HostConfig":{"VolumesFrom":["absent"]}`)).
			refuses(400, "No such container: absent")
	}},
	{"inspect and lookup", func(s session) {
		id := s.create("web", sleeper, `"Labels":{"tier":"front"}`, `"HostConfig":{"Memory":67108864,"ReadonlyRootfs":true}`)
		for _, ref := range []string{id, id[:12], "web"} {
			s.inspect(ref).has("Id", id)
		}
		s.inspect("web").has("Name", "/web").has("Path", "sleep").has("Args", `["600"]`).
			has("State.Status", "created").has("State.StartedAt", "0001-01-01T00:00:00Z").
			has("Config.Image", "busybox").has("Config.Hostname", id[:12]).has("Config.Labels.tier", "front").
			has("HostConfig.Memory", "67108864").has("HostConfig.ReadonlyRootfs", "true").
			has("HostConfig.NetworkMode", on(s, 20, "default", "bridge")).
			has("NetworkSettings.Ports", "{}").has("NetworkSettings.Networks.@keys", `["bridge"]`).has("Mounts", "[]")
		s.call("GET /containers/absent/json").refuses(404, "No such container: absent")
		s.call("GET /containers/node/web/json").refuses(404, "No such container: node/web")
	}},
	{"list", func(s session) {
		first, _, third := s.run("first", sleeper), s.create("second", `"Labels":{"a":"b"}`), s.create("third")
		names := func(query string) answer { return s.call("GET /containers/json?" + query).is(200) }
		names("").has("#.Names.0", `["/first"]`).has("0.Command", "sleep 600").has("0.State", "running").has("0.Ports", "[]")
		names("all=1").has("#.Names.0", `["/third","/second","/first"]`).has("0.Status", "Created").has("0.SizeRootFs", "")
		names("all=1&size=1").has("#(SizeRootFs>0)#|#", "3")
		names("all=1&"+filter("id", first[:12], third, strings.Repeat("0", 64))).has("#.Names.0", `["/third","/first"]`)
		names("all=1&"+filter("name", "^/?.*d$")).has("#.Names.0", `["/third","/second"]`)
		names("all=1&"+filter("label", "a=b")).has("#.Names.0", `["/second"]`)
		names(filter("status", "created")).has("#", "2")
		s.call("GET /containers/json?"+filter("colour", "red")).refuses(400,
			on(s, 20, "Invalid", "invalid")+" filter 'colour'")
		s.call("GET /info").has("Containers", "3").has("ContainersRunning", "1").has("ContainersStopped", "2")
	}},
	{"life cycle", func(s session) {
		id := s.create("cycle", sleeper)
		do := func(verb string) answer { return s.call("POST /containers/cycle/" + verb) }
		do("stop").is(304)
		do("kill").refuses(409, on(s, 20, "Cannot", "cannot")+" kill container: cycle: "+s.notRunning(id))
		do("pause").refuses(409, s.notRunning(id))
		s.call("GET /containers/cycle/top").refuses(409, s.notRunning(id))
		do("start").is(204)
		do("start").is(304)
		do("unpause").refuses(500, "Container "+id+" is not paused")
		do("kill?signal=NOPE").refuses(400, on(s, 20, "Invalid", "invalid")+" signal: NOPE")
		s.call("DELETE /containers/cycle").refuses(409, on(s, 20,
			"You cannot remove a running container "+id+". Stop the container before attempting removal or force remove",
			`cannot remove container "cycle": container is running: stop the container before removing or force remove`))
		do("pause").is(204)
		s.inspect("cycle").has("State.Status", "paused").has("State.Running", "true")
		do("pause").refuses(409, on(s, 29, "container ", "Container ")+id+" is already paused")
		do("start").refuses(409, "cannot start a paused container, try unpause instead")
		s.call("DELETE /containers/cycle").refuses(409, on(s, 20,
			"You cannot remove a paused container "+id+". Unpause and then stop the container",
			"container is paused and must be unpaused first"))
		do("unpause").is(204)
		do("restart?t=0").is(204)
		s.inspect("cycle").has("State.Status", "running")
		do("stop?t=0").is(204)
		s.inspect("cycle").has("State.Status", "exited").has("State.ExitCode", "137")
		s.call("DELETE /containers/cycle").is(204)
		s.call("DELETE /containers/cycle").refuses(404, "No such container: cycle")
	}},
	{"rename and update", func(s session) {
		id := s.create("before", `"HostConfig":{"CpuShares":512,"Memory":67108864}`)
		s.create("other")
		s.call("POST /containers/before/rename?name=other").
			refuses(409, `Conflict. The container name "/other" is already in use`)
		s.call("POST /containers/before/rename?name=before").
			refuses(400, "Renaming a container with the same name as its current name")
		s.call("POST /containers/before/rename?name=after").is(204)
		s.call("POST /containers/after/update", `{"Memory":33554432,"CpuShares":0}`).is(200)
		s.inspect("after").has("Id", id).has("HostConfig.Memory", "33554432").has("HostConfig.CpuShares", "512")
		s.create("before")
	}},
	{"wait", func(s session) {
		s.create("job", script("exit 3"))
		s.call("POST /containers/job/wait").is(200).has("StatusCode", "0")
		if unknown := s.call("POST /containers/job/wait?condition=never"); s.major == 20 {
			unknown.is(200).has("StatusCode", "0")
		} else {
			unknown.refuses(400, `invalid condition: "never"`)
		}
		exit, removal := s.open("POST /containers/job/wait?condition=next-exit"),
			s.open("POST /containers/job/wait?condition=removed")
		s.call("POST /containers/job/start").is(204)
		s.read(exit).has("StatusCode", "3")
		s.call("DELETE /containers/job").is(204)
		s.read(removal).has("StatusCode", "3")
	}},
	{"auto-remove", func(s session) {
		s.create("brief", `"Cmd":["false"]`, `"HostConfig":{"AutoRemove":true}`)
		removal := s.open("POST /containers/brief/wait?condition=removed")
		s.call("POST /containers/brief/start").is(204)
		s.read(removal).has("StatusCode", "1")
		s.call("GET /containers/brief/json").is(404)
	}},
	{"logs", func(s session) {
		s.run("talker", script("echo one; echo two; echo oops >&2"))
		s.run("terminal", `"Tty":true`, `"Cmd":["echo","hi"]`)
		s.call("GET /containers/talker/logs?follow=1&stdout=1&stderr=1").
			hasHeader("Content-Type", on(s, 20, "", framedType)).prints("one\ntwo\n", "oops\n")
		s.call("GET /containers/talker/logs?stderr=1").prints("", "oops\n")
		s.call("GET /containers/talker/logs?stdout=1&tail=0").prints("", "")
		s.call("GET /containers/talker/logs").refuses(400, on(s, 29,
			"must specify at least one of 'stdout' or 'stderr'", "Bad parameters: you must choose at least one stream"))
		s.call("GET /containers/terminal/logs?follow=1&stdout=1").hasHeader("Content-Type", on(s, 20, "", rawType)).
			says("hi\r\n")
	}},
	{"attach", func(s session) {
		for upgrade, want := range map[bool]struct {
			status      int
			contentType string
		}{true: {101, on(s, 20, rawType, framedType)}, false: {200, rawType}} {
			id := s.create("", `"Cmd":["cat"]`, `"OpenStdin":true`, `"StdinOnce":true`)
			stream := s.hijack(upgrade, "POST /containers/"+id+"/attach?stream=1&stdin=1&stdout=1")
			s.call("POST /containers/" + id + "/start").is(204)
			stream.converse("hi\n").is(want.status).hasHeader("Content-Type", want.contentType).prints("hi\n", "")
		}
		s.call("POST /containers/absent/attach?stream=1").is(404).says("No such container: absent\r\n")
	}},
	{"exec", func(s session) {
		idle := s.create("idle")
		s.call("POST /containers/idle/exec", "{", sleeper, "}").refuses(409, s.notRunning(idle))
		id := s.run("host", sleeper)
		s.call("POST /containers/host/exec", `{}`).refuses(400, "No exec command specified")
		s.call("GET /exec/absent/json").refuses(404, "No such exec instance: absent")
		for upgrade, status := range map[bool]int{true: 101, false: 200} {
			exec := "/exec/" + s.call("POST /containers/host/exec",
				`{"AttachStdin":true,"AttachStdout":true,`, script("cat; exit 5"), "}").is(201).get("Id")
			s.call("GET "+exec+"/json").has("ContainerID", id).has("Running", "false").has("ExitCode", "")
			s.hijack(upgrade, "POST "+exec+"/start", "{}").converse("hi\n").is(status).prints("hi\n", "")
			await.Equal(s.t, "the exit code", "5", func() string { return s.call("GET " + exec + "/json").get("ExitCode") })
		}
	}},
	{"top and stats", func(s session) {
		id := s.run("busy", sleeper, `"HostConfig":{"Memory":67108864}`)
		s.call("GET /containers/busy/top").is(200).has("Titles.7", "CMD").has("Processes.0.7", "sleep 600")
		s.call("GET /containers/busy/stats?stream=0").is(200).has("id", id).has("name", "/busy")
	}},
	{"ports", func(s session) {
		publish := func(port, ip, hostPort string) string {
			return fmt.Sprintf(`"ExposedPorts":{%[1]q:{}},"HostConfig":{"PortBindings":{%[1]q:[{"HostIp":%q,"HostPort":%q}]}}`,
				port, ip, hostPort)
		}
		s.run("holder", sleeper, publish("80/tcp", "", "8888"))
		s.inspect("holder").has("NetworkSettings.Ports.80/tcp.0", `{"HostIp":"0.0.0.0","HostPort":"8888"}`)
		s.call("GET /containers/json").
			has(`0.Ports.#(IP=="0.0.0.0")`, `{"IP":"0.0.0.0","PrivatePort":80,"PublicPort":8888,"Type":"tcp"}`)
		s.run("udp", sleeper, publish("80/udp", "", "8888"))
		s.run("range", sleeper, publish("80/tcp", "", "8888-8889"))
		s.inspect("range").has("NetworkSettings.Ports.80/tcp.0.HostPort", "8889")
		s.run("any", sleeper, publish("80/tcp", "127.0.0.1", ""))
		s.inspect("any").has("NetworkSettings.Ports.80/tcp.#(HostPort%\"3????\").HostIp", "127.0.0.1")

		s.create("rival", sleeper, publish("80/tcp", "", "8888"))
		// A real engine names the IPv4 or the IPv6 address, whichever it tried first.
		s.call("POST /containers/rival/start").refuses(500, ":8888 failed: port is already allocated")
		s.inspect("rival").has("State.Status", "created").has("State.ExitCode", "128")
		s.call("DELETE /containers/holder?force=1").is(204)
		s.call("POST /containers/rival/start").is(204)
	}},
	{"events", func(s session) {
		since := now()
		live := s.open("GET /events?since=" + since + "&" + filter("event", "destroy"))
		id := s.run("noisy", script("exit 2"), `"Labels":{"a":"b"}`)
		ending := on(s, 20, []string{"die", "disconnect"}, []string{"disconnect", "die"})
		await.Equal(s.t, "the last event", ending[1], func() string {
			return s.call("GET /events?since=" + since + "&until=" + now()).get("..#.Action|@reverse|0")
		})
		s.call("POST /containers/noisy/rename?name=quiet").is(204)
		s.call("DELETE /containers/quiet").is(204)
		if _, err := live.Body.Read(make([]byte, 1)); err != nil {
			s.t.Errorf("no live event: %v", err)
		}

		window := "GET /events?since=" + since + "&until=" + now()
		s.call(window).
			has("..#.Action", `["create","connect","start","`+ending[0]+`","`+ending[1]+`","rename","destroy"]`).
			has("..0.scope", "local").has("..0.Actor.Attributes", `{"a":"b","image":"busybox","name":"noisy"}`).
			has("..1.Type", "network").has("..1.Actor.Attributes.container", id).has("..1.status", "").
			has(`..#(Action=="die").Actor.Attributes.exitCode`, "2").has("..5.Actor.Attributes.oldName", "/noisy")
		// API 1.52 dropped three fields, which Engine 29 still gives to older clients.
		s.call(window).has("..0.status", on(s, 29, "", "create"))
		s.call(strings.Replace(window, "/", "/v1.41/", 1)).
			has("..0.status", "create").has("..0.id", id).has("..0.from", "busybox")
		s.call(window+"&"+filter("type", "network")).has("..#", "2")
		s.call(window+"&"+filter("container", "quiet")).has("..#.Action", `["rename","destroy"]`)
		s.call("GET /events?since=20&until=10").refuses(400, "`since` time (20) cannot be after `until` time (10)")
	}},
	{"prune containers", func(s session) {
		s.run("running", sleeper)
		kept, gone := s.create("kept", `"Labels":{"keep":"yes"}`), s.create("gone")
		s.call("POST /containers/prune?"+filter("until", "1h")).is(200).has("ContainersDeleted", "")
		s.call("POST /containers/prune?"+filter("label!", "keep")).has("ContainersDeleted", `["`+gone+`"]`)
		s.call("POST /containers/prune").has("ContainersDeleted", `["`+kept+`"]`)
	}},
	{"tag and delete images", func(s session) {
		id := s.call("GET /images/busybox/json").is(200).has("RepoTags", `["busybox:latest"]`).get("Id")
		s.call("GET /images/"+id[7:19]+"/json").has("Id", id)
		s.call("GET /images/absent/json").refuses(404, "No such image: absent:latest")
		s.call("POST /images/busybox/tag?repo=example.test:5000/team/app&tag=v1").is(201)
		s.call("GET /images/json").has("#.RepoTags", `[["busybox:latest","example.test:5000/team/app:v1"]]`)
		s.call("GET /images/json?"+filter("reference", "absent*")).has("#", "0")
		s.call("DELETE /images/"+id).refuses(409, "(must be forced) - image is referenced in multiple repositories")

		s.call("POST /containers/create", `{"Image":"example.test:5000/team/app:v1"}`).is(201)
		s.call("DELETE /images/example.test:5000/team/app:v1").is(200).has("#.Untagged", `["example.test:5000/team/app:v1"]`)
		user := s.call("GET /containers/json?all=1").has("0.Image", id).get("0.Id")
		s.call("DELETE /images/busybox").refuses(409, on(s, 29,
			"conflict: unable to delete busybox:latest (must be forced)",
			`conflict: unable to remove repository reference "busybox" (must force)`)+
			" - container "+user[:12]+" is using its referenced image "+id[7:19])
	}},
	{"save and load", func(s session) {
		id := s.call("GET /images/busybox/json").get("Id")
		byTag, byID := s.call("GET /images/get?names=busybox:latest").is(200), s.call("GET /images/"+id+"/get").is(200)
		s.call("GET /images/absent/get").is(404)
		s.call("DELETE /images/busybox").is(200).has("0.Untagged", "busybox:latest").has("1.Deleted", id)

		s.call("POST /images/load?quiet=1", byID.body).is(200).has("stream", "Loaded image ID: "+id+"\n")
		s.call("GET /images/json").has("0.RepoTags.#", on(s, 20, "1", "0"))
		s.call("GET /v"+on(s, 20, "1.41", "1.42")+"/images/json").has("0.RepoTags.0", "<none>:<none>")
		s.call("POST /images/load?quiet=1", byTag.body).is(200).has("stream", "Loaded image: busybox:latest\n")
		s.call("GET /images/busybox/json").has("Id", id)
		if s.call("POST /images/load?quiet=1", byTag.body[:600]).is(200).get("errorDetail.message") == "" {
			s.t.Error("half an archive loaded without an error")
		}
	}},
	{"volumes", func(s session) {
		s.call("POST /volumes/create", `{"Name":"data","Labels":{"a":"b"}}`).is(201).has("Driver", "local")
		s.call("POST /volumes/create", `{"Name":"data"}`).is(201).has("Labels.a", "b")
		s.call("POST /volumes/create", `{"Name":"a/b"}`).
			refuses(400, `"a/b" includes invalid characters for a local volume name`)
		s.call("GET /volumes/absent").refuses(404, "get absent: no such volume")
		s.call("DELETE /volumes/absent?force=1").is(204)

		id := s.create("user", `"Volumes":{"/scratch":{}}`, `"HostConfig":{"Binds":["data:/data:ro","implied:/more"]}`)
		s.inspect("user").has("Mounts.#", "3").has(`Mounts.#(Name=="data").Destination`, "/data").
			has(`Mounts.#(Name=="data").RW`, "false")
		s.call("DELETE /volumes/data").refuses(409, "remove data: volume is in use - ["+id+"]")
		s.call("GET /volumes?"+filter("dangling", "true")).has("Volumes.#", "0")
		s.call("DELETE /containers/user").is(204)

		s.call("DELETE /volumes/data").is(204)
		// Before API 1.42, a prune takes named volumes as well as anonymous ones.
		s.call("POST /volumes/prune").is(200).has("VolumesDeleted.#", on(s, 20, "2", "1"))
		s.call("POST /v1.41/volumes/prune").has("VolumesDeleted", on(s, 20, "[]", `["implied"]`))
	}},
	{"networks", func(s session) {
		s.call("GET /networks").has("#", "3")
		id := s.call("POST /networks/create", `{"Name":"back"}`).is(201).get("Id")
		s.call("POST /networks/create", `{"Name":"back","CheckDuplicate":true}`).
			refuses(409, "network with name back already exists")
		if again := s.call("POST /v1.41/networks/create", `{"Name":"back"}`); s.major == 20 {
			s.call("DELETE /networks/back").refuses(400, "network back is ambiguous (2 matches found based on name)")
			s.call("DELETE /networks/" + again.is(201).get("Id")).is(204)
		} else {
			again.refuses(409, "network with name back already exists")
		}
		s.call("POST /networks/create", `{"Name":"host"}`).
			refuses(403, "operation is not permitted on predefined host network")
		s.call("DELETE /networks/bridge").refuses(403, "bridge is a pre-defined network and cannot be removed")
		s.call("GET /networks/absent").refuses(404, "network absent not found")

		member := s.run("member", sleeper, `"HostConfig":{"NetworkMode":"back"}`)
		s.inspect("member").has("NetworkSettings.Networks.back.NetworkID", id)
		s.call("GET /networks/"+id[:12]).has("Driver", "bridge").has("Containers."+member+".Name", "member")
		s.call("DELETE /networks/back").refuses(403, "has active endpoints")
		s.call("POST /containers/member/kill").is(204)
		s.call("POST /containers/member/wait").is(200)
		s.call("POST /networks/prune").has("NetworksDeleted", `["back"]`)
		s.call("POST /containers/member/start").is(404)
	}},
}
