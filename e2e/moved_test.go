package e2e

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/lab"
)

// This file tries to tell that a container has moved.

// firstOn is the flag that puts a container on a host, and lets it leave.
func firstOn(h *lab.Host) string { return "--env=constraint:node==~" + h.Name }

// moveContainer takes a container to each of the hosts in turn.
func (d *client) moveContainer(ref string, hosts ...*lab.Host) {
	d.t.Helper()
	for _, h := range hosts {
		_, err := d.from.Output(d.t.Context(), shoal(d.t), "container", "move", "-H", d.host, ref, h.Name)
		check(d.t, err)
	}
}

// bridge makes a network that is removed, with the client's containers, when the test ends.
func (d *client) bridge(suffix string, flags ...string) string {
	d.t.Helper()
	name := d.name(suffix)
	d.run(slices.Concat([]string{"network", "create"}, flags, []string{name})...)
	d.t.Cleanup(func() {
		d.try(append([]string{"rm", "--force", "--volumes"}, d.ps("{{.ID}}")...)...)
		d.run("network", "rm", name)
	})
	return name
}

// ofTheNode matches the fields that tell of a container's node, or that only some engines leave in a stopped container.
var ofTheNode = regexp.MustCompile(`\.(Node|shoal\.node|(Resolv|Host|Log)\w*Path|GraphDriver|Driver|Storage|Source|` +
	`ImageManifestDescriptor|Sandbox\w+|MacAddress|Health\.Log)\b`)

// fields lists the values in a document that are not empty, in no order but that of their paths.
func fields(path string, value gjson.Result) (all []string) {
	switch {
	case ofTheNode.MatchString(path), slices.Contains([]string{"", "0", "false"}, value.String()):
	case value.IsObject() || value.IsArray():
		for key, inner := range value.ForEach {
			if destination := inner.Get("Destination"); destination.Exists() { // Engines shuffle mounts.
				key = destination
			}
			all = append(all, fields(path+"."+key.String(), inner)...)
		}
	default:
		all = append(all, path+"="+value.Raw)
	}
	return sorted(all)
}

// portrait returns what a client can learn of a stopped container.
func (d *client) portrait(id string) []string {
	d.t.Helper()
	get := func(path string) string { return d.call("GET", "/v1.51/containers/"+path, "", nil).finish().Body }
	listed := get(`json?all=1&filters={"id":["` + id + `"]}`)
	all := slices.Concat(
		fields("inspect", gjson.Parse(get(id+"/json"))),
		fields("ps", gjson.Get(listed, "0.{Id,Names,Image,Created,State,Labels,Mounts}")),
		sorted(lines(d.run("diff", id))),
	)
	for _, query := range []string{"timestamps=1", "tail=1&follow=1", "since=1", "until=1"} {
		all = append(all, query+": "+get(id+"/logs?stdout=1&stderr=1&"+query))
	}
	return append(all, "exit code "+d.run("wait", id))
}

