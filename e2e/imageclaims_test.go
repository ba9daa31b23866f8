package e2e

import "testing"

func TestImageThatOnlyAnEngineHasRunsEverywhere(t *testing.T) {
	c := sharedCluster(t)
	d := c.client(t)
	registry := c.startPrivateRegistry(t)
	for _, holder := range c.Hosts[1:3] { // one of each image store
		direct, container := d.direct(holder), d.name("maker")
		named, byID := registry+"/"+d.name("app")+":"+holder.Name, d.name("app")+":"+holder.Name
		direct.run("create", "--name", container, "--network=none", busybox)
		for _, tag := range []string{named, byID} {
			direct.run("commit", "--change", `CMD ["echo", "`+tag+`"]`, container, tag)
			d.awaitImage(tag)
		}
		direct.run("rm", container)

		for _, target := range c.Hosts[:3] {
			equal(t, "the image of a private registry's name on "+target.Name, d.markOn(target, named), named)
			equal(t, "the image of an ID on "+target.Name, d.markOn(target, direct.imageID(byID)), byID)
		}
		equal(t, "the IDs listed", d.run("images", "--quiet", "--no-trunc", named), direct.imageID(named))
		d.run("rmi", named, byID)
	}
}
