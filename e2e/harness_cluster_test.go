package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/lab"
	"github.com/shoal-cluster/shoal/internal/testkit/lab/labtest"
)

// mixedEngines are node-1, node-2 and node-3 of the shared cluster.
var mixedEngines = []lab.HostSpec{
	{Engine: lab.Old, Labels: []string{"zone=eu"}},
	{Engine: lab.Classic, Labels: []string{"zone=eu", "fuse=yes"}},
	{Engine: lab.Containerd, Labels: []string{"zone=us"}},
}

// A cluster is a lab with Shoal on it.
type cluster struct {
	*lab.Lab
	manager *lab.Manager
	agents  map[*lab.Host]*lab.Process
	shared  bool
}

var shared struct {
	once    sync.Once
	cluster *cluster
	ready   bool
}

// sharedCluster returns mixedEngines, joined through agents to a manager on the hub, and makes the
// test parallel. The test must leave nodes, agents and the manager as it found them.
func sharedCluster(t *testing.T) *cluster {
	t.Helper()
	labtest.Require(t, mixedEngines...)
	t.Parallel()
	t.Cleanup(func() {
		if shared.cluster != nil {
			labtest.ShowLogsIfFailed(t, shared.cluster.Lab)
		}
	})
	shared.once.Do(func() {
		l, err := lab.Start(t.Context(), mixedEngines...)
		check(t, err)
		shared.cluster = &cluster{Lab: l, agents: map[*lab.Host]*lab.Process{}, shared: true}
		shared.cluster.form(t)
		shared.ready = true
	})
	if !shared.ready {
		t.Fatal("the shared cluster did not start: the first test that failed says why")
	}
	return shared.cluster
}

func closeSharedCluster() error {
	if shared.cluster == nil {
		return nil
	}
	return errors.Join(shared.cluster.checkLogs(), shared.cluster.Close())
}

// privateCluster is like the shared cluster, but of these hosts and the test's to break.
func privateCluster(t *testing.T, specs ...lab.HostSpec) *cluster {
	t.Helper()
	c := privateLab(t, specs...)
	c.form(t)
	return c
}

// privateLab is privateCluster with no manager or agent started yet. It makes the test parallel.
//
// Its agents cannot measure their hosts. All would read the one machine, each at its own moment, and
// a burst of work would make equal nodes seem to differ.
func privateLab(t *testing.T, specs ...lab.HostSpec) *cluster {
	t.Helper()
	t.Parallel()
	c := startLab(t, specs...)
	for _, h := range c.Hosts {
		_, err := h.Output(t.Context(), "mount", "--bind", "/dev/null", "/proc/stat") // The engine has a /proc of its own.
		check(t, err)
	}
	return c
}

func startLab(t testing.TB, specs ...lab.HostSpec) *cluster {
	t.Helper()
	c := &cluster{Lab: labtest.Start(t, specs...), agents: map[*lab.Host]*lab.Process{}}
	t.Cleanup(func() { check(t, c.checkLogs()) })
	return c
}

// form starts a manager on the hub with these flags, and joins every host to it.
func (c *cluster) form(t testing.TB, flags ...string) {
	t.Helper()
	c.startManager(t, c.Hub, flags...)
	for _, h := range c.Hosts {
		c.startAgent(t, h)
	}
	c.awaitHealthy(t, len(c.Hosts))
}

func (c *cluster) startManager(t testing.TB, on *lab.Machine, args ...string) {
	t.Helper()
	var err error
	c.manager, err = lab.StartManager(t.Context(), shoal(t), on, args...)
	check(t, err)
}

func (c *cluster) startAgent(t testing.TB, on *lab.Host, flags ...string) {
	t.Helper()
	joinURL, err := c.manager.JoinURL(t.Context())
	check(t, err)
	c.agents[on], err = lab.StartAgent(shoal(t), on, joinURL, flags...)
	check(t, err)
}

// stop ends a manager or an agent in order, and fails the test unless it ends well.
func stop(t *testing.T, p *lab.Process) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), commandTimeout)
	defer cancel()
	check(t, p.Stop(ctx))
}

func (c *cluster) nodes(t *testing.T) lab.Nodes {
	t.Helper()
	nodes, err := c.manager.Nodes(t.Context())
	check(t, err)
	return nodes
}

// node returns what the manager says of a host, which is nothing if it does not know it.
func (c *cluster) node(t *testing.T, h *lab.Host) lab.Node {
	t.Helper()
	return c.nodes(t).Named(h.Name)
}

func (c *cluster) awaitHealthy(t testing.TB, count int) {
	t.Helper()
	check(t, c.manager.AwaitHealthy(t.Context(), count))
}

func (c *cluster) awaitStatus(t *testing.T, h *lab.Host, status string) {
	t.Helper()
	await.Equal(t, "the status of "+h.Name, status, func() string { return c.node(t, h).Rows["Status"] })
}

// onEachHost runs a subtest for each host, named after its engine, with a client of the manager.
func (c *cluster) onEachHost(t *testing.T, test func(t *testing.T, d *client, h *lab.Host)) {
	t.Helper()
	for _, h := range c.Hosts {
		t.Run(string(h.Spec.Engine), func(t *testing.T) { test(t, c.client(t), h) })
	}
}

// checkLogs finds trouble in managers and agents that no client need have noticed.
func (c *cluster) checkLogs() error {
	logs, err := c.Logs()
	errs := []error{err}
	for _, path := range logs {
		if !strings.HasSuffix(path, "/manager.log") && !strings.HasSuffix(path, "/agent.log") {
			continue
		}
		log, err := os.ReadFile(path)
		errs = append(errs, err)
		for _, sign := range []string{"WARNING: DATA RACE", "panic: ", "panic serving"} {
			if _, report, found := strings.Cut(string(log), sign); found {
				errs = append(errs, fmt.Errorf("%s: %s%.6000s", path, sign, report))
			}
		}
	}
	return errors.Join(errs...)
}
