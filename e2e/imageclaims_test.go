package e2e

import (
	"strings"
	"testing"

	"github.com/shoal-cluster/shoal/internal/await"
)

func TestTagThatOnlyAnEngineHas(t *testing.T) {
	c := sharedCluster(t)
	d, holder := c.client(t), c.Hosts[1]
	direct := d.direct(holder)
	public, private := c.startRegistry(t)+"/"+d.name("app"), c.startPrivateRegistry(t)+"/"+d.name("app")
	pulled, replaced, local, hidden := public+":pulled", public+":replaced", public+":local", private+":1"

	container := d.name("maker")
	direct.run("create", "--name", container, "--network=none", busybox)
	commit := func(tag, mark string) { direct.run("commit", "--change", `CMD ["echo", "`+mark+`"]`, container, tag) }
	for _, tag := range []string{pulled, replaced} {
		commit(tag, "published")
		direct.run("push", tag)
	}
	for _, tag := range []string{replaced, local, hidden} {
		commit(tag, "own")
	}
	direct.run("rm", container)
	await.Equal(t, "the last tag", hidden, func() string {
		return strings.TrimSpace(d.run("images", "--format={{.Repository}}:{{.Tag}}", hidden))
	})

	for _, h := range []int{2, 0} { // the other image store first, so that it gives the proof
		target := c.Hosts[h]
		equal(t, "the registry's image on "+target.Name, d.markOn(target, pulled), "published")
		equal(t, "a local image on "+target.Name, d.markOn(target, local), "own")
		for _, tag := range []string{replaced, hidden} {
			contains(t, d.refused("run", "--rm", "--network=none", "--pull=never", on(target), tag), "docker tag "+tag)
		}
	}
	equal(t, "the IDs listed", d.run("images", "--quiet", "--no-trunc", pulled), direct.imageID(pulled))
	d.run("tag", replaced, replaced)
	equal(t, "the image that a client has chosen", d.markOn(c.Hosts[2], replaced), "own")
	d.run("rmi", pulled, replaced, local, hidden)
}
