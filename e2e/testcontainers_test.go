package e2e

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/shoal-cluster/shoal/internal/testkit/lab"
	"github.com/shoal-cluster/shoal/internal/wire/label"
)

// With --overlay, since a run must then still be where its reaper can remove it.
func TestTestcontainers(t *testing.T) {
	const tcp = "tcp://127.0.0.1:2375"
	engine := lab.HostSpec{Engine: lab.Classic}
	c := privateLab(t, engine, engine, lab.HostSpec{Engine: lab.Containerd})
	binary := filepath.Join(t.TempDir(), "testcontainers.test")
	if out, err := exec.Command("go", "test", "-C", "testcontainers", "-c", "-o", binary).CombinedOutput(); err != nil {
		t.Fatalf("build the test: %v\n%s", err, out)
	}
	c.form(t, "--overlay", "-H", tcp)
	d := c.client(t)
	run := func(id, host string, flags ...string) {
		ctx, cancel := context.WithTimeout(t.Context(), commandTimeout)
		defer cancel()
		cmd := c.Hub.Command(ctx, binary, append(flags, "-test.run=TestThreeContainersTalk")...)
		cmd.Env = append(cmd.Env, "DOCKER_HOST="+host, "TESTCONTAINERS_RYUK_DISABLED=true", "TESTCONTAINERS_SESSION_ID="+id)
		if _, err := os.Stat("/.dockerenv"); err == nil && host != tcp {
			// In a container it takes a socket for that of the container's host, and dials the bridge.
			cmd.Env = append(cmd.Env, "TESTCONTAINERS_HOST_OVERRIDE=localhost")
		}
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Errorf("%s by %s: %v\n%s", id, host, err, out)
		}
	}
	const ofAnyRun = "--filter=label=" + label.TestcontainersRun
	nothingIsLeft := func() {
		t.Helper()
		equal(t, "containers left", d.run("ps", "-aq", ofAnyRun), "")
		equal(t, "networks left", d.run("network", "ls", "-q", ofAnyRun), "")
	}

	var all sync.WaitGroup
	for i, host := range []string{tcp, c.manager.URL(), tcp, c.manager.URL()} {
		all.Go(func() { run(fmt.Sprint("run-", i), host) })
	}
	all.Wait()
	nothingIsLeft()
	var placed []string // each run, once for each node that it used
	for _, h := range c.Hosts {
		runs := slices.Compact(
			sorted(lines(d.direct(h).run("events", "--since=1", "--until=0s", "--filter=event=create", ofAnyRun,
				"--format", fmt.Sprintf("{{index .Actor.Attributes %q}}", label.TestcontainersRun)))))
		if placed = append(placed, runs...); len(runs) == 0 {
			t.Errorf("%s got no run", h.Name)
		}
	}
	equal(t, "runs on the nodes", sorted(placed), []string{"run-0", "run-1", "run-2", "run-3"})

	// The stand-in comes first, with the labels and the mount of the reaper of a client on the unix socket.
	const ofRun = label.TestcontainersRun + "=killed"
	flags := []string{
		"-l", ofRun, "-l", label.TestcontainersReaper + "=true", "-v", c.manager.Socket + ":/var/run/docker.sock",
	}
	libraries, _ := filepath.Glob("/lib*") // the CLI is not static
	for _, dir := range libraries {
		flags = append(flags, "-v", dir+":"+dir+":ro")
	}
	reaper := d.idle(append(flags, "-v", lab.Tool("bin/docker")+":/bin/docker:ro")...)
	asReaper := func(args ...string) string { return d.run(append([]string{"exec", reaper, "docker"}, args...)...) }
	equal(t, "the engine behind its socket", asReaper("info", "--format", "{{.Name}}"), d.nodeOf(reaper))
	run("killed", c.manager.URL(), "-abandon")
	d.run("network", "create", "--label", ofRun, "never-used")

	list := []string{"ps", "-aq", "--no-trunc", "--filter=label=" + ofRun}
	seen := sorted(lines(asReaper(list...)))
	equal(t, "what the reaper sees", seen, sorted(lines(d.run(list...))))
	equal(t, "its count, with itself", len(seen), 4)
	asReaper(append([]string{"rm", "--force"},
		slices.DeleteFunc(seen, func(id string) bool { return id == reaper })...)...)
	asReaper(append([]string{"network", "rm"},
		strings.Fields(asReaper("network", "ls", "-q", "--filter=label="+ofRun))...)...)
	d.run("rm", "--force", reaper)
	nothingIsLeft()
}

// testcontainersEnv is the environment of a user of Testcontainers, in any language.
func testcontainersEnv(host string) []string {
	env := []string{
		"DOCKER_HOST=" + host, "RYUK_RECONNECTION_TIMEOUT=1s", "TESTCONTAINERS_RYUK_RECONNECTION_TIMEOUT=1s",
	}
	if _, err := os.Stat("/.dockerenv"); err == nil && strings.HasPrefix(host, "unix:") {
		// In a container it takes a socket for that of the container's host, and dials the bridge.
		env = append(env, "TESTCONTAINERS_HOST_OVERRIDE=localhost")
	}
	return env
}
