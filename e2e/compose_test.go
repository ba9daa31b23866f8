package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/shoal-cluster/shoal/internal/testkit/lab"
)

// A project is a Compose project with its client's label for a name.
type project struct {
	*client
	file string
}

// idleService is for a project's services to merge.
const idleService = `
x-idle: &idle
  image: busybox
  command: [sh, -c, "echo ready; exec sleep 3000"]
  stop_grace_period: 0s
`

func (d *client) project(format string, args ...any) *project {
	p := &project{d, filepath.Join(d.t.TempDir(), "compose.yaml")}
	p.write(format, args...)
	return p
}

func (p *project) write(format string, args ...any) {
	p.t.Helper()
	check(p.t, os.WriteFile(p.file, fmt.Appendf([]byte(idleService), format, args...), 0o600))
}

func (p *project) args(line string) []string {
	return append([]string{"compose", "--file", p.file, "--project-name", p.label}, strings.Fields(line)...)
}

func (p *project) compose(line string) string {
	p.t.Helper()
	return p.run(p.args(line)...)
}

func (p *project) filter() string { return "--filter=label=com.docker.compose.project=" + p.label }

// containers returns a line for each of the project's containers, in order.
func (p *project) containers(format string) []string {
	p.t.Helper()
	return sorted(lines(p.run("ps", "--all", p.filter(), "--format", format)))
}

func (p *project) nodes() []string { return slices.Compact(p.containers(`{{.Label "shoal.node"}}`)) }

// upChangesNothing runs `up` on a project that is up.
func (p *project) upChangesNothing() {
	p.t.Helper()
	const identity = "{{.ID}} {{.Names}} {{.State}}"
	before := p.containers(identity)
	p.compose("up --detach")
	equal(p.t, "containers after another up", p.containers(identity), before)
}

// downLeavesNothing runs `down --volumes`, and asks the manager.
func (p *project) downLeavesNothing() {
	p.t.Helper()
	p.compose("down --volumes")
	for _, list := range [][]string{{"ps", "--all"}, {"network", "ls"}, {"volume", "ls"}} {
		equal(p.t, "left in "+list[0], p.run(append(list, "--quiet", p.filter())...), "")
	}
}

// twoTiers has a first service without volumes, and a later one with several networks.
const twoTiers = `
services:
  cache:
    <<: *idle
    networks: [back]
    environment: [%q]
  app:
    <<: *idle
    depends_on: [cache]
    networks: {front: {}, back: {aliases: [api]}}
    volumes: ["data:/data"]
networks: {front: {}, back: {}}
volumes: {data: {}}
`

func TestComposeOnEachEngine(t *testing.T) {
	sharedCluster(t).onEachHost(t, func(t *testing.T, d *client, h *lab.Host) {
		p := d.project(twoTiers, "constraint:node=="+h.Name)
		p.compose("up --detach")
		equal(t, "nodes", p.nodes(), []string{h.Name})
		p.compose("exec -T cache ping -c1 api")
		p.upChangesNothing()
		p.downLeavesNothing()
	})
}

func TestComposeScalesRecreatesAndRuns(t *testing.T) {
	c := sharedCluster(t)
	const services = `
services:
  web:
    <<: *idle
    ports: ["18431:80"]
    environment: ["VERSION=%d", "affinity:com.docker.compose.service!=web"]
  worker:
    <<: *idle
    volumes: [/anonymous]
    environment: ["VERSION=%[1]d"]
`
	p := c.client(t).project(services, 1)
	p.compose("up --detach --scale worker=2")
	p.compose("exec -T worker touch /anonymous/kept")
	node := p.nodes()
	equal(t, "how many nodes", len(node), 1)

	p.write(services, 2)
	p.compose("up --detach --scale worker=2")
	equal(t, "nodes", p.nodes(), node)
	equal(t, "names", p.containers("{{.Names}}"), []string{p.name("web-1"), p.name("worker-1"), p.name("worker-2")})
	contains(t, p.compose("exec -T web env"), "VERSION=2")
	equal(t, "the anonymous volume", p.compose("exec -T worker ls /anonymous"), "kept")
	contains(t, p.compose("logs web"), "web-1  | ready")
	contains(t, p.compose("run --rm -T worker ping -c1 web"), "1 packets received")
	p.downLeavesNothing()
}

