package e2e

import (
	"path/filepath"
	"slices"
	"testing"
)

func TestIdenticalRunsSeeTheSameFiles(t *testing.T) {
	c := sharedCluster(t)
	d := c.client(t)
	parent, err := c.Hub.PrivateDir(d.label) // so no host has it
	check(t, err)
	for i, h := range c.Hosts {
		script := "echo same >/d/alike; echo " + h.Name + " >/d/differs; mkdir /d/late"
		if i == 1 {
			script += "; echo real >/d/late/f; mknod /d/device c 1 3"
		}
		d.run("run", "--rm", on(h), "--volume="+parent+":/d", busybox, "sh", "-c", script)
	}
	// see returns what three runs read, and on how many nodes. They are kept, so that the nodes take turns.
	see := func(name, file string) (seen []string, nodes int) {
		var ran []string
		for range 3 {
			id := d.run("create", "--volume="+filepath.Join(parent, name)+":/m:ro", busybox, "cat", file)
			seen, ran = append(seen, d.run("start", "--attach", id)), append(ran, d.nodeOf(id))
		}
		return slices.Compact(seen), len(slices.Compact(sorted(ran)))
	}

	seen, _ := see("differs", "/m")
	equal(t, "different results", len(seen), 1)
	seen, _ = see("late", "/m/f")
	equal(t, "what is in a folder that is empty elsewhere", seen, []string{"real"})
	_, nodes := see("alike", "/m")
	equal(t, "spreading over copies", nodes > 1, true)
	for _, h := range c.Hosts {
		equal(t, "the file on a named node", d.run("run", "--rm", on(h), "--volume="+parent+"/differs:/m", busybox, "cat", "/m"), h.Name)
	}
	equal(t, "the node of a device", d.nodeOf(d.run("create", "--device="+parent+"/device:/dev/x", busybox, "true")), c.Hosts[1].Name)
}
