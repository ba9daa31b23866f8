package integration

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/docker/docker/api/types/image"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

// firstRelease is the commit of the release whose store has format 1.
const firstRelease = "63325dcd0824874ca3ba2f21b1afc7bd78c96557"

// upgrade is a cluster of three managers and two agents that began on the first release.
type upgrade struct {
	*rig.Cluster
	t       *testing.T
	release *rig.Release
	hub     *simengine.Registry
	steps   []upgradeStep
}

// upgradeStep is what was made at one step. Its container, tag, volume, network and context share a name.
type upgradeStep struct {
	name, node, container, image string
	context                      rig.Context
}

func startRelease(t *testing.T, release *rig.Release) *upgrade {
	t.Helper()
	hub := simengine.NewRegistry()
	c := &rig.Cluster{Manager: rig.NewManager(t), Engines: rig.NewEngines(t, 2, simengine.Options{Registry: hub})}
	c.Release = release
	c.Start()
	forAgents := release.Shoal(t, "token", "--data-dir", c.Dir).Output()
	forManagers := release.Shoal(t, "token", "--manager", "--data-dir", c.Dir).Output()
	for _, engine := range c.Engines {
		agent, manager := rig.NewAgent(t, forAgents, engine), rig.NewManager(t, forManagers)
		agent.Release, manager.Release = release, release
		agent.Start()
		manager.Start()
		c.Agents, c.Others = append(c.Agents, agent), append(c.Others, manager)
	}
	u := &upgrade{Cluster: c, t: t, release: release, hub: hub}
	u.checkWorks()
	return u
}

// checkWorks makes one more of everything, and then uses all that has been made so far.
func (u *upgrade) checkWorks() {
	t := u.t
	t.Helper()
	defer func() {
		for _, m := range u.Managers() { // None may offer a version that the primary refuses.
			m.Call("GET /v%s/containers/json", m.Call("GET /version").Get("MinAPIVersion")).Is(200)
		}
	}()
	u.Primary()
	managers := u.Managers()
	for _, m := range managers {
		m.AwaitHealthy(2)
	}
	n := len(u.steps)
	m, step := managers[n%3], upgradeStep{name: fmt.Sprint("step", n), node: u.Engines[n%2].Name()}
	t.Log("at", step.name)

	// An image of its own shows that the tag keeps its meaning, and must be copied to the other node.
	base := step.name + "-base"
	u.hub.Publish(base)
	_, err := u.Engines[n%2].Direct().Pull(base, image.PullOptions{})
	rig.Check(t, err)
	await.Equal(t, "the status of its image", http.StatusOK, func() int { return m.StatusOf("GET /images/%s/json", base) })
	step.image = m.Call("GET /images/%s/json", base).Get("Id")
	m.Call("POST /images/%s/tag?repo=%s", base, step.name).Is(http.StatusCreated)
	m.Call(`POST /volumes/create {"Name":%q}`, step.name).Is(http.StatusCreated)
	m.Call(`POST /networks/create {"Name":%q}`, step.name).Is(http.StatusCreated)
	step.container = m.Run("--name %[1]s -v %[1]s:/data --network %[1]s -e constraint:node==%s %[1]s sleep infinity",
		step.name, step.node)
	m.Run("--name %s-movable %s", step.name, withPolicy)
	step.context = m.NewContext(step.name)
	u.steps = append(u.steps, step)

	for i, step := range u.steps {
		client := rig.Dial(t, "tcp://"+managers[(n+i)%3].Gossip.Addr().String()+":7952", step.context.TLS)
		await.Equal(t, "a ping of context "+step.name, http.StatusOK, func() int { return client.StatusOf("GET /_ping") })
		client.Inspect(step.name).Has("Id", step.container).Has("State.Running", "true")
		client.Inspect(step.name+"-movable").Has("State.Running", "true")
		client.Call("GET /images/%s/json", step.name).Is(http.StatusOK).Has("Id", step.image)
		for _, use := range []string{"-v %s:/data", "--network %s"} {
			follower := client.Run(use, step.name)
			equal(t, "the node for "+fmt.Sprintf(use, step.name), client.NodeOf(follower), step.node)
			client.Remove(follower)
		}
		elsewhere := client.Run("-e constraint:node!=%s %s sleep infinity", step.node, step.name)
		client.Inspect(elsewhere).Has("Image", step.image)
		client.Remove(elsewhere)
	}
	equal(t, "the number of containers", len(m.List()), 2*len(u.steps))
}