func TestComposeServicesOnTwoNodesAreRefused(t *testing.T) {
	p := sharedCluster(t).client(t).project(`
services:
  first: {<<: *idle, environment: ["constraint:node==node-2"]}
  second: {<<: *idle, environment: ["constraint:node==node-3"], depends_on: [first]}
`)
	contains(t, p.refused(p.args("up --detach")...), "fail constraint node==node-3",
		"constraints of container "+p.label+"-first-1 (which moves with network "+p.label+"_default)")
	p.downLeavesNothing()
}

func TestComposePullsOnceForAPinnedService(t *testing.T) {
	c := sharedCluster(t)
	// The containerd store cannot save this image, which shares a layer with a loaded one.
	for store, puller := range map[string]*lab.Host{"classic": c.Hosts[1], "containerd": c.Hosts[2]} {
		t.Run("into the "+store+" store", func(t *testing.T) {
			d := c.client(t)
			image := c.startRegistry(t) + "/" + d.name("app") + ":1"
			d.makeImage(c.Hosts[1], image, d.label)
			d.run("push", image)
			d.run("rmi", image)
			contains(t, d.refused("create", "--pull=never", on(puller), image), "No such image") // draws the pull there

			p := d.project("services: {app: {image: %q, environment: [constraint:node==node-1]}}", image)
			p.compose("pull")
			equal(t, "holders", d.holders(c.Hosts, image), []string{puller.Name})
			contains(t, p.compose("up --pull=never"), "app-1  | "+d.label)
			equal(t, "nodes", p.nodes(), []string{"node-1"})
			p.downLeavesNothing()
			d.run("rmi", image)
			equal(t, "what is left of it", d.run("images", "--quiet", strings.TrimSuffix(image, ":1")), "")
		})
	}
}

// testProjects counts on two empty nodes, restarts the manager and prunes everything.
func testProjects(t *testing.T, c *cluster) {
	d := c.client(t)
	one, two := c.client(t).project(twoTiers, "A=1"), c.client(t).project(twoTiers, "A=1")
	one.compose("up --detach")
	two.compose("up --detach")
	equal(t, "nodes of two projects", sorted(slices.Concat(one.nodes(), two.nodes())), []string{"node-1", "node-2"})
	two.compose("exec -T app touch /data/kept")
	home := two.nodes()[0]
	two.compose("down")

	stop(t, c.manager.Process)
	c.startManager(t, c.Hub)
	c.awaitHealthy(t, 2)
	one.upChangesNothing()
	for range 3 { // so that spreading would choose the other node
		d.run("create", "--env=constraint:node=="+home, busybox, "true")
	}
	two.compose("up --detach")
	equal(t, "the volume after down and up", two.compose("exec -T app ls /data"), "kept")

	usage := func() []string {
		return lines(d.run("system", "df", "--format={{.Type}} {{.TotalCount}} {{.Active}}"))[:3]
	}
	equal(t, "disk usage", usage(), []string{"Images 1 1", "Containers 7 4", "Local Volumes 2 2"})
	one.compose("kill")
	two.compose("kill")
	d.run("create", on(c.Hosts[1]), "--volume=/anonymous", busybox, "true")
	d.run("system", "prune", "--force", "--volumes")
	equal(t, "disk usage after a prune", usage(), []string{"Images 1 0", "Containers 0 0", "Local Volumes 2 0"})
	equal(t, "networks", d.run("network", "ls", "--quiet", "--filter=type=custom"), "")
	d.run("volume", "prune", "--force", "--all")
	for _, h := range c.Hosts {
		equal(t, "volumes on "+h.Name, d.direct(h).run("volume", "ls", "--quiet"), "")
	}
}
