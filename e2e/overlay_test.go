package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/lab"
)

const serveHostname = "exec httpd -f -h /etc"

// An overlayCluster has three nodes that manage the fabric, and a plain worker.
type overlayCluster struct {
	*cluster
	worker *lab.Host
}

func TestOverlay(t *testing.T) {
	c := overlayCluster{cluster: privateLab(t,
		lab.HostSpec{Engine: lab.Classic}, lab.HostSpec{Engine: lab.Containerd},
		lab.HostSpec{Engine: lab.Classic}, lab.HostSpec{Engine: lab.Old})}
	c.worker = c.Hosts[3]
	_, err := c.Hosts[2].Output(t.Context(), "ip", "link", "set", "eth0", "mtu", smallLink)
	check(t, err)
	c.startManager(t, c.Hub, "--overlay")
	for i, h := range c.Hosts { // one by one, so that the last is the least senior
		c.startAgent(t, h)
		c.awaitHealthy(t, i+1)
	}
	c.client(t).awaitParts("manager manager manager member")

	t.Run("networks", c.testNetworks)
	t.Run("starts", c.testStarts)
	t.Run("small link", c.testSmallLink)
	t.Run("one subnet at once", c.testOneSubnetAtOnce)
	t.Run("no address", c.testNoAddress)
	t.Run("compose", c.testCompose)
	t.Run("handover", c.testHandover)
	t.Run("roles", c.testRoles)
}

// awaitParts waits for the nodes' parts in the fabric, in the order of their names.
func (d *client) awaitParts(want string) {
	d.t.Helper()
	await.Equal(d.t, "the parts in the fabric", want, func() string {
		var parts []string
		for _, line := range lines(d.run("info")) {
			if _, part, found := strings.Cut(line, "Overlay: "); found {
				parts = append(parts, strings.Split(part, ":")[0])
			}
		}
		return strings.Join(parts, " ")
	})
}

func (d *client) expectServed(from, name, by string) {
	d.t.Helper()
	equal(d.t, "who answers as "+name, d.run("exec", from, "wget", "-qO-", name+"/hostname"), by[:12])
}

func (c overlayCluster) testNetworks(t *testing.T) {
	d := c.client(t)
	networks := func() []string { return sorted(lines(d.run("network", "ls", "--format={{.Name}} {{.Scope}}"))) }
	predefined := []string{"bridge local", "host local", "none local"}
	d.run("network", "create", "front")
	d.run("network", "create", "--internal", "--subnet=10.50.0.0/24", "inner")
	d.run("network", "create", c.worker.Name+"/pinned")
	contains(t, d.refused("network", "create", "--subnet=10.50.0.0/25", "clash"), "Pool overlaps", "network inner")
	contains(t, d.refused("network", "create", "--subnet=172.17.5.0/24", "clash"), "Pool overlaps", "network bridge")
	equal(t, "networks", networks(), sorted(append(predefined, "front swarm", "inner swarm", "pinned local")))
	equal(t, "what was asked",
		d.run("network", "inspect", "--format={{.Driver}} {{.Attachable}} {{json .Options}} {{json .Labels}}", "front"),
		"bridge false {} {}")
	equal(t, "by that driver", sorted(lines(d.run("network", "ls", "--filter=driver=bridge", "--format={{.Name}}"))),
		[]string{"bridge", "front", "inner", "pinned"})

	web := d.detach(serveHostname, "--name=web", "--network=front", "--network-alias=site", on(c.worker))
	db := d.detach(serveHostname, "--name=db", "--network=inner", "--ip=10.50.0.50", on(c.Hosts[1]))
	equal(t, "routes out of an internal network", strings.Count(d.run("exec", "db", "ip", "route"), "default"), 0)
	d.run("network", "connect", "--alias=app", "inner", "web")
	d.expectServed("web", "db", db)
	d.expectServed("web", "10.50.0.50", db)
	d.expectServed("db", "app", web)
	equal(t, "a passing visitor's answer",
		d.run("run", "--rm", "--network=front", on(c.Hosts[0]), busybox, "wget", "-qO-", "site/hostname"), web[:12])
	members := d.run("network", "inspect", "--verbose", "--format={{range .Containers}}{{.Name}} {{end}}", "inner")
	equal(t, "members", sorted(strings.Fields(members)), []string{"db", "web"})

	d.run("network", "disconnect", "inner", "web")
	contains(t, d.refused("network", "rm", "inner"), "has active endpoints", c.Hosts[1].Name)
	d.run("rm", "--force", "db", "web")
	d.run("network", "rm", "inner", "front")
	d.run("network", "create", "--subnet=10.50.0.0/24", "inner")
	equal(t, "pruned", sorted(lines(d.run("network", "prune", "--force"))[1:]), []string{"inner", "pinned"})
	equal(t, "networks left", networks(), predefined)

	await.Equal(t, "networks whose creation was told", "front inner inner pinned", func() string {
		told := d.run("events", "--since=1", "--until=0s", "--filter=type=network",
			"--filter=event=create", "--format={{.Actor.Attributes.name}}")
		return strings.Join(sorted(lines(told)), " ")
	})
}

