package integration

import (
	"testing"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
)

func TestASocketOutlivesEachManagerInTurn(t *testing.T) {
	t.Parallel()
	c := rig.NewManagedCluster(t, 3, 2)
	c.Run("--name db -e constraint:node==n2 busybox sleep 600")
	job := startJob(t, c, "job")
	for i, m := range c.Managers() {
		m.Stop()
		job.Call("GET /containers/db/json").Is(200) // No call is lost to the search for another manager.
		c.Primary()
		await.Equal(t, "a create", 201, func() int {
			return job.StatusOf(`POST /containers/create?name=sibling-%d {"Image":"busybox"}`, i)
		})
		m.Start()
		m.AwaitHealthy(2)
		c.Primary()
	}
}
