package integration

import (
	"strings"
	"testing"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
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
