package e2e

import "testing"

func TestWriteBelowAFolderIsSeen(t *testing.T) {
	c := sharedCluster(t)
	d, stale, written := c.client(t), c.Hosts[0], c.Hosts[1]
	var dir string
	for _, h := range c.Hosts[:2] {
		var err error
		dir, err = h.PrivateDir(d.label)
		check(t, err)
		d.run("run", "--rm", on(h), "--volume="+dir+":/d", busybox, "sh", "-c", "mkdir /d/sub; echo seed >/d/sub/f")
	}
	reader := func(constraint string) string {
		return d.run("create", "--env=constraint:node=="+constraint, "--volume="+dir+":/d:ro", busybox, "cat", "/d/sub/f")
	}
	first, pinned, old := reader("~"+written.Name), reader(stale.Name), reader("~"+stale.Name)
	for _, id := range []string{first, pinned, old} {
		equal(t, "the file at first", d.run("start", "--attach", id), "seed")
		d.run("wait", id)
	}

	d.run("run", "--rm", "--volume="+dir+"/sub:/x", busybox, "sh", "-c", "echo more >/x/f")
	equal(t, "the file for a new container", d.run("start", "--attach", reader("~"+stale.Name)), "more")
	equal(t, "the file on the written copy", d.run("start", "--attach", first), "more")
	equal(t, "the file on a named node", d.run("start", "--attach", pinned), "seed")
	equal(t, "the file for one that had the stale copy", d.run("start", "--attach", old), "more")
	equal(t, "the node to which it has moved", d.nodeOf(old), written.Name)
}
