package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/shoal-cluster/shoal/internal/testkit/lab"
)

const fromBusybox = "FROM " + busybox

// folderOf returns a new folder with these files, given as names and contents in turn.
func folderOf(t testing.TB, files ...string) string {
	t.Helper()
	dir := t.TempDir()
	for i := 0; i < len(files); i += 2 {
		check(t, os.WriteFile(filepath.Join(dir, files[i]), []byte(files[i+1]), 0o600))
	}
	return dir
}

// dockerfile returns a build context that holds only these instructions.
func dockerfile(t testing.TB, instructions ...string) string {
	t.Helper()
	return folderOf(t, "Dockerfile", strings.Join(instructions, "\n"))
}

// valueOn returns the words of /v in a container of the image on a host.
func (d *client) valueOn(h *lab.Host, image string) string {
	d.t.Helper()
	return strings.Join(strings.Fields(d.run("run", "--rm", "--network=none", "--pull=never", on(h), image, "cat", "/v")),
		" ")
}

// commitOn makes an image whose /v holds a value, on one host alone.
func (d *client) commitOn(h *lab.Host, image, value string) {
	d.t.Helper()
	container := d.name(value + "-" + h.Name)
	d.run("run", "--name", container, "--network=none", on(h), busybox, "sh", "-c", "echo "+value+" >/v")
	d.run("commit", container, image)
	d.run("rm", container)
}

// legacyBuild is docker build with BuildKit turned off.
func (d *client) legacyBuild(args ...string) *session {
	d.t.Helper()
	cmd := d.command(append([]string{"build"}, args...)...)
	cmd.Env = append(cmd.Env, "DOCKER_BUILDKIT=0")
	return startSession(d.t, cmd)
}

func (s *session) succeed() {
	s.t.Helper()
	if status := s.wait(); status != 0 {
		s.t.Fatalf("status %d:\n%s", status, s.output())
	}
}

// builder returns the host on which the client's builds run.
func (d *client) builder(c *cluster) *lab.Host {
	d.t.Helper()
	complaint := d.refused("build", "--quiet", "--build-arg=constraint:node==none", dockerfile(d.t, fromBusybox))
	contains(d.t, complaint, "does not meet node==none", "DOCKER_BUILDKIT=0")
	for _, h := range c.Hosts {
		if strings.Contains(complaint, "on node "+h.Name) {
			return h
		}
	}
	d.t.Fatalf("no node is named in:\n%s", complaint)
	return nil
}

// TestBuildKit has a cluster of its own, since a builder fetches every local image
// and two clients are needed to have a builder with each image store.
func TestBuildKit(t *testing.T) {
	c := privateLab(t, lab.HostSpec{Engine: lab.Classic}, lab.HostSpec{Engine: lab.Containerd})
	tls, tcp := tlsFlags(t, c.Hub.Addr()), "tcp://"+c.Hub.Addr().String()+":2376"
	managerFlags := append([]string{"-H", tcp}, tls...)
	c.form(t, managerFlags...)
	registry := c.startRegistry(t)

	clients := []func(testing.TB) *client{
		c.client, // known by its uid
		func(t testing.TB) *client { return c.client(t).via(tcp, tls...) }, // known by its certificate
	}
	builders := []*lab.Host{clients[0](t).builder(c), clients[1](t).builder(c)}
	if builders[0] == builders[1] {
		t.Fatalf("both clients build on %s", builders[0].Name)
	}

	for i, builder := range builders {
		other := builders[1-i]
		t.Run(string(builder.Spec.Engine), func(t *testing.T) {
			t.Run("built image runs everywhere", func(t *testing.T) { testRebuild(t, clients[i](t), c.Hosts) })
			t.Run("FROM sees other nodes", func(t *testing.T) { testFromOtherNode(t, clients[i](t), other) })
			t.Run("outputs", func(t *testing.T) { testOutputs(t, clients[i](t), builder, other, registry) })
		})
	}
	t.Run("parallel builds with secrets", func(t *testing.T) { testParallelBuilds(t, clients[0](t), builders[1]) })
	t.Run("compose and bake", func(t *testing.T) { testComposeBuild(t, clients[0](t), builders[1]) })
	t.Run("interrupt", func(t *testing.T) { testInterruptedBuild(t, clients[0](t), builders[1]) })
	t.Run("prune", func(t *testing.T) { testBuildPrune(t, clients[0](t), c.Hosts) })

	t.Run("builder outlasts the manager", func(t *testing.T) {
		c.manager.Kill()
		c.startManager(t, c.Hub, managerFlags...)
		c.awaitHealthy(t, 2)
		// The second client asks first, and would get the first's node if that were forgotten.
		equal(t, "builder", clients[1](t).builder(c).Name, builders[1].Name)
	})
	t.Run("builder goes with its node", func(t *testing.T) {
		d := clients[0](t)
		build := d.start("build", dockerfile(t, fromBusybox, "RUN --network=none echo $((6 * 7))nd; sleep 3000"))
		build.expect("42nd")
		builders[0].Crash()
		build.expect("node " + builders[0].Name)
		equal(t, "status", build.wait(), 1)
		c.awaitStatus(t, builders[0], "Unhealthy")
		equal(t, "builder", d.builder(c).Name, builders[1].Name)
	})
}

