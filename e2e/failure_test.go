package e2e

import (
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/lab"
)

const (
	reschedulable = "--env=reschedule:on-node-failure"
	fenced        = "--label=shoal.fence=true"
)

// preferring is the flag that puts a container on a host, and lets it leave.
func preferring(h *lab.Host) string { return "--env=constraint:node==~" + h.Name }

// awaitRunning waits until the name means a container that runs on a host, and returns its ID.
func (d *client) awaitRunning(name string, h *lab.Host) (id string) {
	d.t.Helper()
	await.NoError(d.t, func() error {
		r := d.try("container", "inspect",
			"--format", `{{index .Config.Labels "shoal.node"}} {{.State.Status}} {{.Id}}`, name)
		var runs bool
		if id, runs = strings.CutPrefix(strings.TrimSpace(r.Stdout), h.Name+" running "); !runs {
			return fmt.Errorf("%s does not run on %s: %s%s held: %s", name, h.Name, r.Stdout, r.Stderr, d.held())
		}
		return nil
	})
	return id
}

// held returns the containers that have not moved, with the reasons, as JSON.
func (d *client) held() string {
	d.t.Helper()
	return gjson.Get(d.call("GET", "/shoal/v1/status", "", nil).finish().Body, "held").Raw
}

// awaitHeld waits until some container is held for a reason with that text.
func (d *client) awaitHeld(text string) {
	d.t.Helper()
	await.NoError(d.t, func() error {
		if held := d.held(); !strings.Contains(held, text) {
			return fmt.Errorf("nothing is held for %q: %s", text, held)
		}
		return nil
	})
}

func (d *client) awaitInspect(container, format, want string) {
	d.t.Helper()
	await.Equal(d.t, format+" of "+container, want, func() string {
		return strings.TrimSpace(d.try("container", "inspect", "--format", format, container).Stdout)
	})
}

// timeOf returns a time from a container's state. The hosts of a lab share a clock.
func (d *client) timeOf(container, field string) time.Time {
	d.t.Helper()
	at, err := time.Parse(time.RFC3339Nano, d.inspect(container, "{{.State."+field+"}}"))
	check(d.t, err)
	return at
}

