package e2e

import (
	"path/filepath"
	"testing"
)

func TestBindMountFollowsAPrivateFolder(t *testing.T) {
	c := sharedCluster(t)
	d, holder := c.client(t), c.Hosts[2]
	dir, err := holder.PrivateDir(d.label)
	check(t, err)
	other, err := c.Hosts[0].PrivateDir(d.name("other"))
	check(t, err)
	volume := d.run("volume", "create", "--opt=type=none", "--opt=o=rbind", "--opt=device="+dir, d.name("bound"))

	for _, mount := range []string{
		"--volume=" + dir + ":/d",
		"--mount=type=bind,dst=/d,src=" + dir,
		"--volume=" + filepath.Join(dir, "new", "folder") + ":/d", // where the most of it exists
		"--volume=" + volume + ":/d",
	} {
		created := d.try("create", "--volume=/etc:/everywhere:ro", mount, busybox, "true")
		equal(t, "complaints about "+mount, created.Stderr, "")
		equal(t, "the node for "+mount, d.nodeOf(lines(created.Stdout)[0]), holder.Name)
	}
	contains(t, d.refused("create", on(c.Hosts[1]), "--volume="+dir+":/d", busybox),
		"path "+dir+" (on node-3)", "make the path")
	contains(t, d.refused("create", "--volume="+dir+":/d", "--volume="+other+":/o", busybox), "(on node-3)", "(on node-1)")

	d.run(append([]string{"rm"}, d.ps("{{.ID}}")...)...)
	d.run("volume", "rm", volume)
}

func TestLaterUsersFollowAPathThatNobodyHad(t *testing.T) {
	c := sharedCluster(t)
	d := c.client(t)
	parent, err := c.Hub.PrivateDir(d.label) // so no host has it
	check(t, err)
	mount := "--volume=" + parent + ":/d"

	writer := d.run("create", mount, busybox, "sh", "-c", "echo hi >/d/f")
	equal(t, "the node before the path exists", d.nodeOf(d.run("create", mount, busybox, "true")), d.nodeOf(writer))
	d.run("start", "--attach", writer)
	d.run(append([]string{"rm"}, d.ps("{{.ID}}")...)...)
	for range 2 {
		equal(t, "the file", d.run("run", "--rm", mount, busybox, "cat", "/d/f"), "hi")
	}
}