func testRebuild(t *testing.T, d *client, hosts []*lab.Host) {
	for _, value := range []string{"one", "two"} {
		d.run("build", "--tag", d.name("app"), folderOf(t, "v", value, "Dockerfile", fromBusybox+"\nCOPY v /"))
		for _, h := range hosts {
			equal(t, "value on "+h.Name, d.valueOn(h, d.name("app")), value)
		}
	}
}

func testFromOtherNode(t *testing.T, d *client, other *lab.Host) {
	app, part := d.name("app"), d.name("part")
	d.run("build", "--tag", app, dockerfile(t, fromBusybox, "ENV STALE=yes"))
	d.commitOn(other, app, "base")
	d.commitOn(other, part, "part")
	// The build replaces the tag that it starts from, which is stale on the builder.
	d.run("build", "--network=none",
		"--tag", app, dockerfile(t, "FROM "+app, "COPY --from="+part+" /v /w", "RUN cat /w >>/v"))
	equal(t, "value", d.valueOn(other, app), "base part")
}

func testOutputs(t *testing.T, d *client, builder, other *lab.Host, registry string) {
	image, out := registry+"/"+d.name("app"), t.TempDir()
	holding := func(value string) string { return folderOf(t, "v", value, "Dockerfile", fromBusybox+"\nCOPY v /") }
	read := func(name string) string {
		content, err := os.ReadFile(filepath.Join(out, name))
		check(t, err)
		return string(content)
	}

	id := d.run("build", "--quiet", "--iidfile", filepath.Join(out, "id"),
		"--build-arg=constraint:node=="+builder.Name, holding(d.label))
	equal(t, "ID in the file", read("id"), id)
	equal(t, "untagged image", d.valueOn(other, id), d.label)

	d.run("build", "--push", "--tag", image, holding("pushed"))
	contains(t, fetch(t, d.from, "http://"+registry+"/v2/"+d.name("app")+"/tags/list"), "latest")

	d.run("build", "--tag", image, "--output=type=local,dest="+out,
		folderOf(t, "v", "file", "Dockerfile", "FROM scratch\nCOPY v /"))
	equal(t, "exported file", read("v"), "file")
	contains(t, d.refused("build", "--tag", image, dockerfile(t, fromBusybox, "COPY absent /v")), "absent")
	equal(t, "tag that neither build moved", d.valueOn(other, image), "pushed")
}

