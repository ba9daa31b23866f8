package integration

import (
	"testing"

	"github.com/docker/docker/api/types/image"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

const nameInUse = `Conflict. The container name "/one" is already in use`

func TestOneNameHasOneWinner(t *testing.T) {
	t.Parallel()
	c := rig.Manage(t, rig.NewEngines(t, 3, simengine.Options{Registry: simengine.NewRegistry("app")}))

	// Each client does as docker run does when the image is on no node.
	answers := rig.AtOnce(20, func(int) rig.Answer {
		if answer := c.TryCreate("--name one app"); answer.Status != 404 {
			return answer
		}
		if _, err := c.Pull("app", image.PullOptions{}); err != nil {
			t.Errorf("pull: %v", err)
		}
		return c.TryCreate("--name one app")
	})

	equal(t, "statuses", statuses(answers), map[int]int{201: 1, 409: 19})
	for _, answer := range answers {
		if answer.Status != 201 {
			answer.Refuses(409, nameInUse)
		}
	}
	equal(t, "containers on the engines", sum(c.Engines, func(e *rig.Engine) int { return len(e.Containers()) }), 1)
}

func TestNameConflictIsInTheEnginesWords(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 2)
	c.Create("--name one -e constraint:node==n1")
	want := c.Engines[0].Direct().TryCreate("--name one").Is(409).Get("message")

	c.TryCreate("--name one -e constraint:node==n2").Has("message", want).Refuses(409)
	c.TryCreate("--name /one -e constraint:node==n2").Has("message", want).Refuses(409)
	c.Create("--name two -e constraint:node==n2")
	c.Call("POST /containers/two/rename?name=one").Refuses(409, want)
}

func TestFailedCreateFreesItsName(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 3)
	c.TryCreate("--name one absent").Is(404)
	c.TryCreate("--name one -m 999g").Is(503)
	c.TryCreate("--name one -m 1k").Refuses(400, "Minimum memory limit allowed is 6MB")
	c.Create("--name one")
}

func TestNameFollowsRenameAndRemoval(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 2)
	c.Create("--name before -e constraint:node==n1")
	rig.Check(t, c.Docker.ContainerRename(t.Context(), "before", "one"))
	c.Create("--name before -e constraint:node==n2")
	c.TryCreate("--name one -e constraint:node==n2").Refuses(409, nameInUse)
	c.Remove("one")
	c.Create("--name one -e constraint:node==n2")
}

func TestRenamesRaceForOneName(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 3)
	ids := []string{
		c.Create("-e constraint:node==n1"), c.Create("-e constraint:node==n2"), c.Create("-e constraint:node==n3"),
	}
	answers := rig.AtOnce(len(ids), func(i int) rig.Answer {
		return c.Call("POST /containers/%s/rename?name=one", ids[i])
	})
	equal(t, "statuses", statuses(answers), map[int]int{204: 1, 409: 2})
}

func TestCreateInFlightHoldsItsName(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 2)
	n1 := c.Engines[0]
	n1.Hang(simengine.ContainerCreate)
	first := rig.InBackground(t, func() rig.Answer { return c.TryCreate("--name one -e constraint:node==n1") })
	await.Equal(t, "creates at n1", 1, func() int { return n1.Requests(simengine.ContainerCreate) })

	c.TryCreate("--name one -e constraint:node==n2").Refuses(409, nameInUse)
	n1.Resume()
	first().Is(201)
}

func TestCreateWhoseAnswerIsLost(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 2, "--cluster-opt", "swarm.createretry=3")
	n1, n2 := c.Engines[0], c.Engines[1]

	// The container is made, and the manager has no way to learn of it.
	n1.DropEvents(true)
	n1.Hang(simengine.ContainerList, simengine.ContainerInspect)
	n1.LoseNextCreateAnswer()
	lookups := n1.Requests(simengine.ContainerList, simengine.ContainerInspect)
	lost := rig.InBackground(t, func() rig.Answer { return c.TryCreate("--name one -e constraint:node==~n1") })
	await.Equal(t, "n1 has the container and is asked about it", true, func() bool {
		return len(n1.Containers()) == 1 && n1.Requests(simengine.ContainerList, simengine.ContainerInspect) > lookups
	})
	c.TryCreate("--name one -e constraint:node==n2").Refuses(409, nameInUse)

	n1.Resume()
	if answer := lost(); answer.Status != 201 {
		answer.Refuses(503, "n1")
	}
	await.Equal(t, "the list", "one", func() string { return c.Names() })
	equal(t, "creates at n1", n1.Requests(simengine.ContainerCreate), 1)
	equal(t, "creates at n2", n2.Requests(simengine.ContainerCreate), 0)
}
