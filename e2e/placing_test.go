package e2e

import (
	"slices"
	"testing"

	"github.com/docker/docker/api/types/versions"
)

func TestStrategies(t *testing.T) {
	for strategy, want := range map[string][]int{"spread": {2, 2, 2}, "binpack": {0, 0, 6}} {
		t.Run(strategy, func(t *testing.T) {
			c := privateLab(t, mixedEngines...)
			c.form(t, "--strategy", strategy)
			d := c.client(t)
			for range 6 {
				d.run("run", "-d", "-m", "64m", "busybox", "sleep", "300")
			}

			var counts []int
			for _, h := range c.Hosts {
				held := d.direct(h).ps("{{.ID}}", "--filter=status=running")
				counts = append(counts, len(held))
				for _, id := range held {
					equal(t, "label shoal.node", d.nodeOf(id), h.Name)
				}
			}
			slices.Sort(counts)
			equal(t, "containers on each engine", counts, want)
		})
	}
}

func TestConstraintsAndAffinities(t *testing.T) {
	d := sharedCluster(t).client(t)
	db := d.name("db")
	d.idle("--name", db, "-e", "constraint:zone==us")

	equal(t, "node in the zone", d.nodeOf(db), "node-3")
	equal(t, "node beside db", d.nodeOf(d.idle("-e", "affinity:container=="+db)), "node-3")
	equal(t, "node apart from db",
		d.nodeOf(d.idle("-e", "affinity:container!="+db, "-e", "constraint:node!=*-1")), "node-2")
}

func TestRefusalsGiveTheirReasons(t *testing.T) {
	d := sharedCluster(t).client(t)

	contains(t, d.refused("run", "-m", "999g", busybox, "true"), "0/3 nodes fit", "3 lack memory", "want 999 GiB")
	contains(t, d.refused("run", "-e", "constraint:zone==none", busybox, "true"), "0/3 nodes fit", "zone==none")
	contains(t, d.refused("run", "-e", "constraint:zone", busybox, "true"), `"zone"`)
	equal(t, "containers", d.ps("{{.ID}}"), nil)
}

func TestDependentsFollowTheirContainer(t *testing.T) {
	c := sharedCluster(t)
	d := c.client(t)
	home, base := c.Hosts[1], d.name("base")
	d.detach("echo served >/data/index.html; exec httpd -f -h /data", on(home), "--name", base,
		"-v", "/data", "--ipc=shareable")

	for _, tc := range []struct{ flag, script, want string }{
		{"--link=" + base + ":web", "until wget -qO- http://web/; do sleep 0.1; done", "served"},
		{"--volumes-from=" + base, "cat /data/index.html", "served"},
		{"--network=container:" + base, "wget -qO- http://127.0.0.1/", "served"},
		{"--pid=container:" + base, "cat /proc/1/comm", "httpd"},
		{"--ipc=container:" + base, "readlink /proc/1/ns/ipc", d.run("exec", base, "readlink", "/proc/1/ns/ipc")},
	} {
		equal(t, tc.flag, d.run("run", "--rm", tc.flag, busybox, "sh", "-c", tc.script), tc.want)
		contains(t, d.refused("create", tc.flag, on(c.Hosts[2]), busybox), "0/3 nodes fit", base)
	}
}

func TestPrivilegesAndDevicesArriveIntact(t *testing.T) {
	c := sharedCluster(t)
	d := c.client(t)
	id := d.idle("--privileged", "--device=/dev/zero:/dev/given", "--cap-add=NET_ADMIN",
		"--read-only", "-e", "constraint:fuse==yes")

	const options = "{{with .HostConfig}}{{.Privileged}} {{(index .Devices 0).PathInContainer}} " +
		"{{.CapAdd}} {{.ReadonlyRootfs}}{{end}}"
	equal(t, "options on the engine", d.direct(c.Hosts[1]).inspect(id, options), "true /dev/given [CAP_NET_ADMIN] true")
	equal(t, "the device", d.run("exec", id, "stat", "-c", "%F", "/dev/given"), "character special file")
}

func TestNewOptionGoesToAnEngineThatHasIt(t *testing.T) {
	c := sharedCluster(t)
	d := c.client(t)
	const since = "1.44"
	create := []string{"create", "--health-cmd=true", "--health-start-period=1m", "--health-start-interval=7s"}
	old := c.Hosts[0]

	// A preference for the old engine must not cost the container its option.
	id := d.run(append(create, "-e", "constraint:node==~"+old.Name, busybox)...)
	equal(t, "start interval", d.inspect(id, "{{.Config.Healthcheck.StartInterval}}"), "7s")

	if versions.LessThan(d.direct(old).run("version", "--format", "{{.Server.APIVersion}}"), since) {
		contains(t, d.refused(append(create, on(old), busybox)...), "0/3 nodes fit", since)
	}
}
