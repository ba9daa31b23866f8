package integration

import (
	"crypto/tls"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/store/datadir"
	"github.com/shoal-cluster/shoal/internal/store/identity"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

// These tests are about machines that have left the cluster, and what they still hold.

// impostor returns a function that reports whether a member obeys a new manager with the
// secrets that m has now.
func impostor(t *testing.T, m *rig.Manager) (obeyed func(*rig.Member) bool) {
	t.Helper()
	dir, err := datadir.Open(m.Dir)
	rig.Check(t, err)
	authority, err := dir.Authority()
	rig.Check(t, err)
	cert, err := authority.Manager(identity.NewKey()).Certificate()
	rig.Check(t, err)
	config := &tls.Config{
		Certificates: []tls.Certificate{*cert}, InsecureSkipVerify: true, NextProtos: []string{"http/1.1"},
	}
	return func(member *rig.Member) bool {
		return rig.Dial(t, "tcp://"+member.TLSAddr(), config).StatusOf("GET /shoal/v1/load") != 0
	}
}

func replaceSecrets(t *testing.T, m *rig.Manager) *rig.Process {
	t.Helper()
	p := rig.Shoal(t, "token", "--manager", "--rotate", "--data-dir", m.Dir)
	p.Output()
	return p
}

func TestNewSecretsShutOutTheOldAndLoseNoNode(t *testing.T) {
	t.Parallel()
	c := rig.NewManagedCluster(t, 3, 2)
	ada, oldJoinURL, oldManagerURL := c.NewContext("ada"), c.JoinURL(), c.ManagerURL()
	obeyed, present, absent := impostor(t, c.Manager), c.Agents[0], c.Agents[1]
	equal(t, "whether the secrets open an agent at first", obeyed(&present.Member), true)
	absent.Stop()

	_, replicas := c.Roles()
	replaced := replaceSecrets(t, replicas[0])
	wantPrinted(t, replaced.Log(), "new backup", "contexts again: ada", "did not answer.*: n2")
	equal(t, "whether the old secrets open an agent", obeyed(&present.Member), false)
	for _, m := range c.Managers() {
		await.Equal(t, "each manager's URL", tokenOf(replaced.Output()), func() string { return tokenOf(m.ManagerURL()) })
		equal(t, "whether the old secrets open a manager", obeyed(&m.Member), false)
	}
	equal(t, "whether the old context works", ada.StatusOf("GET /_ping") == http.StatusOK, false)
	c.NewContext("ada").Call("GET /_ping").Is(http.StatusOK)

	// A node that was away skips a succession, and managers restart with the URL that they joined by.
	replaceSecrets(t, c.Manager)
	for _, m := range c.Managers() {
		await.Equal(t, "each manager's URL", tokenOf(c.ManagerURL()), func() string { return tokenOf(m.ManagerURL()) })
	}
	for _, m := range c.Managers() {
		m.Stop()
	}
	present.Stop()
	present.Start()
	equal(t, "whether the old secrets open an agent that has restarted", obeyed(&present.Member), false)
	absent.Start()
	c.Start()
	for _, m := range c.Others {
		m.Start()
	}
	c.Primary().AwaitHealthy(2)
	c.Run("-e constraint:node==n2")
	equal(t, "whether the old secrets open the agent that was away", obeyed(&absent.Member), false)

	rig.NewManager(t, oldManagerURL).Start()
	rig.Join(t, oldJoinURL, rig.NewEngine(t, simengine.Options{Name: "late"}))
	awaitFinding(t, c.Manager, "token", "not admitted")
	rig.Join(t, c.JoinURL(), rig.NewEngine(t, simengine.Options{Name: "new"}))
	c.AwaitState("new", rig.Healthy)
	fourth := rig.NewManager(t, c.ManagerURL())
	fourth.Start()
	fourth.AwaitState("new", rig.Healthy)
	await.Equal(t, "the number of managers", "4", func() string { return c.Status("Managers") })
}

func TestSecretsAreNotReplacedWhileAManagerIsLost(t *testing.T) {
	t.Parallel()
	c := rig.NewManagedCluster(t, 3, 0)
	primary, replicas := c.Roles()
	lost := managerID(t, primary, replicas[0])
	replicas[0].Stop()
	awaitReachability(t, primary, lost, "unreachable")
	_, stderr := failingCommand(t, "token", "--manager", "--rotate", "--data-dir", primary.Dir)
	wantPrinted(t, stderr, "does not answer", "docker node rm")

	primary.Call("DELETE /nodes/%s", lost).Is(http.StatusOK)
	replaceSecrets(t, primary)
	equal(t, "whether the lost manager's secrets open the primary", impostor(t, replicas[0])(&primary.Member), false)
}

func TestManagerWithOldSecretsAndNoStoreCatchesUp(t *testing.T) {
	t.Parallel()
	c := rig.NewManagedCluster(t, 3, 1)
	primary, replicas := c.Roles()
	behind, file := replicas[0], filepath.Join(replicas[0].Dir, "cluster.pem")
	old, err := os.ReadFile(file)
	rig.Check(t, err)
	url := replaceSecrets(t, primary).Output()
	behind.Stop()
	rig.Check(t, os.WriteFile(file, old, 0o600))
	rig.Check(t, os.RemoveAll(filepath.Join(behind.Dir, "store")))

	behind.Start()
	behind.AwaitHealthy(1)
	await.Equal(t, "its URL", tokenOf(url), func() string { return tokenOf(behind.ManagerURL()) })
}

func TestBackupWithNewSecretsIsRestored(t *testing.T) {
	t.Parallel()
	c := rig.NewGossipCluster(t, 1)
	replaceSecrets(t, c.Manager)
	awaitRemembered(t, c.Manager, c.Agents)
	file := takeBackup(t, c.Manager)
	c.Stop()
	m := restoreElsewhere(t, file)
	m.AwaitHealthy(1)
	m.Run("--name web")
}

func TestRemovedManagerErasesItsSecrets(t *testing.T) {
	t.Parallel()
	c := rig.NewManagedCluster(t, 3, 1)
	primary, replicas := c.Roles()
	removed := replicas[0]
	primary.Call("DELETE /nodes/%s?force=1", managerID(t, primary, removed)).Is(http.StatusOK)
	wantFailure(t, removed.Process, "was removed")
	for _, name := range []string{"cluster.pem", "store", "views"} {
		_, err := os.Stat(filepath.Join(removed.Dir, name))
		equal(t, "whether "+name+" is gone", os.IsNotExist(err), true)
	}
	wantFailure(t, rig.Shoal(t, "manage", "--engine", "none", "--data-dir", removed.Dir), "was removed")
}

func TestRestoreDoesNotBringBackARemovedNode(t *testing.T) {
	t.Parallel()
	c := rig.NewGossipCluster(t, 2)
	awaitRemembered(t, c.Manager, c.Agents)
	file := takeBackup(t, c.Manager)
	c.Agents[1].Stop()
	c.AwaitState("n2", rig.Unhealthy)
	c.Call("DELETE /nodes/n2?force=1").Is(http.StatusOK)
	c.Stop()
	c.Agents[0].Stop()
	for _, agent := range c.Agents {
		agent.Start()
	}

	m := restoreElsewhere(t, file)
	m.AwaitState("n1", rig.Healthy)
	await.Equal(t, "the number of nodes", 1, func() int { return len(m.Nodes()) })
	equal(t, "whether a container goes to the removed node",
		m.TryCreate("-e constraint:node==n2").Status == http.StatusCreated, false)
}

func TestManagerThatWasGivenTheVoidURLJoinsWithTheNewOne(t *testing.T) {
	t.Parallel()
	c := rig.NewGossipCluster(t, 1)
	late := rig.NewManager(t, c.ManagerURL())
	url := replaceSecrets(t, c.Manager).Output()
	late.Start()
	late.Stop()

	late.Args = []string{url}
	late.Start()
	await.Equal(t, "the number of managers", "2", func() string { return c.Status("Managers") })
}