func testParallelBuilds(t *testing.T, d *client, other *lab.Host) {
	builds := map[string]*session{}
	for n := range 5 {
		app := d.name(fmt.Sprint("app", n))
		dir := folderOf(t, "secret", app, "Dockerfile",
			fromBusybox+"\nRUN --mount=type=secret,id=s cat /run/secrets/s >/v # "+app)
		builds[app] = d.start("buildx", "build", "--network=none", "--secret=id=s,src="+filepath.Join(dir, "secret"),
			"--tag", app, dir)
	}
	for app, build := range builds {
		build.succeed()
		equal(t, "value", d.valueOn(other, app), app)
	}
}

// testComposeBuild has two targets share a context, which buildx sends through Control/Session.
func testComposeBuild(t *testing.T, d *client, other *lab.Host) {
	const project = `services:
  a: {image: %s, build: {context: ., args: {FILE: a}}}
  b: {image: %s, build: {context: ., args: {FILE: b}}}`
	dir := folderOf(t, "a", "first", "b", "second", "Dockerfile", fromBusybox+"\nARG FILE\nCOPY $FILE /v",
		"compose.yaml", fmt.Sprintf(project, d.name("a"), d.name("b")))
	d.run("compose", "--project-directory", dir, "--project-name", d.label, "build")
	equal(t, "a", d.valueOn(other, d.name("a")), "first")
	equal(t, "b", d.valueOn(other, d.name("b")), "second")
}

func testInterruptedBuild(t *testing.T, d *client, other *lab.Host) {
	app := d.name("app")
	d.commitOn(other, app, "before")
	build := d.terminal("build", "--progress=plain", "--network=none",
		"--tag", app, dockerfile(t, fromBusybox, "RUN echo $((6 * 7))nd; sleep 3000"))
	build.expect("42nd")
	build.send("\x03")
	equal(t, "status", build.wait(), 130)
	equal(t, "value", d.valueOn(other, app), "before")
}

func testBuildPrune(t *testing.T, d *client, hosts []*lab.Host) {
	prune := func(d *client) (deleted int) {
		var report struct{ CachesDeleted []string }
		check(t, json.Unmarshal([]byte(d.call(http.MethodPost, "/build/prune?all=1", "", nil).finish().Body), &report))
		return len(report.CachesDeleted)
	}
	if prune(d) == 0 {
		t.Error("nothing was pruned")
	}
	for _, h := range hosts {
		equal(t, "records left on "+h.Name, prune(d.direct(h)), 0)
	}
}

func TestLegacyBuilder(t *testing.T) {
	c := privateCluster(t, twoEngines...)
	d := c.client(t)
	app := d.name("app")
	d.commitOn(c.Hosts[1], app, "base")

	wants := []string{"base node-1", "base node-1 node-2"}
	for i, h := range c.Hosts {
		build := d.legacyBuild("--network=none", "--tag", app, "--build-arg=constraint:node=="+h.Name,
			"--build-arg=WORD="+h.Name,
			dockerfile(t, "FROM "+app, "ARG WORD", "RUN echo $WORD >>/v"))
		build.succeed()
		if strings.Contains(build.output(), "not consumed") {
			t.Errorf("the constraint reached the engine:\n%s", build.output())
		}
		equal(t, "on the chosen engine", d.direct(h).valueOn(h, app), wants[i])
		equal(t, "on the other node", d.valueOn(c.Hosts[1-i], app), wants[i])
	}

	for _, h := range c.Hosts {
		beside := d.idle(on(h), "--network=none")
		d.legacyBuild("--network=container:"+beside, "--no-cache", dockerfile(t, fromBusybox, "RUN true")).succeed()
	}

	for _, h := range c.Hosts {
		network := d.run("network", "create", d.name(h.Name))
		d.idle(on(h), "--network="+network)
		d.legacyBuild("--network="+network, "--no-cache", dockerfile(t, fromBusybox, "RUN true")).succeed()
	}

	d.legacyBuild("--build-arg=constraint:zone==none", dockerfile(t, fromBusybox)).expect("0/2 nodes fit")
	d.legacyBuild("--tag", app, dockerfile(t, fromBusybox, "RUN false")).expect("non-zero code")
	equal(t, "after a failed build", d.valueOn(c.Hosts[0], app), wants[1])
}
