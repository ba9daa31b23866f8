package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/lab"
)

func TestLifecycleShowsAtOnce(t *testing.T) {
	sharedCluster(t).onEachHost(t, func(t *testing.T, d *client, h *lab.Host) {
		id := d.run("create", "--stop-timeout=0", on(h), busybox, "sleep", "3000")
		equal(t, "state after create", d.ps("{{.State}}"), []string{"created"})
		for _, step := range []struct{ verb, state string }{
			{"start", "running"},
			{"pause", "paused"},
			{"unpause", "running"},
			{"stop", "exited"},
			{"restart", "running"},
			{"kill", "exited"},
		} {
			d.run(step.verb, id)
			equal(t, "state after "+step.verb, d.ps("{{.State}}"), []string{step.state})
		}
		equal(t, "exit code", d.run("wait", id), "137")
		d.run("rm", id)
		equal(t, "containers after rm", d.ps("{{.State}}"), nil)
	})
}

func TestNamesAreUniqueAcrossNodes(t *testing.T) {
	c := sharedCluster(t)
	d := c.client(t)
	a, b, renamed := d.name("a"), d.name("b"), d.name("renamed")
	id := d.idle("--name", a, on(c.Hosts[0]))
	d.idle("--name", b, on(c.Hosts[1]))

	contains(t, d.refused("create", "--name", a, on(c.Hosts[2]), busybox), "is already in use by container", id)
	contains(t, d.refused("rename", a, b), "is already in use by container")

	d.run("rename", a, renamed)
	equal(t, "names", d.ps("{{.Names}}"), []string{b, renamed})
	for _, ref := range []string{renamed, "node-1/" + renamed, id[:12]} {
		equal(t, "ID of "+ref, d.inspect(ref, "{{.Id}}"), id)
	}
	equal(t, "node of the freed name", d.nodeOf(d.idle("--name", a, on(c.Hosts[2]))), "node-3")
}

func TestUpdateMovesTheReservation(t *testing.T) {
	c := privateCluster(t, lab.HostSpec{Engine: lab.Classic})
	d := c.client(t)
	var total int64
	_, err := fmt.Sscan(d.direct(c.Hosts[0]).run("info", "--format", "{{.MemTotal}}"), &total)
	check(t, err)
	most := fmt.Sprint(total * 2 / 3)
	id := d.idle("-m", "64m")

	d.run("update", "-m", most, "--memory-swap", most, id)
	equal(t, "limit on the engine", d.direct(c.Hosts[0]).inspect(id, "{{.HostConfig.Memory}}"), most)
	contains(t, d.refused("create", "-m", most, busybox), "memory")

	d.run("update", "-m", "64m", id)
	d.run("create", "-m", most, busybox)
}

func TestErrorsAreTheEngines(t *testing.T) {
	c := sharedCluster(t)
	d, h := c.client(t), c.Hosts[1]
	running, created := d.idle(on(h)), d.run("create", on(h), busybox)
	for _, args := range [][]string{
		{"container", "inspect", d.name("absent")},
		{"start", d.name("absent")},
		{"logs", d.name("absent")},
		{"rm", running},
		{"unpause", running},
		{"kill", created},
		{"exec", created, "true"},
		{"create", "--name", "no spaces", busybox},
	} {
		equal(t, fmt.Sprint(args), d.refused(args...), d.direct(h).refused(args...))
	}
}