func (c overlayCluster) testCompose(t *testing.T) {
	d := c.client(t)
	p := d.project(`
services:
  web: {<<: *idle, deploy: {replicas: 3}}
  db:
    <<: *idle
    command: [sh, -c, %q]
    environment: ["reschedule:on-node-failure", "constraint:node==~%s"]
    networks: {default: {aliases: [store]}}
`, serveHostname, c.worker.Name)
	p.compose("up --detach")
	if nodes := p.nodes(); len(nodes) < 3 {
		t.Errorf("four containers are only on %v", nodes)
	}
	p.upChangesNothing()

	placed := p.containers(`{{.Label "shoal.node"}} {{.Names}}`)
	peer, db := strings.Fields(placed[0])[1], p.label+"-db-1"
	if !slices.Contains(placed, c.worker.Name+" "+db) {
		t.Fatalf("db is not on the worker: %v", placed)
	}
	original := d.inspect(db, "{{.Id}}")
	d.expectServed(peer, "store", original)

	check(t, c.worker.Cut(t.Context()))
	for _, name := range []string{"db", "store", db, original[:12]} {
		await.NoError(t, func() error {
			answer := d.try("exec", peer, "timeout", "1", "wget", "-qO-", name+"/hostname")
			if strings.TrimSpace(answer.Stdout) != original[:12] { // It has kept its host name.
				return fmt.Errorf("no replacement answers as %s: %+v", name, answer)
			}
			return nil
		})
	}
	d.run("node", "rm", "--force", c.worker.Name)
	p.downLeavesNothing()
}

func (c overlayCluster) testHandover(t *testing.T) {
	d, first := c.client(t), c.Hosts[0]
	network := d.name("net")
	d.run("network", "create", network)
	task := d.run("run", "--detach", on(first), "--network", network,
		"--env", "reschedule:on-node-failure", busybox, "sh", "-c", serveHostname)
	await.Equal(t, "the first node in the swarm", "Reachable", func() string {
		status := d.direct(first).try("node", "ls", "--filter=name="+first.Name, "--format={{.ManagerStatus}}")
		return strings.TrimSpace(status.Stdout)
	})
	d.awaitParts("manager manager manager")
	peer := d.idle(on(c.Hosts[1]), "--network", network)
	d.expectServed(peer, task[:12], task)
	d.run("rm", "--force", task, peer)
}

func (c overlayCluster) testRoles(t *testing.T) {
	d := c.client(t)
	d.run("node", "promote", c.Hosts[1].Name)
	d.run("node", "rm", "--force", c.Hosts[2].Name)
	d.awaitParts("member manager")
	await.Equal(t, "the swarm's nodes", "node-1 ,node-2 Leader", func() string {
		listed := d.direct(c.Hosts[1]).try("node", "ls", "--format={{.Hostname}} {{.ManagerStatus}}").Stdout
		return strings.Join(sorted(lines(listed)), ",")
	})
}