func TestMovedContainerLooksTheSame(t *testing.T) {
	c := sharedCluster(t)
	const script = "hostname; id; rm -f /bin/vi; for f in /tmp/runs /v/runs; do echo >>$f; wc -l <$f; done; exit 3"
	for i, flags := range []string{
		"--entrypoint= --volume=/v --mount=type=tmpfs,dst=/t --mount=type=bind,src=/usr,dst=/b,ro --publish=80",
		"--network=@n --network-alias=a --hostname=own --mount=dst=/v --memory=64m --pids-limit=50",
		"--tty --interactive --volume=/v --user=0:34 --workdir=/w --health-cmd=true --network=none --log-driver=local",
	} {
		t.Run(string(c.Hosts[i].Spec.Engine), func(t *testing.T) {
			t.Parallel()
			d, ring := c.client(t), slices.Concat(c.Hosts[i+1:], c.Hosts[:i+1])
			flags := strings.Fields(strings.ReplaceAll(flags, "@n", d.bridge("n")))
			id := d.run(slices.Concat([]string{"create", firstOn(c.Hosts[i])}, flags, []string{busybox, "sh", "-c", script})...)
			d.run("start", id)
			d.run("wait", id)
			since, want := now(), d.portrait(id)
			volume := d.inspect(id, `{{range .Mounts}}{{.Name}}{{end}}`)

			for _, h := range ring {
				d.moveContainer(id, h)
				equal(t, "the node", d.nodeOf(id), h.Name)
				equal(t, "the container on "+h.Name, d.portrait(id), want)
			}
			events := lines(d.run("events", "--since", since, "--until", now(), "--format={{.Type}} {{json .Actor}}"))
			events = slices.DeleteFunc(events, func(event string) bool {
				return !strings.Contains(event, id) && !strings.Contains(event, volume) || strings.HasPrefix(event, "swarm ")
			})
			equal(t, "events of other types than swarm", events, nil)

			d.run("start", id)
			d.run("wait", id)
			logs := strings.Fields(d.run("logs", id))
			name, user := logs[0], strings.Join(logs[1:slices.Index(logs, "1")], " ")
			equal(t, "the logs of both runs", strings.Join(logs, " "), fmt.Sprintf("%s %s 1 1 %[1]s %[2]s 2 2", name, user))
			d.run("rm", "--volumes", id)
			contains(t, d.refused("volume", "inspect", volume), "no such volume")
		})
	}
}

func TestMovedContainerGoesByItsID(t *testing.T) {
	c := sharedCluster(t)
	for i, to := range c.Hosts {
		t.Run(string(to.Spec.Engine), func(t *testing.T) {
			t.Parallel()
			const mac = "02:00:00:00:00:07"
			d, subnet := c.client(t), fmt.Sprintf("10.61.%d.", i)
			network, name := d.bridge("n", "--subnet="+subnet+"0/24"), d.name("app")
			id := d.run("create", firstOn(c.Hosts[(i+1)%3]), "--name", name, "--hostname=own", "--network", network,
				"--ip="+subnet+"7", "--mac-address="+mac, busybox, "sleep", "3000")
			d.moveContainer(name, to)
			d.run("start", id[:12])

			contains(t, d.run("exec", id, "sh", "-c", "hostname; ip address; ping -c1 "+id[:12]), "own", mac, subnet+"7")
			own := d.run("exec", id, "sed", "-n", `s|.*containers/\([^/]*\)/hostname .*|\1|p`, "/proc/self/mountinfo")
			equal(t, "what the ID in its mountinfo means", d.inspect(own, "{{.Id}}"), id)
			exec := gjson.Get(d.call("POST", "/containers/"+id+"/exec", `{"Cmd":["true"]}`, nil).finish().Body, "Id").Str
			for what, text := range map[string]string{
				"network inspect": d.run("network", "inspect", network),
				"exec inspect":    d.call("GET", "/exec/"+exec+"/json", "", nil).finish().Body,
				"stats":           d.call("GET", "/containers/"+name+"/stats?stream=0", "", nil).finish().Body,
				"a filter":        d.run("ps", "--quiet", "--filter=network="+network),
				"a conflict":      d.refused("create", "--name", name, busybox),
				"a refusal":       d.refused("unpause", name),
			} {
				if !strings.Contains(text, id[:12]) || strings.Contains(text, own[:12]) {
					t.Errorf("%s has not just the ID %s:\n%s", what, id, text)
				}
			}
		})
	}
}

