package integration

import (
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

// These tests are about who the managers are: joining, moving and being removed.

// managerID returns the ID of a manager that has no engine, and is one of several.
func managerID(t *testing.T, asked, m *rig.Manager) (id string) {
	t.Helper()
	await.Equal(t, "the manager's being listed", true, func() bool {
		id = asked.Call("GET /nodes").Is(200).Get(`#(ManagerStatus.Addr=="` + m.TLSAddr() + `").ID`)
		return id != ""
	})
	return id
}

func awaitReachability(t *testing.T, asked *rig.Manager, id, want string) {
	t.Helper()
	await.Equal(t, "the manager's reachability", want, func() string {
		return asked.Call("GET /nodes/%s", id).Get("ManagerStatus.Reachability")
	})
}

func tokenIn(t *testing.T, gossipURL string) string {
	t.Helper()
	parsed, err := url.Parse(gossipURL)
	rig.Check(t, err)
	return parsed.User.Username()
}

func wantFailure(t *testing.T, p *rig.Process, text string) {
	t.Helper()
	if status := p.Wait(); status == 0 || !strings.Contains(p.Log(), text) {
		t.Errorf("exit status %d, want a failure with %q:\n%s", status, text, p.Log())
	}
}

func TestManagersMayStartBeforeTheFounder(t *testing.T) {
	t.Parallel()
	c := &rig.Cluster{Manager: rig.NewManager(t)}
	invitation := c.ManagerURL()
	for range 2 {
		m := rig.NewManager(t, invitation)
		m.Start()
		equal(t, "the role of an early manager", m.Status("Role"), "joining")
		c.Others = append(c.Others, m)
	}
	rig.Join(t, c.JoinURL(), rig.NewEngine(t, simengine.Options{Name: "n1"}))
	c.Others[0].TryCreate("--name early").Refuses(503, "has not joined")

	c.Start()
	primary, replicas := c.Roles()
	for _, m := range c.Managers() {
		m.AwaitHealthy(1)
		equal(t, "the number of managers", m.Status("Managers"), "3")
		// The token holds every secret.
		equal(t, "the token's being in the log", strings.Contains(m.Log(), tokenIn(t, invitation)[:40]), false)
	}
	await.Equal(t, "the primary that a replica names", true, func() bool {
		primary, replicas = c.Roles()
		return replicas[0].Status("Primary") == primary.TLSAddr()
	})
	replicas[1].Run("--name web")
}

func TestUnreachableNewcomerGetsNoVote(t *testing.T) {
	t.Parallel()
	c := rig.NewGossipCluster(t, 1)
	equal(t, "the rows of the only manager", []string{c.Status("Role"), c.Status("Primary")}, []string{rig.Primary, ""})
	newcomer := rig.NewManager(t, c.ManagerURL(), "--advertise", rig.NewAddress(t).Addr().String())
	newcomer.Start()
	id := managerID(t, c.Manager, newcomer)
	newcomer.AwaitLog("check --advertise")

	equal(t, "its role", newcomer.Status("Role"), "joining")
	awaitReachability(t, c.Manager, id, "unreachable")
	c.Stop()
	c.Start()
	c.AwaitHealthy(1)
	c.Run("--name web")

	newcomer.Stop()
	newcomer.Args = []string{"--advertise", newcomer.Gossip.Addr().String()} // and the folder has the token
	newcomer.Start()
	c.Others = append(c.Others, newcomer)
	c.Primary()
	newcomer.Inspect("web")
}

func TestWrongManagerTokens(t *testing.T) {
	t.Parallel()
	founder, other := rig.NewManager(t), rig.NewManager(t)
	forManagers, forAgents := founder.ManagerURL(), founder.JoinURL()
	other.JoinURL()
	token := tokenIn(t, forManagers)

	for _, test := range []struct{ command, url, dir, want string }{
		{"manage", forAgents, rig.NewDir(t), "shoal token --manager"},
		{"join", forManagers, rig.NewDir(t), "without --manager"},
		{"manage", strings.Replace(forManagers, token, token[:len(token)/2], 1), rig.NewDir(t), "cut short"},
		{"manage", forManagers[:len(forManagers)/2], rig.NewDir(t), "lacks its token or its host"},
		{"manage", forManagers, other.Dir, "holds another cluster"},
	} {
		address := rig.NewAddress(t).Addr().String()
		p := rig.Shoal(t, test.command, test.url, "--data-dir", test.dir, "--engine", "none", "--bind", address)
		wantFailure(t, p, test.want)
		for _, secret := range []string{token, tokenIn(t, forAgents)} {
			equal(t, "a token's being in the log", strings.Contains(p.Log(), secret[5:25]), false)
		}
	}
}

func TestManagersChangeAddress(t *testing.T) {
	t.Parallel()
	c := rig.NewManagedCluster(t, 2, 1)
	c.Run("--name web")
	both := c.Managers()
	for _, m := range both {
		m.Stop()
	}
	for _, m := range both { // only the agent is where it was
		m.Gossip = rig.NewAddress(t)
		m.Start()
	}
	c.Primary()
	for _, m := range both {
		m.AwaitHealthy(1)
		m.Remove(m.Run(""))
		equal(t, "the number of managers", m.Status("Managers"), "2")
	}
	equal(t, "the list", c.Names(), "web")
}

func TestFounderThatLostItsStoreDoesNotFoundAnother(t *testing.T) {
	t.Parallel()
	c := rig.NewManagedCluster(t, 3, 1)
	updateNode(c.Client, "n1", "active", `{"zone":"eu"}`).Is(200)
	for _, m := range c.Managers() {
		m.Stop()
	}
	rig.Check(t, os.RemoveAll(filepath.Join(c.Dir, "store")))
	c.Start()
	equal(t, "its role while it is alone", c.Status("Role"), "joining")

	for _, m := range c.Others {
		m.Start()
	}
	c.Primary()
	await.Equal(t, "its having the labels again", true, func() bool {
		return strings.Contains(c.Node("n1").Rows["Labels"], "zone=eu")
	})
	c.AwaitHealthy(1)
	c.Run("-e constraint:zone==eu")
}

func TestManagersAreRemoved(t *testing.T) {
	t.Parallel()
	const removed = "was removed from the cluster"
	c := rig.NewManagedCluster(t, 4, 1)
	primary, replicas := c.Roles()
	ids := map[*rig.Manager]string{}
	for _, m := range c.Managers() {
		ids[m] = managerID(t, primary, m)
	}
	remove := func(through, m *rig.Manager) rig.Answer { return through.Call("DELETE /nodes/%s?force=1", ids[m]) }

	// One that runs.
	primary.Call("DELETE /nodes/%s", ids[replicas[0]]).Refuses(409, "not down", "--force")
	remove(replicas[1], replicas[0]).Is(200)
	wantFailure(t, replicas[0].Process, removed)
	equal(t, "the status after which systemd does not restart", replicas[0].Wait(), 78)

	// One whose vote is needed, though the primary has had no time to miss the other.
	primary, replicas = c.Roles()
	down := replicas[0]
	down.Stop()
	remove(primary, replicas[1]).Refuses(409, "no quorum")

	// One that is down, and learns of it later.
	awaitReachability(t, primary, ids[down], "unreachable")
	primary.Call("DELETE /nodes/%s", ids[down]).Is(200)
	down.Start()
	wantFailure(t, down.Process, removed)

	// The primary, through the other.
	primary, replicas = c.Roles()
	last := replicas[0]
	remove(last, primary).Is(200)
	wantFailure(t, primary.Process, removed)
	last.Run("--name web")
	equal(t, "the rows of the last", []string{last.Status("Role"), last.Status("Primary")}, []string{rig.Primary, ""})
}

func TestOnlyManagerCannotBeRemoved(t *testing.T) {
	t.Parallel()
	m := rig.NewManager(t, "--engine", rig.NewEngine(t, simengine.Options{Name: "own"}).URL())
	m.Start()
	m.AwaitHealthy(1)
	m.Call("GET /nodes/own").Is(200).Has("Spec.Role", "manager").Has("ManagerStatus.Leader", "true")
	m.Call("DELETE /nodes/own?force=1").Refuses(409, "only manager")
	m.Run("--name web")
}

func TestManagerThatLostItsStoreCannotElectOneThatLags(t *testing.T) {
	t.Parallel()
	c := rig.NewManagedCluster(t, 3, 1)
	c.Run("--name web")
	primary, replicas := c.Roles()
	lagging, wiped := replicas[0], replicas[1]
	lagging.Stop()
	updateNode(primary.Client, "n1", "active", `{"zone":"eu"}`).Is(200)
	wiped.Stop()
	primary.Stop()
	rig.Check(t, os.RemoveAll(filepath.Join(wiped.Dir, "store")))

	wiped.Start()
	lagging.Start()
	wiped.AwaitLog("no vote until a primary has added it") // which is time enough for several elections
	lagging.TryCreate("").Refuses(503, "no quorum")
	wiped.Call("DELETE /containers/web?force=1").Refuses(503, "has not joined") // docker takes a 404 for success

	primary.Start()
	await.Equal(t, "the number of its voters", "3", func() string {
		return wiped.Call("GET /shoal/v1/status").Get(`managers.#(role!="joining")#|#`)
	})
	c.Primary()
	primary.Stop()
	c.Primary().AwaitHealthy(1)
	wiped.Run("-e constraint:zone==eu")
}
