package e2e

import (
	"testing"

	"github.com/shoal-cluster/shoal/internal/testkit/lab"
)

// TestCacheVolume has a cluster of its own, since it prunes.
func TestCacheVolume(t *testing.T) {
	c := privateCluster(t, lab.HostSpec{Engine: lab.Old}, lab.HostSpec{Engine: lab.Classic})
	d := c.client(t)
	name := d.name("tools")
	listed := func(d *client) []string { return lines(d.run("volume", "ls", "-q", "--filter=name="+name)) }
	mount := "--mount=src=" + name + ",dst=/t,volume-label=shoal.scope="
	contains(t, d.refused("run", "--rm", mount+"zone", "busybox", "true"), "use shoal.scope=node")

	d.run("run", "--rm", mount+"node", "busybox", "true")
	for _, h := range c.Hosts {
		d.run("run", "--rm", on(h), "-v", name+":/t", "busybox", "sh", "-c", "echo "+h.Name+" >>/t/file")
	}
	for _, h := range c.Hosts {
		read := d.run("run", "--rm", on(h), "-v", name+":/t", "busybox", "cat", "/t/file")
		equal(t, "the file", lines(read), []string{h.Name})
	}
	equal(t, "the list", listed(d), []string{name})
	contains(t, d.run("volume", "inspect", name), `"shoal.scope": "node"`)
	contains(t, d.run("system", "df", "-v", "--format={{range .Volumes}}{{.Name}} {{.Size}}{{end}}"), name+" 14B")

	user := d.idle(on(c.Hosts[1]), "-v", name+":/t")
	contains(t, d.refused("volume", "rm", name), "volume is in use")
	equal(t, "the prune", lines(d.run("volume", "prune", "-af")),
		[]string{"Deleted Volumes:", c.Hosts[0].Name + "/" + name, "Total reclaimed space: 7B"})
	d.run("run", "--rm", on(c.Hosts[0]), "-v", name+":/t", "busybox", "true")
	d.run("rm", "-f", user)

	d.run("volume", "rm", name)
	for _, h := range c.Hosts {
		equal(t, "volumes on "+h.Name, len(listed(d.direct(h))), 0)
	}
}
