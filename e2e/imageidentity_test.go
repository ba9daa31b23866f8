package e2e

import (
	"archive/tar"
	"io"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/lab"
)

// savedDigest returns the digest of the first image in an archive of docker save.
func (d *client) savedDigest(image string) string {
	d.t.Helper()
	for files := tar.NewReader(strings.NewReader(d.run("save", image))); ; {
		header, err := files.Next()
		check(d.t, err)
		if header.Name == "index.json" {
			index, err := io.ReadAll(files)
			check(d.t, err)
			return gjson.GetBytes(index, "manifests.0.digest").Str
		}
	}
}

func TestIndexKeepsItsPlatformsAndItsDigest(t *testing.T) {
	c := sharedCluster(t)
	d := c.client(t)
	engine, image := d.direct(c.Hosts[2]), c.startRegistry(t)+"/"+d.name("app")+":1"
	program := d.try("run", "--rm", "--network=none", busybox, "cat", "/bin/busybox").Stdout
	context := folderOf(t, "busybox", program, "Dockerfile", "FROM scratch\nCOPY --chmod=755 busybox /\nARG TARGETARCH\n"+
		"ENV ARCH=$TARGETARCH\n"+`CMD ["/busybox", "sh", "-c", "echo $ARCH"]`)
	// The builds differ in nothing that an engine's inspect shows.
	build := func(platforms, note string) (digest string) {
		staged := d.name(note)
		engine.run("buildx", "build", "--quiet", "--tag", staged, "--platform", platforms,
			"--output=type=image,annotation.note="+note, context)
		d.awaitImage(staged)
		d.run("tag", staged, image)
		d.run("rmi", staged)
		return engine.imageID(image)
	}
	archOn := func(host int, platform string) string {
		return d.run("run", "--rm", "--network=none", "--pull=never", "--platform=linux/"+platform, on(c.Hosts[host]), image)
	}

	build("linux/amd64", "first")
	equal(t, "the first build on the classic store", archOn(1, "amd64"), "amd64")
	last := build("linux/amd64,linux/386", "second")
	for host := range c.Hosts {
		for _, platform := range []string{"386", "amd64"} {
			equal(t, "the platform on "+c.Hosts[host].Name, archOn(host, platform), platform)
		}
	}
	equal(t, "the IDs listed", d.run("images", "--quiet", "--no-trunc", image), last)
	equal(t, "the digest saved", d.savedDigest(image), last)
	contains(t, d.run("push", image), "digest: "+last)

	build("linux/amd64", "third")
	contains(t, d.refused("run", "--pull=never", "--platform=linux/386", image), "No such image")
	d.run("rmi", image)
}

// The containerd store drops an image when BuildKit moves its tag, and gives each build a new ID.
func TestRebuildInTheContainerdStore(t *testing.T) {
	c := privateCluster(t, lab.HostSpec{Engine: lab.Containerd})
	d, host := c.client(t), c.Hosts[0]
	build := func(value string) (id string) {
		d.run("build", "--quiet", "--network=none", "--tag=app", dockerfile(t, fromBusybox, "ENV VALUE="+value))
		return d.imageID("app")
	}
	first := build("first")
	equal(t, "the ID after an unchanged build", build("first"), first)

	holder := d.idle("--publish=8080:80")
	job := d.start("run", "--rm", "--publish=8080:80", "--label=shoal.wait=5m", "app", "env")
	await.Equal(t, "the waiting jobs", 1, func() int {
		return len(gjson.Parse(d.call("GET", "/shoal/v1/queue", "", nil).finish().Body).Array())
	})
	build("second")
	equal(t, "the hidden tags that are listed", d.tagsOf("shoal-kept"), nil)
	d.run("rm", "--force", holder)
	job.succeed()
	contains(t, job.output(), "VALUE=first")

	// The two builds are listed as one image, and the engine gives the new tag to the earlier.
	d.run("tag", "app", "app:1")
	build("second")
	d.run("tag", "app", "app:2")
	digest := d.direct(host).imageID("app")
	build("second")
	equal(t, "the digest saved", d.savedDigest("app:2"), digest)

	d.run("image", "prune", "--force")
	await.Equal(t, "the hidden tags on the engine", 0, func() int { return len(d.direct(host).tagsOf("shoal-kept")) })
}
