package integration

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
)

func TestNewPrimaryCountsTheCreateThatTheOldOneLeftUnderWay(t *testing.T) {
	t.Parallel()
	c := rig.NewManagedCluster(t, 3, 1)
	primary, replicas := c.Roles()
	var arrived atomic.Bool
	held := make(chan struct{})
	resume := sync.OnceFunc(func() { close(held) })
	defer resume()
	c.Engines[0].Intercept(func(_ http.ResponseWriter, r *http.Request) bool {
		if r.URL.Query().Get("name") == "late" && !arrived.Swap(true) {
			<-held
		}
		return false
	})
	rig.InBackground(t, func() int {
		return primary.StatusOf(`POST /containers/create?name=late {"Image":"busybox","HostConfig":{"Memory":6442450944}}`)
	})
	await.Equal(t, "the create's arrival", true, arrived.Load)
	primary.Interrupt()

	m := replicas[0]
	await.Equal(t, "a new primary", true, func() bool {
		return m.Status("Role") == "primary" || replicas[1].Status("Role") == "primary"
	})
	if m.Status("Role") != "primary" {
		m = replicas[1]
	}
	rival := rig.InBackground(t, func() rig.Answer { return m.TryCreate("--name rival -m 6g") })
	await.Equal(t, "the rival's claim", "6 GiB", func() string { return m.ReservedMemory("n1") })
	equal(t, "the containers while the old create is under way", c.Holdings(), []int{0})
	resume()
	if answer := rival(); answer.Status != 201 { // which is right if the old primary has undone its create in time
		answer.Refuses(503, "lacks memory")
	}
	if names := c.Engines[0].Direct().Names(); strings.Contains(names, " ") {
		t.Errorf("the node is overbooked by %s", names)
	}
}

func TestCreateTakesANewPermitFromAnAgentThatHasRestarted(t *testing.T) {
	t.Parallel()
	c := rig.NewGossipCluster(t, 1)
	c.Create("")
	c.Agents[0].Stop()
	c.Agents[0].Start()
	await.Equal(t, "a call to the engine", 200, func() int {
		return c.StatusOf("GET /containers/%s/json", c.List()[0].ID)
	})
	c.AwaitHealthy(1)
	c.Create("")
	equal(t, "the containers", c.Holdings(), []int{2})
}

func TestContainerOfTheWrongImageIsUndoneBeforeAClientSeesIt(t *testing.T) {
	c := newImageCluster(t, []string{"app", "other"})
	e := c.Engines[0]
	var moved atomic.Bool
	var seen atomic.Int64
	e.Intercept(func(_ http.ResponseWriter, r *http.Request) bool {
		if strings.HasSuffix(r.URL.Path, "/containers/create") && !moved.Swap(true) {
			e.Direct().StatusOf("POST /images/other/tag?repo=app")
		} else if r.Method == http.MethodDelete && strings.Contains(r.URL.Path, "/containers/") {
			seen.Store(int64(c.StatusOf("POST /containers/web/start")))
		}
		return false
	})
	c.Create("--name web app")
	equal(t, "the status of a start before the undoing", seen.Load(), 404)
}

func TestCreateIsRepeatedIfItsImageWasAwayForAMoment(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 1)
	var missed atomic.Bool
	c.Engines[0].Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		misses := strings.HasSuffix(r.URL.Path, "/containers/create") && !missed.Swap(true)
		if misses {
			http.Error(w, `{"message":"No such image: busybox:latest"}`, http.StatusNotFound)
		}
		return misses
	})
	c.Create("--name web")
}

func TestLateCreateWithoutAnAgentIsSetAsideAndNeverRemoved(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 1)
	c.Run("--name rival -m 6g")
	for name, memory := range map[string]string{"fits": "1g", "late": "6g"} {
		c.Engines[0].Direct().Create("%s", fmt.Sprintf("--name %s -m %s -l com.docker.swarm.id=%[1]s", name, memory))
	}
	await.Equal(t, "the manager's list", 3, func() int { return len(c.List()) })
	equal(t, "reserved", c.ReservedMemory("n1"), "7 GiB")
	c.Call("POST /containers/fits/start").Is(204)
	c.Call("POST /containers/late/start").Refuses(409, "had gone to another")

	c.Remove("rival")
	c.Call("POST /containers/late/start").Is(204)
	equal(t, "reserved once it runs", c.ReservedMemory("n1"), "7 GiB")
}
