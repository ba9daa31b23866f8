package e2e

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/wire/label"
)

// With --overlay, since a run's networks are then on no one node.
func TestTestcontainers(t *testing.T) {
	// The nodes have no such socket, as they would not on other machines.
	const tcp, socket = "tcp://127.0.0.1:2375", "unix:///run/shoal.sock"
	c := privateLab(t, zonedEngines...)
	binary := goBuild(t, "testcontainers", "test", "-c")
	c.form(t, "--overlay", "-H", tcp, "-H", socket)
	d := c.client(t)
	run := func(id, host string, env []string, flags ...string) {
		ctx, cancel := context.WithTimeout(t.Context(), commandTimeout)
		defer cancel()
		cmd := c.Hub.Command(ctx, binary, flags...)
		cmd.Env = slices.Concat(cmd.Env, testcontainersEnv(host), env, []string{"TESTCONTAINERS_SESSION_ID=" + id})
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Errorf("%s by %s: %v\n%s", id, host, err, out)
		}
	}
	const ofAnyRun = "--filter=label=" + label.TestcontainersRun
	left := func() string {
		return d.run("ps", "-aq", ofAnyRun) + d.run("network", "ls", "-q", ofAnyRun) + d.run("volume", "ls", "-q", ofAnyRun)
	}

	var all sync.WaitGroup
	for i, host := range []string{tcp, socket, tcp, socket} {
		all.Go(func() {
			run(fmt.Sprint("run-", i), host, []string{"TESTCONTAINERS_RYUK_DISABLED=true"}, "-test.run=ThreeContainers")
		})
	}
	all.Wait()
	equal(t, "what the runs leave", left(), "")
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

	// A run that removes nothing, and has containers on every node.
	d.buildReaper()
	run("killed", socket, nil, "-abandon", "-test.skip=ThreeContainers")
	await.Equal(t, "what the reaper leaves", "", left)
	equal(t, "the images that it leaves", d.run("images", "-q", ofAnyRun), "")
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