func TestContainersOutliveTheirHost(t *testing.T) {
	c := privateCluster(t, twoEngines...)
	d, old, recent := c.client(t), c.Hosts[0], c.Hosts[1]
	onOld, onRecent := d.direct(old), d.direct(recent)

	onOld.legacyBuild("--tag=local:1",
		folderOf(t, "index.html", "built", "Dockerfile", fromBusybox+"\nCOPY index.html /www/")).succeed()
	d.awaitImage("local:1")
	solo := d.run("run", "--detach", "--name=solo", "--restart=always", "--stop-timeout=0", "--publish-all", "--expose=80",
		"--label=tier=front", "--label=shoal.volumes=disposable", "--volume=cache:/cache", reschedulable, preferring(old),
		"local:1", "httpd", "-f", "-h", "/www")
	d.run("exec", "solo", "sh", "-c", "echo kept >/cache/file")
	d.idle("--name=linked", reschedulable, "--link=solo:site")
	d.idle("--name=sidecar", reschedulable, "--network=container:solo")
	single := d.idle("--name=single", reschedulable, fenced, preferring(old))
	onOld.idle("--name=direct", "--env=COLOUR=blue", "--memory=64m", "--workdir=/tmp",
		"--user=65534", "--cap-drop=CHOWN", "--publish=8080:80")
	d.awaitRunning("direct", old)
	equal(t, "the adoption", d.call("POST", "/shoal/v1/containers/direct/adopt", "", nil).finish().Status, 200)

	const settings = `{{.ID}} {{.Config.Hostname}} ` +
		`{{.Config.Image}} {{.Config.Cmd}} {{.Config.Env}} {{.Config.WorkingDir}} ` +
		`{{.Config.User}} {{index .Config.Labels "tier"}} ` +
		`{{.HostConfig.Memory}} {{len .HostConfig.CapDrop}} {{.HostConfig.PortBindings}} ` +
		`{{.HostConfig.PublishAllPorts}} {{.HostConfig.RestartPolicy}}`
	const swarmID = `{{index .Config.Labels "com.docker.swarm.id"}}`
	identities := func() []string {
		return []string{
			d.inspect("solo", settings+swarmID), d.inspect("single", settings+swarmID), d.inspect("direct", settings),
		}
	}
	before := identities()
	job := d.idle("--name=job", reschedulable, preferring(old))
	onOld.run("stop", "--timeout=0", job)
	allRunOn := func(h *lab.Host) {
		t.Helper()
		for _, name := range []string{"solo", "linked", "sidecar", "single", "direct"} {
			d.awaitRunning(name, h)
		}
		equal(t, "the settings on "+h.Name, identities(), before)
		contains(t, d.run("exec", "linked", "cat", "/etc/hosts"), "site")
		equal(t, "the sidecar's page", d.run("exec", "sidecar", "wget", "-qO-", "127.0.0.1"), "built")
	}

	await.Equal(t, "what has exited", "job", func() string {
		return d.run("ps", "--filter=status=exited", "--format={{.Names}}")
	})
	check(t, old.Cut(t.Context()))
	equal(t, "the replacement's ID", d.awaitRunning("solo", recent), solo)
	_, port, err := net.SplitHostPort(lines(d.run("port", "solo", "80"))[0])
	check(t, err)
	equal(t, "the page", fetch(t, c.Hub, "http://"+net.JoinHostPort(recent.Addr().String(), port)), "built")
	allRunOn(recent)
	d.awaitInspect(job, `{{index .Config.Labels "shoal.node"}} {{.State.Status}} {{.State.ExitCode}}`,
		recent.Name+" exited 137")
	equal(t, "the fenced original", onOld.inspect(single, "{{.State.Status}}"), "exited")
	if gap := onRecent.timeOf("single", "StartedAt").Sub(onOld.timeOf(single, "FinishedAt")); gap <= 0 {
		t.Errorf("two copies of a fenced container ran for %s", -gap)
	}

	equal(t, "the original during the cut", onOld.inspect(solo, "{{.State.Status}}"), "running")
	check(t, old.Heal(t.Context()))
	await.Equal(t, "the original", "/solo-superseded-"+solo[:12]+" exited no", func() string {
		equal(t, "what the ID means", d.inspect(solo, "{{.Name}} {{.State.Status}}"), "/solo running")
		return onOld.inspect(solo, "{{.Name}} {{.State.Status}} {{.HostConfig.RestartPolicy.Name}}")
	})
	equal(t, "its data", onOld.run("run", "--rm", "--network=none",
		"--volume=cache:/cache", busybox, "cat", "/cache/file"), "kept")
	await.Equal(t, "containers running on the node that is back", "", func() string { return onOld.run("ps", "--quiet") })

	// A drain takes them back, to the older engine, with what they wrote.
	d.run("exec", "solo", "touch", "/result")
	d.idle("--name=db", reschedulable, preferring(recent), "--volume=data:/data")
	d.run("node", "update", "--availability=drain", recent.Name)
	allRunOn(old)
	await.Equal(t, "what still runs", "db", func() string { return onRecent.run("ps", "--format={{.Names}}") })
	contains(t, d.run("diff", solo), "/result")
	await.Equal(t, "what is left of it", "", func() string { return onRecent.run("ps", "-aq", "--filter=name=^solo") })
	d.awaitHeld("volume data")
}

func TestCutOffManagerMovesNothing(t *testing.T) {
	c := privateLab(t, lab.HostSpec{Engine: lab.Containerd}, lab.HostSpec{Engine: lab.Containerd})
	own, other := c.Hosts[0], c.Hosts[1]
	c.startManager(t, own.Machine)
	c.startAgent(t, other)
	c.awaitHealthy(t, 2)
	d := c.client(t)
	web := d.idle("--name=web", reschedulable, preferring(other))
	single := d.idle("--name=single", reschedulable, fenced, preferring(other))
	started := d.timeOf(web, "StartedAt")

	check(t, own.Cut(t.Context()))
	d.awaitHeld("may be the one that is cut off")
	d.direct(other).awaitInspect(single, "{{.State.Status}}", "exited")
	check(t, own.Heal(t.Context()))

	equal(t, "the fenced container", d.awaitRunning("single", other), single)
	equal(t, "the start of the other", d.timeOf("web", "StartedAt"), started)
	equal(t, "containers on the manager's engine", d.direct(own).ps("{{.Names}}"), nil)
}
