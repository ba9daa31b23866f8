//go:build unix

package integration

import (
	"fmt"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
)

// inOwnProcess restarts a manager as a process that can be paused, and gives it a role.
func inOwnProcess(t *testing.T, c *rig.Cluster, role string) *rig.Manager {
	t.Helper()
	m := c.Others[0]
	m.Stop()
	m.Release = rig.OwnProcess(t)
	m.Start()
	for primary := c.Primary(); (primary == m) != (role == rig.Primary); primary = c.Primary() {
		primary.Stop()
		c.Primary()
		primary.Start()
	}
	m.AwaitHealthy(len(c.Engines))
	return m
}

func TestManagerThatWakesFromAPauseDeniesNothing(t *testing.T) {
	t.Parallel()
	for _, role := range []string{rig.Primary, rig.Replica} {
		t.Run(role, func(t *testing.T) {
			t.Parallel()
			c := rig.NewManagedCluster(t, 3, 1, noRelist...)
			sleeper, other := inOwnProcess(t, c, role), c.Manager
			c.Engines[0].DropEvents(true) // so its mirror stays out of date, however soon it runs again
			rig.Check(t, sleeper.Release.Signal(syscall.SIGSTOP))
			defer sleeper.Release.Signal(syscall.SIGCONT) //nolint:errcheck // in case the test fails while it is paused
			paused := time.Now()
			await.Equal(t, "a pause beyond the wait for a primary", true, func() bool {
				return time.Since(paused) > 4*time.Second
			})
			await.Equal(t, "the status of a create", 201, func() int { return other.TryCreate("--name db").Status })

			// These requests are in its socket when it wakes.
			const clients = 8
			answers := rig.InBackground(t, func() []string {
				return rig.AtOnce(clients, func(i int) string {
					if i%2 == 0 {
						return sleeper.Call("GET /containers/json?all=1").Get("0.Names.0")
					}
					return fmt.Sprint(sleeper.Call("GET /containers/db/json").Status)
				})
			})
			other.Inspect("db")
			rig.Check(t, sleeper.Release.Signal(syscall.SIGCONT))
			equal(t, "the answers", answers(), slices.Repeat([]string{"/db", "200"}, clients/2))
		})
	}
}

func TestManagerWithoutAPrimarySaysNotFoundOnlyWhenItIsTrue(t *testing.T) {
	t.Parallel()
	c := rig.NewManagedCluster(t, 3, 2, noRelist...)
	primary, replicas := c.Roles()
	alone := replicas[0]
	c.Engines[0].DropEvents(true)
	replicas[1].Stop()
	primary.Stop()
	c.Engines[0].Direct().Create("--name db")

	alone.Call("POST /containers/db/start").Is(204)
	alone.Call("DELETE /containers/absent?force=1").Refuses(404, "No such container")
	alone.Call("GET /volumes/absent").Refuses(503, "cannot tell")

	c.Agents[1].Stop()
	alone.Call("DELETE /containers/absent?force=1").Refuses(503, "cannot tell", "n2")
	alone.Inspect("db")
}

// docker inspect tries a container, an image, a network and a volume, and stops at any error but a 404.
func TestPlainInspectWorksWithoutAPrimary(t *testing.T) {
	t.Parallel()
	c := rig.NewManagedCluster(t, 3, 2)
	primary, replicas := c.Roles()
	alone := replicas[0]
	for _, gone := range []*rig.Manager{replicas[1], primary} {
		gone.Stop()
	}
	c.Agents[1].Stop()
	c.Engines[0].Direct().Call(`POST /networks/create {"Name":"back"}`).Is(201)
	c.Engines[0].Direct().Call(`POST /volumes/create {"Name":"data"}`).Is(201)

	paths := []string{"/containers/%s/json", "/images/%s/json", "/networks/%s", "/volumes/%s"}
	for misses, name := range map[int]string{1: "busybox", 2: "back", 3: "data"} {
		await.Equal(t, "the status for "+name, 200, func() int { return alone.Call("GET "+paths[misses], name).Status })
		for _, path := range paths[:misses] {
			alone.Call("GET "+path, name).Is(404)
		}
	}
	alone.Call("DELETE /containers/data?force=1").Refuses(503, "cannot tell", "n2")
}
