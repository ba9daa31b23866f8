package integration

import (
	"testing"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

func TestNewPrimaryPlacesNothingOnANodeThatItHasNotRead(t *testing.T) {
	t.Parallel()
	c := rig.NewManagedCluster(t, 3, 1)
	n1 := c.Engines[0]
	primary, replicas := c.Roles()
	// The last primary made this, and the others have not heard of it.
	rig.Check(t, n1.Preload(simengine.Container{Name: "big", Memory: 6 << 30}))
	n1.Hang(simengine.ContainerList)
	primary.Stop()

	replicas[0].TryCreate("-m 6g").Refuses(503, "unhealthy")
	n1.Resume()
	await.Equal(t, "the status of a create that fits", 201, func() int { return replicas[0].TryCreate("-m 1g").Status })
	replicas[0].TryCreate("-m 6g").Refuses(503, "memory")
}

// The next primary would bring it back, if its node failed before it could be asked.
func TestReschedulableContainerIsNotRemovedWithoutAQuorum(t *testing.T) {
	t.Parallel()
	c := rig.NewManagedCluster(t, 3, 2)
	survivor, replicas := c.Roles()
	survivor.Create("--name plain")
	survivor.Create("--name web -e reschedule:on-node-failure")
	for _, m := range replicas {
		m.Stop()
	}
	await.Equal(t, "the primary", "(none: the managers have no quorum)", func() string {
		return survivor.Status("Primary")
	})

	survivor.Call("DELETE /containers/web").Refuses(503, "no quorum")
	survivor.Call("DELETE /containers/plain").Is(204)
	equal(t, "the list", survivor.Names(), "web")
}

func TestPrimaryThatHasJustLostItsQuorumGivesOutNothing(t *testing.T) {
	t.Parallel()
	c := rig.NewManagedCluster(t, 2, 1)
	primary, replicas := c.Roles()
	primary.Create("--name old")
	replicas[0].Stop()

	renamed := rig.InBackground(t, func() rig.Answer { return primary.Call("POST /containers/old/rename?name=new") })
	primary.TryCreate("--name web").Refuses(503, "quorum")
	renamed().Refuses(503, "quorum")
	equal(t, "creates on the engine", c.Engines[0].Requests(simengine.ContainerCreate), 1)
}
