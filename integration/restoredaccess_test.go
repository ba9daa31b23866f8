package integration

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

// These tests are about revocations that a manager has missed or lost.

// contextAt returns a client that holds a context, once the given manager serves contexts.
func contextAt(t *testing.T, m *rig.Manager, context rig.Context) *rig.Client {
	t.Helper()
	m.AwaitLog("Serving the Docker API to contexts")
	return rig.Dial(t, "tcp://"+m.Gossip.Addr().String()+":7952", context.TLS)
}

func TestRestoreHoldsBackContextsUntilTheyAreReinstated(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 1)
	ada, bob := c.NewContext("ada"), c.NewContext("bob")
	file := takeBackup(t, c.Manager)
	commandOn(t, c.Manager, "context", "revoke", "ada").Output()
	c.Stop()

	m := restoreElsewhere(t, file, rig.NodesURL(c.Engines...))
	contextAt(t, m, bob).Call("GET /_ping").Refuses(http.StatusForbidden, "suspended", "shoal context reinstate bob")
	wantPrinted(t, commandOn(t, m, "context", "ls").Output(), `^ada .*\(suspended\)$`)
	awaitFinding(t, m, "suspended", "may have been revoked")
	m.NewContext("new").Call("GET /_ping").Is(http.StatusOK)
	commandOn(t, m, "context", "reinstate", "bob").Output()

	m.Stop()
	m.Start()
	contextAt(t, m, bob).Call("GET /_ping").Is(http.StatusOK)
	contextAt(t, m, ada).Call("GET /_ping").Refuses(http.StatusForbidden, "suspended")
}

func TestRestoreVoidsTheJoinTokenUntilItIsReinstated(t *testing.T) {
	t.Parallel()
	c := rig.NewGossipCluster(t, 1)
	_, stderr := failingCommand(t, "token", "--reinstate", "--data-dir", c.Dir)
	wantPrinted(t, stderr, "has not been restored")
	old := rig.Shoal(t, "token", "--rotate", "--data-dir", c.Dir).Output()
	awaitRemembered(t, c.Manager, c.Agents)
	file := takeBackup(t, c.Manager)
	c.Stop()

	m := rig.NewManager(t)
	m.Gossip = c.Gossip
	rig.Shoal(t, "restore", file, "--data-dir", m.Dir).Output()
	fresh := m.JoinURL()
	m.Start()
	m.AwaitState("n1", rig.Healthy)
	rig.Join(t, fresh, rig.NewEngine(t, simengine.Options{Name: "invited"}))
	m.AwaitState("invited", rig.Healthy)
	rig.Join(t, old, rig.NewEngine(t, simengine.Options{Name: "late"}))
	awaitFinding(t, m, "token", "not admitted")

	equal(t, "the reinstated URL", rig.Shoal(t, "token", "--reinstate", "--data-dir", m.Dir).Output(), old)
	m.AwaitState("late", rig.Healthy)
}

func TestRecoveryHoldsBackAContextWhoseRevocationItMissed(t *testing.T) {
	t.Parallel()
	c := rig.NewManagedCluster(t, 3, 0)
	ada, token := c.NewContext("ada"), tokenOf(c.JoinURL())
	primary, replicas := c.Roles()
	survivor := replicas[0]
	contextAt(t, survivor, ada)
	survivor.Stop()
	commandOn(t, primary, "context", "revoke", "ada").Output()
	replicas[1].Stop()
	primary.Stop()

	wantPrinted(t, rig.Shoal(t, "recover", "--data-dir", survivor.Dir).Output(), "shoal context reinstate")
	equal(t, "whether the join token is the old one", tokenOf(survivor.JoinURL()) == token, false)
	survivor.Start()
	contextAt(t, survivor, ada).Call("GET /_ping").Refuses(http.StatusForbidden, "suspended")
}

func TestLostStoreDoesNotBringBackTheFirstJoinToken(t *testing.T) {
	t.Parallel()
	c := rig.NewGossipCluster(t, 0)
	rotated := rig.Shoal(t, "token", "--rotate", "--data-dir", c.Dir).Output()
	c.Stop()
	rig.Check(t, os.RemoveAll(filepath.Join(c.Dir, "store")))
	c.Start()
	equal(t, "the join URL", c.JoinURL(), rotated)
	rig.Join(t, rotated, rig.NewEngine(t, simengine.Options{}))
	c.AwaitHealthy(1)
}

func TestManagerThatIsCutOffStopsServingContexts(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	c := rig.NewManagedCluster(t, 2, 1)
	c.Run("--name web")
	primary, replicas := c.Roles()
	ada := contextAt(t, primary, c.NewContext("ada"))
	events := ada.Open("GET /events")
	replicas[0].Stop()

	equal(t, "the end of her stream", events.Rest().Status, 0)
	ada.Call("GET /containers/json").Refuses(http.StatusServiceUnavailable, "out of touch", "local socket")
	equal(t, "the list on the local socket", primary.Names(), "web")

	// A restart must not start the wait again.
	primary.Stop()
	primary.Start()
	primary.AwaitLog("Serving the Docker API to contexts")
	ada.Call("GET /_ping").Refuses(http.StatusServiceUnavailable, "out of touch")

	replicas[0].Start()
	await.Equal(t, "her status with a quorum", http.StatusOK, func() int { return ada.StatusOf("GET /containers/json") })
}