func TestOnlyTheMovedContainerHasItsID(t *testing.T) {
	c := sharedCluster(t)
	d := c.client(t)
	image, engine := d.name("image"), d.direct(c.Hosts[1])
	d.run("commit", d.run("create", busybox, "true"), image)
	id := d.run("create", firstOn(c.Hosts[0]), "--name", d.name("app"), image)
	d.run("tag", busybox, image)
	want := d.inspect(id, "{{.Image}} {{.Config.Image}}")
	d.moveContainer(id, c.Hosts[1])
	equal(t, "an image whose tag has moved", d.inspect(id, "{{.Image}} {{.Config.Image}}"), want)
	contains(t, d.refused("rmi", strings.Fields(want)[0]), "stopped container "+id[:12])

	passport := engine.inspect(d.name("app"), `{{index .Config.Labels "shoal.passport"}}`)
	other := engine.run("create", "--label=shoal.passport="+passport, busybox, "true")
	d.awaitInspect(other, "{{.Id}}", other)
	d.moveContainer(id, c.Hosts[2])
	d.run("start", "--attach", other)
	equal(t, "the container with the copied label", d.inspect(other, "{{.Id}}"), other)
	equal(t, "the container with the ID", d.inspect(id, "{{.Name}}"), "/"+d.name("app"))

	d.run("commit", id, image)
	defer d.run("rmi", "--force", image)
	if labels := d.run("image", "inspect", "--format={{.Config.Labels}}", image); strings.Contains(labels, "shoal.") {
		t.Errorf("the committed image has the labels %s", labels)
	}
}

func TestMovedContainerIsRemovedAsIfItHadStayed(t *testing.T) {
	c := sharedCluster(t)
	d := c.client(t)
	job := d.run("create", firstOn(c.Hosts[0]), "--rm", "--volume=/v", busybox, "true")
	old := d.run("create", firstOn(c.Hosts[2]), busybox)
	volume, until := d.inspect(job, "{{range .Mounts}}{{.Name}}{{end}}"), now()
	d.moveContainer(job, c.Hosts[1])
	d.moveContainer(old, c.Hosts[1])

	d.run("start", "--attach", job)
	await.Equal(t, "the anonymous volume", "", func() string {
		return d.run("volume", "ls", "--quiet", "--filter=name="+volume)
	})
	contains(t, d.run("container", "prune", "--force", d.mine(), "--filter=until="+until), old)
	equal(t, "what is left", d.ps("{{.ID}}"), nil)
}

func TestAttachedClientsFollowAMove(t *testing.T) {
	c := sharedCluster(t)
	for i, from := range c.Hosts {
		t.Run(string(from.Spec.Engine), func(t *testing.T) {
			t.Parallel()
			d, tty := c.client(t), i == 1
			id := d.run("create", firstOn(from), "--interactive", fmt.Sprint("--tty=", tty), busybox,
				"sh", "-c", "read line; echo got $line; exit 4")
			path := api + "/containers/" + id
			stream := d.call("POST", path+"/attach?stream=1&stdin=1&stdout=1", "", upgrade)
			stream.send("early\n")
			socket := d.call("GET", path+"/attach/ws?stream=1&stdout=1", "", webSocket)
			exit := d.call("POST", path+"/wait?condition=next-exit", "", nil)
			removal := d.call("POST", path+"/wait?condition=removed", "", nil)

			d.moveContainer(id, c.Hosts[(i+1)%3], c.Hosts[(i+2)%3])
			d.run("start", id)
			contains(t, stream.finish().Body, "got early")
			contains(t, socket.finish().Body, "got early")
			contains(t, exit.finish().Body, `"StatusCode":4`)

			d.moveContainer(id, from)
			contains(t, d.call("POST", path+"/attach?logs=1&stdout=1", "", upgrade).finish().Body, "got early")
			kept := d.call("GET", path+"/attach/ws?logs=1&stdout=1", "", webSocket).finish().Body
			if contains(t, kept, "got early"); !tty {
				contains(t, kept, "\x82\x0agot early\n")
			}
			d.run("rm", id)
			contains(t, removal.finish().Body, `"StatusCode":4`)
		})
	}
}

var webSocket = http.Header{
	"Connection":            {"Upgrade"},
	"Upgrade":               {"websocket"},
	"Sec-Websocket-Version": {"13"},
	"Sec-Websocket-Key":     {"c2hvYWwgb2YgZW5naW5lcw=="},
}
