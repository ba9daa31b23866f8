package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"go.uber.org/goleak"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
)

// churn makes, starts and removes containers through m until the returned function is called.
// That function returns the calls that failed. churn itself returns once the work is under way.
func churn(t *testing.T, m *rig.Manager) (result func() []string) {
	t.Helper()
	var rounds atomic.Int32
	var stop atomic.Bool
	failures := rig.InBackground(t, func() [][]string {
		return rig.AtOnce(3, func(client int) (failed []string) {
			for !stop.Load() && t.Context().Err() == nil && len(failed) == 0 {
				name := fmt.Sprint("churn-", client)
				for _, a := range []rig.Answer{
					m.TryCreate("--name %s", name), m.Call("POST /containers/%s/start", name),
					m.Call("DELETE /containers/%s?force=1", name),
				} {
					if a.Status/100 != 2 {
						failed = append(failed, fmt.Sprint(a.Status, " ", a.Body))
					}
				}
				rounds.Add(1)
			}
			return failed
		})
	})
	await.Equal(t, "the clients' being under way", true, func() bool { return rounds.Load() >= 3 })
	return func() (all []string) {
		stop.Store(true)
		for _, failed := range failures() {
			all = append(all, failed...)
		}
		return all
	}
}

func TestRequestsOutlastAHandOver(t *testing.T) {
	t.Parallel()
	c := rig.NewManagedCluster(t, 3, 2)
	for range 3 {
		primary, replicas := c.Roles()
		failures := churn(t, replicas[0])
		primary.Stop()
		replicas[1].Remove(replicas[1].Run(""))
		equal(t, "the failed calls", failures(), nil)
		equal(t, "the containers left", c.Holdings(), []int{0, 0})
		primary.Start()
		primary.AwaitHealthy(2)
	}
}

func TestWaitingCreateOutlastsThePrimary(t *testing.T) {
	t.Parallel()
	c := rig.NewManagedCluster(t, 3, 1)
	primary, replicas := c.Roles()
	through := &rig.Cluster{Manager: replicas[0]}
	holder := c.Run("-m 8g")
	job := enqueue(t, through, "job", "-m 1g")

	primary.Stop()
	await.Equal(t, "the new primary's queue", "job", func() string { return waiting(through) })
	replicas[1].Remove(holder)
	through.Inspect(job.placed()).Has("Name", "/job")
	equal(t, "the containers", c.Holdings(), []int{1})
}

func TestWithoutAQuorum(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	c := rig.NewManagedCluster(t, 3, 2)
	survivor, replicas := c.Roles()
	survivor.Run("--name web -e constraint:node==n1 busybox sh -c 'echo hello; sleep infinity'")
	updateNode(survivor.Client, "n2", "pause", "{}").Is(200)
	for _, m := range replicas {
		m.Stop()
	}

	stillServes := func() {
		t.Helper()
		await.Equal(t, "the primary", "(none: the managers have no quorum)", func() string {
			return survivor.Status("Primary")
		})
		refused := rig.InBackground(t, func() rig.Answer { return survivor.TryCreate("--name new") })
		equal(t, "the list", survivor.Names(), "web")
		equal(t, "the log",
			strings.HasPrefix(survivor.Call("GET /containers/web/logs?stdout=1").Is(200).Stdout(), "hello\n"), true)
		exec := survivor.Call(`POST /containers/web/exec {"Cmd":["echo","hi"],"AttachStdout":true}`).Is(201).Get("Id")
		equal(t, "exec", survivor.Hijack(rig.WithUpgrade, "POST /exec/%s/start {}", exec).Converse("").Stdout(), "hi\n")
		survivor.Call("POST /containers/web/stop").Is(204)
		survivor.Call("POST /containers/web/start").Is(204)
		refused().Refuses(503, "no quorum", "2 of the 3")
		updateNode(survivor.Client, "n2", "active", "{}").Refuses(503, "no quorum")
		if log := survivor.Log(); strings.Count(log, "level=warning")+strings.Count(log, "level=error") > 3 {
			t.Errorf("the log is flooded:\n%s", log)
		}
	}
	stillServes()
	survivor.Stop()
	survivor.Start()
	survivor.AwaitHealthy(2)
	equal(t, "n2, as remembered", survivor.Node("n2").Rows["Availability"], "pause")

	// After a crash there is no snapshot, and only a primary can say how much of the log counts.
	survivor.Stop()
	rig.Check(t, os.RemoveAll(filepath.Join(survivor.Dir, "store", "snapshots")))
	survivor.Start()
	survivor.AwaitHealthy(2)
	stillServes()

	replicas[0].Start()
	c.Primary()
	equal(t, "the node of a new container", survivor.NodeOf(survivor.Run("--name new")), "n1")
}

// This test counts what the whole process holds, so it does not run beside others.
func TestStoppedManagersLeaveNothingBehind(t *testing.T) {
	skipIfShort(t)
	earlier := goleak.IgnoreCurrent()
	t.Run("managers with streams open", func(t *testing.T) {
		c := rig.NewManagedCluster(t, 3, 1)
		primary, replicas := c.Roles()
		c.Run("--name quiet")
		live := replicas[0].Events("event=die")
		replicas[0].Hijack(rig.WithUpgrade, "POST /containers/quiet/attach?stream=1&stdout=1")
		primary.Stop()
		live.Rest() // ends, so that its client can ask again
	})
	await.NoError(t, func() error { return goleak.Find(earlier) })
}
