package integration

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

func TestBindMountWithoutAgentsWarnsOfItsNode(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 2)
	for range 4 {
		created := c.TryCreate("-v /srv/data:/d").Is(201).Has("Warnings.#", "1")
		want := "which node has /srv/data: this container is on " + c.NodeOf(created.Get("Id"))
		if warning := created.Get("Warnings.0"); !strings.Contains(warning, want) {
			t.Errorf("the warning %q lacks %q", warning, want)
		}
	}
	equal(t, "containers", c.Holdings(), []int{2, 2})
}

func TestBindMountOnTheOnlyNodeNeedsNoWarning(t *testing.T) {
	t.Parallel()
	rig.NewCluster(t, 1).TryCreate("-v /srv/data:/d").Is(201).Has("Warnings", "[]")
}

func TestBindMountWaitsForTheNodeOfItsFiles(t *testing.T) {
	t.Parallel()
	data, scratch := t.TempDir(), t.TempDir()
	c := rig.NewGossipCluster(t, 0, "--per-node-path", scratch+"/")
	join := func(name string) *rig.Agent {
		e := rig.NewEngine(t, simengine.Options{Name: name})
		agent := rig.Join(t, c.JoinURL(), e)
		c.AwaitState(name, "Healthy")
		return agent
	}
	first := join("n1")
	rig.Check(t, os.WriteFile(filepath.Join(data, "ledger"), nil, 0o600))
	c.Remove(c.Create("-v %s:/d", data))
	first.Stop()
	c.Stop()
	c.Start()
	join("n2") // it sees the same folder, but was never compared with n1

	c.TryCreate("-v %s:/d", data).Refuses(503, "path "+data+" is on unhealthy node n1")
	c.TryCreate("-v %s/new:/d", t.TempDir()).Refuses(503, "may have on n1")
	c.TryCreate("-v %s:/d -e constraint:node==n2", data).Is(201)
	c.TryCreate("-v %s/new:/d", scratch).Is(201)
}