// With all the containers on one engine, that engine's list is the right answer.
func TestListMatchesTheEngines(t *testing.T) {
	sharedCluster(t).onEachHost(t, func(t *testing.T, d *client, h *lab.Host) {
		web := d.idle(on(h), "--name", d.name("web"), "--label=tier=web", "--expose=81",
			"--health-cmd=true", "--health-interval=500ms")
		d.run("pause", d.idle(on(h), "--name", d.name("paused"), "--network=none"))
		d.run("wait", d.detach("exit 3", on(h), "--name", d.name("failed"), "-v", "/data"))
		d.run("create", on(h), "--name", d.name("new"), "--label=tier=db", busybox)

		// Ages change and health arrives later by event, so the two lists only have to be equal at some moment.
		await.NoError(t, func() error {
			const columns = "{{.ID}} {{.Names}} {{.Image}} {{.Command}} {{.CreatedAt}} {{.State}} " +
				"{{.Status}} {{.Ports}} {{.Networks}} {{.Mounts}}"
			got, want := d.ps(columns), d.direct(h).ps(columns)
			if !slices.Equal(got, want) || len(d.ps("{{.ID}}", "--filter=health=healthy")) != 1 {
				return fmt.Errorf("the manager lists\n%q\nand the engine\n%q", got, want)
			}
			return nil
		})
		for _, flag := range []string{
			"--filter=label=tier", "--filter=label=tier=web", "--filter=name=pause", "--filter=name=^/" + d.name("new") + "$",
			"--filter=id=" + web[:12], "--filter=status=created", "--filter=status=paused", "--filter=exited=3",
			"--filter=health=none", "--filter=ancestor=busybox", "--filter=network=none", "--filter=volume=/data",
			"--filter=expose=81", "--filter=since=" + d.name("paused"), "--filter=before=" + d.name("failed"),
			"--all=false", "--last=2", "--latest",
		} {
			equal(t, flag, d.ps("{{.Names}}", flag), d.direct(h).ps("{{.Names}}", flag))
		}
	})
}

func TestListMergesNodesNewestFirst(t *testing.T) {
	c := sharedCluster(t)
	d := c.client(t)
	for _, i := range []int{1, 0, 2, 1} {
		d.run("create", on(c.Hosts[i]), busybox)
	}
	const node = `{{.Label "shoal.node"}}`
	equal(t, "all", d.ps(node), []string{"node-2", "node-3", "node-1", "node-2"})
	equal(t, "one node", d.ps(node, "--filter=node=node-3"), []string{"node-3"})
	equal(t, "by the label", d.ps(node, "--filter=label=shoal.node=node-1"), []string{"node-1"})
}

func TestContainerMadeOnAnEngineIsAdopted(t *testing.T) {
	sharedCluster(t).onEachHost(t, func(t *testing.T, d *client, h *lab.Host) {
		id := d.direct(h).idle()
		await.Equal(t, "the list", "[running]", func() string { return fmt.Sprint(d.ps("{{.State}}")) })
		equal(t, "node", d.nodeOf(id), h.Name)

		d.direct(h).run("rm", "--force", id)
		await.Equal(t, "the list", "[]", func() string { return fmt.Sprint(d.ps("{{.State}}")) })
	})
}

func TestPruneCoversEveryNode(t *testing.T) {
	c := sharedCluster(t)
	d, bystander := c.client(t), c.client(t)
	var stopped []string
	for _, h := range c.Hosts {
		stopped = append(stopped, d.run("create", on(h), busybox))
	}
	running := d.idle()
	bystander.run("create", busybox)

	contains(t, d.run("container", "prune", "--force", d.mine()), stopped...)
	equal(t, "left", d.ps("{{.ID}}", "--no-trunc"), []string{running})
	equal(t, "outside the filter", bystander.ps("{{.State}}"), []string{"created"})
}

func TestLinkNamesFollowTheLinkingContainer(t *testing.T) {
	d := sharedCluster(t).client(t)
	db, web, site := d.name("db"), d.name("web"), d.name("site")
	d.idle("--name", db)
	names := func() []string { return d.ps("{{.Names}}", "--no-trunc", "--filter=name=^"+db+"$") }

	d.idle("--name", web, "--link", db+":store")
	equal(t, "names with the link", names(), []string{db + "," + web + "/store"})
	d.run("rename", web, site)
	equal(t, "names after a rename", names(), []string{db + "," + site + "/store"})
	d.run("rm", "--force", site)
	equal(t, "names without it", names(), []string{db})
}

func TestInspectOfNoObjectSaysSo(t *testing.T) {
	d := sharedCluster(t).client(t)
	// The CLI tries each kind of object in turn, and stops at any answer but 404.
	contains(t, strings.ToLower(d.refused("inspect", d.name("absent"))), "no such object")
}