func (u *upgrade) restart(m *rig.Manager, on *rig.Release) {
	m.Stop()
	m.Release = on
	m.Start()
}

func (u *upgrade) upgradeAgents() {
	for i, agent := range u.Agents {
		agent.Stop()
		for _, m := range u.Managers() {
			m.AwaitState(u.Engines[i].Name(), rig.Unhealthy)
		}
		agent.Release = nil
		agent.Start()
		u.checkWorks()
	}
}

func (u *upgrade) format() string { return u.Primary().Call("GET /shoal/v1/store").Get("format") }

func (u *upgrade) upgradeManagers() {
	t := u.t
	_, replicas := u.Roles()
	first := replicas[0]
	u.restart(first, nil)
	u.checkWorks()

	// The released managers must follow an upgraded primary, and read all that it stores.
	for primary := u.Primary(); primary != first; primary = u.Primary() {
		u.restart(primary, u.release)
	}
	u.checkWorks()
	equal(t, "the format", u.format(), "1")
	awaitFinding(t, first, "store-format", "stays in format 1")
	u.release.Shoal(t, "restore", "--data-dir", rig.NewDir(t), takeBackup(t, first)).Output()
	u.restart(first, u.release)
	u.checkWorks()
	u.restart(first, nil)

	for _, m := range slices.DeleteFunc(u.Managers(), func(m *rig.Manager) bool { return m == first }) {
		equal(t, "the format", u.format(), "1")
		u.restart(m, nil)
		u.checkWorks()
	}
	await.Equal(t, "the format", strconv.Itoa(store.NewestFormat), u.format)
}

// checkReleaseIsTurnedAway runs the release on an upgraded folder, and then as a further manager.
func (u *upgrade) checkReleaseIsTurnedAway() {
	t := u.t
	primary := u.Primary()
	old := rig.NewManager(t, primary.ManagerURL())
	old.Release = u.release
	old.Start()
	old.AwaitLog("upgrade Shoal here")
	equal(t, "the number of managers", primary.Status("Managers"), "3")

	primary.Stop()
	refused := u.release.Shoal(t, "manage", "--data-dir", primary.Dir, "--engine", "none", "--gateway", "off",
		"--bind", primary.Gossip.Addr().String(), "--gossip-port", "0", "--tls-port", "0")
	wantFailure(t, refused, "upgrade Shoal")
	equal(t, "whether the folder is called damaged", strings.Contains(refused.Log(), "damaged"), false)
}

func TestTasksMoveDuringAnUpgrade(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	u := startRelease(t, rig.BuildRelease(t, firstRelease))
	_, replicas := u.Roles()
	first := replicas[0]
	u.restart(first, nil)
	for primary := u.Primary(); primary != first; primary = u.Primary() {
		u.restart(primary, u.release)
	}
	first.AwaitHealthy(2)
	c := tasks(t, &rig.Cluster{Manager: first, Engines: u.Engines})
	original := c.Run(movableOnN1 + "--name web")

	// In format 1 there is no key to sign an ID with.
	c.setAvailability("n1", "drain")
	id := c.awaitOn("web", "n2", "running").Has(`Config.Labels.shoal\.replaces`, original).Get("Id")
	equal(t, "its ID", id, u.Engines[1].Direct().Inspect("web").Get("Id"))
	c.awaitOriginal("web")
	equal(t, "the format", u.format(), "1")

	for _, m := range u.Managers() {
		if m != first {
			u.restart(m, nil)
		}
	}
	await.Equal(t, "whether there is a key", true, func() bool { return storedState(u.Primary(), "passportKey") != "" })
	c.setAvailability("n1", "active")
	c.setAvailability("n2", "drain")
	c.awaitOn("web", "n1", "running").Has("Id", id).Has("Config.Hostname", id[:12])
}

func TestReleaseIsUpgradedOneMachineAtATime(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	release := rig.BuildRelease(t, firstRelease)
	t.Run("managers first", func(t *testing.T) {
		t.Parallel()
		u := startRelease(t, release)
		u.upgradeManagers()
		_, stderr := failingCommand(t, "token", "--manager", "--rotate", "--data-dir", u.Dir)
		wantPrinted(t, stderr, "upgrade Shoal on them first: n1, n2")
		u.upgradeAgents()
	})
	t.Run("agents first", func(t *testing.T) {
		t.Parallel()
		u := startRelease(t, release)
		u.upgradeAgents()
		u.upgradeManagers()
		u.checkWorks()
		u.checkReleaseIsTurnedAway()
	})
}
