package e2e

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/lab"
)

// A trio is three hosts that each run a manager beside their engine.
type trio struct {
	*cluster
	t        testing.TB
	managers map[*lab.Host]*lab.Manager
}

func newTrio(t testing.TB, hosts *cluster) *trio {
	t.Helper()
	c := &trio{hosts, t, map[*lab.Host]*lab.Manager{}}
	founder := c.Hosts[0]
	c.start(founder)
	invitation, err := founder.Output(t.Context(), shoal(t), "token", "--manager",
		"--data-dir", filepath.Join(founder.Dir, "manager"))
	check(t, err)
	for _, h := range c.Hosts[1:] {
		c.start(h, invitation)
	}
	return c
}

func (c *trio) start(h *lab.Host, args ...string) {
	c.t.Helper()
	c.startManager(c.t, h.Machine, args...)
	c.managers[h] = c.manager
}

// roles waits until all three vote and see every engine. It returns the primary's host, and a
// replica's with a client of that replica.
func (c *trio) roles() (primary, replica *lab.Host, d *client) {
	c.t.Helper()
	for _, m := range c.managers {
		check(c.t, m.AwaitHealthy(c.t.Context(), 3))
	}
	await.NoError(c.t, func() error {
		listed := c.client(c.t).run("node", "ls", "--format", "{{.Hostname}} {{.ManagerStatus}}")
		leader := slices.IndexFunc(c.Hosts, func(h *lab.Host) bool { return strings.Contains(listed, h.Name+" Leader") })
		if leader < 0 || strings.Count(listed, " Reachable") != 2 {
			return fmt.Errorf("the managers are:\n%s", listed)
		}
		primary, replica = c.Hosts[leader], c.Hosts[(leader+1)%3]
		return nil
	})
	c.manager = c.managers[replica]
	return primary, replica, c.client(c.t)
}

func TestThreeManagers(t *testing.T) {
	host := lab.HostSpec{Engine: lab.Classic}
	c := newTrio(t, privateLab(t, host, host, host))
	primary, replica, d := c.roles()
	contains(t, d.run("info"), "Primary: ", "Managers: 3")

	// Streams and builds through a replica.
	equal(t, "docker run -i",
		d.pipe(strings.NewReader("input"), "run", "-i", "--rm", "--network=none", busybox, "sh", "-c", "cat; exit 9"),
		result{Stdout: "input", Status: 9})
	term := d.terminal("exec", "-it", d.idle("--network=none"), "sh")
	term.send("echo $((6*7))x; exit 5")
	term.expect("42x")
	equal(t, "the status of docker exec -it", term.wait(), 5)
	d.run("build", "--tag", "built", folderOf(t, "Dockerfile", fromBusybox+"\nCOPY v /v", "v", "value"))
	equal(t, "the built image", d.valueOn(primary, "built"), "value")
	d.run("rmi", "built") // or else the node that is removed below may have its only copy

	d.run("node", "update", "--availability=pause", "--label-add=rack=7", primary.Name)
	contains(t, d.run("node", "inspect", "--pretty", primary.Name), primary.Name, "rack=7",
		"Pause", "Ready", "Raft Status")
	contains(t, d.refused("run", on(primary), busybox, "true"), "no resources available")
	d.run("node", "update", "--availability=active", primary.Name)
	contains(t, d.refused("node", "update", "--role=worker", replica.Name), "docker node rm")

	c.managers[primary].Kill()
	killed := time.Now()
	d.idle("--network=none")
	t.Logf("docker run succeeded %s after the primary was killed", time.Since(killed).Round(time.Millisecond))
	c.start(primary)

	// A primary that is paused, like one that is cut off, closes no connection.
	talker := d.detach("echo begun; exec sleep 3000", "--network=none", on(replica))
	primary, _, d = c.roles()
	logs := d.start("logs", "--follow", talker)
	logs.expect("begun")
	check(t, syscall.Kill(c.managers[primary].PID(), syscall.SIGSTOP))
	d.goesOnWithout(primary, "paused")
	equal(t, "the status of a stream through it", logs.wait(), 1)
	check(t, syscall.Kill(c.managers[primary].PID(), syscall.SIGCONT))

	primary, _, d = c.roles()
	check(t, primary.Cut(t.Context()))
	d.goesOnWithout(primary, "cut off")
	await.Equal(t, "the status of docker node rm", 0, func() int { return d.try("node", "rm", primary.Name).Status })
	equal(t, "the nodes left", len(lines(d.run("node", "ls", "--quiet"))), 2)
}

// goesOnWithout checks that a read outlasts the silence of the primary on h, and that
// containers can then be run.
func (d *client) goesOnWithout(h *lab.Host, fault string) {
	d.t.Helper()
	began := time.Now()
	d.run("ps")
	read := time.Since(began)
	d.idle("--network=none", "--env=constraint:node!="+h.Name)
	d.t.Logf("with the primary %s, docker ps took %s, and docker run was done after %s",
		fault, read.Round(time.Millisecond), time.Since(began).Round(time.Millisecond))
}
