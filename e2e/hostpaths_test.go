package e2e

import (
	"path/filepath"
	"slices"
	"testing"

	"github.com/shoal-cluster/shoal/internal/testkit/lab"
)

func TestIdenticalRunsSeeTheSameFiles(t *testing.T) {
	c := sharedCluster(t)
	d := c.client(t)
	var parent string
	for i, h := range c.Hosts {
		var err error
		parent, err = h.PrivateDir(d.label)
		check(t, err)
		script := "echo same | tee /d/shared >/d/alike; echo " + h.Name + " >/d/differs; mkdir /d/late"
		if i == 1 {
			script += "; echo real >/d/late/f; mknod /d/device c 1 3"
		}
		d.run("run", "--rm", on(h), "--volume="+parent+":/d", busybox, "sh", "-c", script)
	}
	preferring := func(h *lab.Host) string { return "--env=constraint:node==~" + h.Name }
	// see runs containers that each prefer a different node. It returns what they read, and on how many nodes.
	see := func(name, file string) (seen []string, nodes int) {
		var ran []string
		for _, h := range c.Hosts {
			id := d.run("create", preferring(h), "--volume="+filepath.Join(parent, name)+":/m:ro", busybox, "cat", file)
			seen, ran = append(seen, d.run("start", "--attach", id)), append(ran, d.nodeOf(id))
		}
		return slices.Compact(seen), len(slices.Compact(sorted(ran)))
	}

	seen, _ := see("differs", "/m")
	equal(t, "different results", len(seen), 1)
	seen, _ = see("late", "/m/f")
	equal(t, "what is in a folder that is empty elsewhere", seen, []string{"real"})
	_, nodes := see("alike", "/m")
	equal(t, "the copies that readers are given", nodes, len(c.Hosts))

	var writers []*session
	for _, h := range c.Hosts {
		writers = append(writers, d.start("create", preferring(h), "--volume="+parent+"/alike:/m", busybox, "true"))
	}
	var written []string
	for _, writer := range writers {
		equal(t, "the status of a writer's create", writer.wait(), 0)
		written = append(written, d.nodeOf(lines(writer.output())[0]))
	}
	equal(t, "the copies that writers are given at once", len(slices.Compact(written)), 1)

	// A writer must join the containers that would otherwise miss its writes, and cannot if they are apart.
	shared := "--volume=" + parent + "/shared:/m"
	first := d.run("create", preferring(c.Hosts[0]), shared+":ro", busybox, "true")
	d.run("create", preferring(c.Hosts[1]), shared+":ro", busybox, "true")
	contains(t, d.refused("create", shared, busybox, "true"), c.Hosts[0].Name, c.Hosts[1].Name)
	d.run("rm", first)
	equal(t, "the node of a writer", d.nodeOf(d.run("create", shared, busybox, "true")), c.Hosts[1].Name)

	for _, h := range c.Hosts {
		equal(t, "the file on a named node",
			d.run("run", "--rm", on(h), "--volume="+parent+"/differs:/m", busybox, "cat", "/m"), h.Name)
	}
	equal(t, "the node of a device", d.nodeOf(d.run("create", "--device="+parent+"/device:/dev/x", busybox, "true")),
		c.Hosts[1].Name)
}
