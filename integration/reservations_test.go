package integration

import (
	"testing"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/go-units"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

// smallCluster has nodes with 2 GiB and 2 CPUs.
func smallCluster(t *testing.T, n int, flags ...string) *rig.Cluster {
	t.Helper()
	return rig.Manage(t, rig.NewEngines(t, n, simengine.Options{Memory: 2 * units.GiB, CPUs: 2}), flags...)
}

func TestRaceForCapacity(t *testing.T) {
	t.Parallel()
	for _, strategy := range []string{"spread", "binpack", "random"} {
		t.Run(strategy, func(t *testing.T) {
			t.Parallel()
			c := smallCluster(t, 3, "--strategy", strategy)
			answers := rig.AtOnce(30, func(int) rig.Answer { return c.TryCreate("-m 512m") })
			equal(t, "statuses", statuses(answers), map[int]int{201: 12, 503: 18})
			equal(t, "containers per engine", c.Holdings(), []int{4, 4, 4})
		})
	}
}

func TestFinishedJobsReserveNothing(t *testing.T) {
	t.Parallel()
	c := smallCluster(t, 1)
	// Each starts the moment that its client has seen the last one end.
	for range 10 {
		_, code := c.RunAttached("", "-m 1500m busybox true")
		equal(t, "the exit code", code, "0")
	}
}

func TestReservationCountsInsteadOfTheLimit(t *testing.T) {
	t.Parallel()
	c := smallCluster(t, 1)
	for range 10 {
		c.Run("-m 1g --memory-reservation 128m")
	}
	equal(t, "reserved memory", c.ReservedMemory("n1"), "1.25 GiB")
}

func TestStoppedContainerStartsOnAFullNode(t *testing.T) {
	t.Parallel()
	c := smallCluster(t, 1)
	c.Run("--name first -m 1500m")
	c.Call("POST /containers/first/stop").Is(204)
	c.Run("--name second -m 1500m")
	c.Call("POST /containers/first/start").Is(204)
	equal(t, "the running containers", c.Names("status=running"), "second first")
}

func TestReservationFollowsItsContainer(t *testing.T) {
	t.Parallel()
	c := smallCluster(t, 1, noRelist...)
	reserved := func(after, want string) {
		t.Helper()
		equal(t, "reserved memory after "+after, c.ReservedMemory("n1"), want)
	}

	id := c.Create("-m 1g")
	reserved("create", "1 GiB")
	c.Call("POST /containers/%s/start", id).Is(204)
	reserved("start", "1 GiB")

	_, err := c.Docker.ContainerUpdate(t.Context(), id,
		container.UpdateConfig{Resources: container.Resources{Memory: 2 * units.GiB}})
	rig.Check(t, err)
	reserved("update", "2 GiB")
	c.TryCreate("-m 1g").Refuses(503, "lacks memory")
	c.Call("POST /containers/%s/rename?name=other", id).Is(204)
	reserved("rename", "2 GiB")

	rig.Check(t, c.Engines[0].Exit(id, 0))
	await.Equal(t, "reserved memory after exit", "0 B", func() string { return c.ReservedMemory("n1") })
	c.Call("POST /containers/other/start").Is(204)
	reserved("a second start", "2 GiB")
	c.Remove(id)
	reserved("removal", "0 B")
}

func TestUpdateOnTheEngineIsNoticed(t *testing.T) {
	t.Parallel()
	c := smallCluster(t, 1, noRelist...)
	id := c.Run("-m 256m")
	c.Engines[0].Direct().Call(`POST /containers/%s/update {"Memory":%d}`, id, units.GiB).Is(200)
	await.Equal(t, "reserved memory", "1 GiB", func() string { return c.ReservedMemory("n1") })
}

func TestReservationsSurviveTheManager(t *testing.T) {
	t.Parallel()
	c := smallCluster(t, 1)
	c.Run("--name one -m 1500m --cpus 1")
	c.Create("-p 8888:80 --cpus 1")
	c.Stop()
	c.Start()

	// With no wait: a manager that answered before it had read its engine would give all this out again.
	c.TryCreate("--name one").Refuses(409, nameInUse)
	c.TryCreate("-m 1g").Refuses(503, "lacks memory")
	c.TryCreate("--cpus 0.5").Refuses(503, "lacks CPU")
	c.TryCreate("-p 8888:80").Refuses(503, "8888")
}
