package e2e

import (
	"strings"
	"testing"

	"github.com/shoal-cluster/shoal/internal/testkit/lab"
)

// An engine resets the socket of a command that leaves input unread, which is no cut.
func TestUnreadInputIsNoCut(t *testing.T) {
	input := strings.Repeat("line\n", 1<<20)
	sharedCluster(t).onEachHost(t, func(t *testing.T, d *client, h *lab.Host) {
		want := result{Stdout: "line\n"}
		equal(t, "docker exec", d.pipe(strings.NewReader(input), "exec", "-i", d.idle(on(h)), "head", "-1"), want)
		equal(t, "docker run",
			d.pipe(strings.NewReader(input), "run", "-i", "--rm", "--network=none", on(h), busybox, "head", "-1"), want)
	})
}

func TestBuildsWhileTheirBaseIsOnADownNode(t *testing.T) {
	c := privateCluster(t, lab.HostSpec{Engine: lab.Old}, lab.HostSpec{Engine: lab.Containerd})
	d, down := c.client(t), c.Hosts[0]
	d.commitOn(down, "base:1", "real")
	stop(t, c.agents[down])
	c.awaitHealthy(t, 1)

	child := dockerfile(t, "ARG BASE", fromBusybox+" AS other", "FROM $BASE")
	contains(t, d.refused("build", "--quiet", "--build-arg=BASE=base:1", child),
		"image base:1 is on no healthy node", down.Name)
	legacy := d.legacyBuild("--build-arg=BASE=base:1", child)
	legacy.expect("image base:1 is on no healthy node")
	equal(t, "the legacy build's failing", legacy.wait() != 0, true)

	d.run("build", "--quiet", "--build-arg=BASE=other", child)
	d.legacyBuild("--build-arg=BASE=other", child).succeed()

	// The builder that is left has the containerd store.
	d.run("buildx", "build", "--quiet", "--load", "--platform=linux/amd64,linux/arm64",
		"--tag=both", dockerfile(t, "FROM scratch", "COPY Dockerfile /"))
}

func TestBuildUsesThePulledImageThoughItsRegistryHasMovedOn(t *testing.T) {
	for _, builds := range []lab.Engine{lab.Classic, lab.Containerd} {
		t.Run(string(builds), func(t *testing.T) {
			c := privateCluster(t, lab.HostSpec{Engine: builds}, lab.HostSpec{Engine: lab.Old})
			d, registry, builder, other := c.client(t), c.startRegistry(t), c.Hosts[0], c.Hosts[1]
			bases := []string{registry + "/buildkit", registry + "/legacy"}
			for _, base := range bases {
				d.commitOn(other, base, "pulled")
				d.run("push", base)
			}
			stop(t, c.agents[builder]) // so that the cluster does not see who moves the registry's tags
			for _, base := range bases {
				d.direct(builder).commitOn(builder, base, "newer")
				d.direct(builder).run("push", base)
				d.direct(builder).run("rmi", base)
			}
			c.awaitHealthy(t, 1)
			c.startAgent(t, builder)
			c.awaitHealthy(t, 2)
			equal(t, "builder", d.builder(c).Name, builder.Name)

			d.run("build", "--quiet", "--tag=child", dockerfile(t, "FROM "+bases[0]))
			equal(t, "BuildKit's base", d.valueOn(builder, "child"), "pulled")
			d.legacyBuild("--tag=child", dockerfile(t, "FROM "+bases[1])).succeed()
			equal(t, "the legacy builder's base", d.valueOn(builder, "child"), "pulled")
		})
	}
}
