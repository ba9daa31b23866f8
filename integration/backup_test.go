package integration

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/docker/docker/api/types/swarm"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/store/datadir"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
)

func takeBackup(t *testing.T, m *rig.Manager) (file string) {
	t.Helper()
	file = filepath.Join(t.TempDir(), "shoal.backup")
	rig.Shoal(t, "backup", file, "--data-dir", m.Dir).Output()
	return file
}

// restoreElsewhere starts a manager from a backup, in a new folder and at a new address.
func restoreElsewhere(t *testing.T, file string, args ...string) *rig.Manager {
	t.Helper()
	m := rig.NewManager(t, args...)
	rig.Shoal(t, "restore", file, "--data-dir", m.Dir).Output()
	m.Start()
	return m
}

// awaitRemembered waits until a manager's folder has the agents, which gossip writes down only now and then.
func awaitRemembered(t *testing.T, m *rig.Manager, agents []*rig.Agent) {
	t.Helper()
	dir, err := datadir.Open(m.Dir)
	rig.Check(t, err)
	await.NoError(t, func() error {
		keys, err := dir.Keys()
		for _, agent := range agents {
			if !strings.Contains(string(keys.Peers), agent.Gossip.String()) {
				return fmt.Errorf("no %s among the peers %s", agent.Gossip, keys.Peers)
			}
		}
		return err
	})
}

func storedState(m *rig.Manager, table string) string {
	return m.Call("GET /shoal/v1/store").Is(http.StatusOK).Get("state." + table)
}

func TestRestoreOnANewAddress(t *testing.T) {
	t.Parallel()
	for _, manager := range []string{"running", "stopped"} {
		t.Run(manager, func(t *testing.T) {
			t.Parallel()
			c := rig.NewGossipCluster(t, 3)
			setNodeSpec(t, c.Manager, "n2", swarm.NodeAvailabilityActive, map[string]string{"zone": "eu"})
			setNodeSpec(t, c.Manager, "n3", swarm.NodeAvailabilityPause, nil)
			c.Call("POST /images/busybox/tag?repo=app&tag=1").Is(http.StatusCreated)
			c.Run("--name web -e constraint:node==~n1 %s", withPolicy)
			nodes, tags := identities(c.Manager), storedState(c.Manager, "tags")
			wantPrinted(t, tags, "app:1")
			awaitRemembered(t, c.Manager, c.Agents)

			if manager == "stopped" {
				c.Stop()
			}
			file := takeBackup(t, c.Manager)
			c.Stop()
			info, err := os.Stat(file)
			rig.Check(t, err)
			equal(t, "the file's mode", info.Mode(), 0o600)

			m := restoreElsewhere(t, file)
			m.AwaitHealthy(3)
			equal(t, "nodes", identities(m), nodes)
			equal(t, "tags", storedState(m, "tags"), tags)
			equal(t, "the node with the label", m.NodeOf(m.Run("-e constraint:zone==eu app:1 sleep infinity")), "n2")
			m.Call("GET /nodes/n3").Has("Spec.Availability", "pause")
			setNodeSpec(t, m, "n1", swarm.NodeAvailabilityDrain, nil)
			await.Equal(t, "where web runs", "n2", func() string { return enginesRunning(c.Engines, "web") })
		})
	}
}

func TestBackupOlderThanAMoveLeavesOneCopy(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 2)
	id := c.Run("--name web -e constraint:node==~n1 %s", withPolicy)
	file := takeBackup(t, c.Manager)
	setNodeSpec(t, c.Manager, "n1", swarm.NodeAvailabilityDrain, nil)
	await.Equal(t, "the original's being put away", true, func() bool {
		return strings.Contains(contents(c.Engines[0]), "superseded")
	})
	moved := c.Engines[1].Direct().Inspect("web").Get("Id")
	c.Stop()

	m := restoreElsewhere(t, file, rig.NodesURL(c.Engines...))
	m.AwaitHealthy(2)
	await.Equal(t, "the container on record", `["`+moved+`"]`, func() string {
		return storedState(m, "wards.wards.@values.#.container")
	})
	m.Inspect("web").Has("Id", id)
	equal(t, "holdings", c.Holdings(), []int{1, 1})
	equal(t, "where web runs", enginesRunning(c.Engines, "web"), "n2")

	setNodeSpec(t, m, "n2", swarm.NodeAvailabilityDrain, nil)
	await.Equal(t, "where web runs", "n1", func() string { return enginesRunning(c.Engines, "web") })
}

func TestRestoreKeepsAMovedContainerThatNeverRan(t *testing.T) {
	t.Parallel()
	c := tasks(t, rig.NewCluster(t, 2))
	c.Create(movableOnN1 + "--name web")
	file := takeBackup(t, c.Manager)
	c.setAvailability("n1", "drain")
	c.awaitContents(c.Engines[0])
	c.awaitOn("web", "n2", "created")
	moved := c.Engines[1].Direct().Inspect("web").Get("Id")
	c.Stop()

	m := restoreElsewhere(t, file, rig.NodesURL(c.Engines...))
	await.Equal(t, "the container on record", `["`+moved+`"]`, func() string {
		return storedState(m, "wards.wards.@values.#.container")
	})
	equal(t, "what n2 has", contents(c.Engines[1]), "web:created")
}

func TestBackupOfAReplica(t *testing.T) {
	t.Parallel()
	c := rig.NewManagedCluster(t, 2, 1)
	primary, replicas := c.Roles()
	setNodeSpec(t, primary, "n1", swarm.NodeAvailabilityPause, nil)
	awaitRemembered(t, replicas[0], c.Agents)
	file := takeBackup(t, replicas[0])
	replicas[0].Stop()
	primary.Stop()

	replicas[0].Start()
	absent := filepath.Join(t.TempDir(), "partial.backup")
	_, stderr := failingCommand(t, "backup", absent, "--data-dir", replicas[0].Dir)
	wantPrinted(t, stderr, "no quorum", "stop it and try again")
	if _, err := os.Stat(absent); err == nil {
		t.Error("a backup was written without a quorum")
	}
	replicas[0].Stop()

	restored := &rig.Cluster{Manager: restoreElsewhere(t, file), Engines: c.Engines}
	restored.AwaitHealthy(1)
	restored.Call("GET /nodes/n1").Has("Spec.Availability", "pause")

	// The restored state is in no Raft log, so a further manager must be sent a snapshot of it.
	added := restored.AddManagers(1)[0]
	added.Stop()
	restored.Stop()
	rig.Shoal(t, "recover", "--data-dir", added.Dir).Output()
	added.Start()
	added.AwaitHealthy(1)
	added.Call("GET /nodes/n1").Has("Spec.Availability", "pause")
}

func TestBackupRefusesTheStateOfAnotherCluster(t *testing.T) {
	t.Parallel()
	own, other := rig.NewCluster(t, 1), rig.NewCluster(t, 1)
	stdout, stderr := failingCommand(t, "backup", "-", "--data-dir", own.Dir, "-H", other.Docker.DaemonHost())
	equal(t, "stdout", stdout, "")
	wantPrinted(t, stderr, "is not of the cluster in "+own.Dir)
}

func TestRecoverFromOneOfThree(t *testing.T) {
	t.Parallel()
	c := rig.NewManagedCluster(t, 3, 2)
	survivor, others := c.Roles()
	survivor.Run("--name web %s", withPolicy)
	setNodeSpec(t, survivor, "n2", swarm.NodeAvailabilityPause, nil)
	tasks := storedState(survivor, "wards")
	managers := func() string { return survivor.Call("GET /shoal/v1/status").Get("managers.#.id") }
	before := managers()

	_, stderr := failingCommand(t, "recover", "--data-dir", survivor.Dir)
	wantPrinted(t, stderr, "stop the manager")
	others[0].Stop()
	others[1].Stop()
	survivor.Stop()
	wantPrinted(t, rig.Shoal(t, "recover", "--data-dir", survivor.Dir).Output(),
		`store\.before-\d+`, "shoal token --manager")

	survivor.Start() // with the URL of old, if it had one
	survivor.AwaitHealthy(2)
	await.Equal(t, "tasks, once their engine has confirmed them", tasks, func() string {
		return storedState(survivor, "wards")
	})
	equal(t, "the node that is not paused", survivor.NodeOf(survivor.Run("")), "n1")

	old := others[0]
	old.Start()
	old.AwaitLog("recovered or restored without this manager")
	survivor.Call("GET /shoal/v1/status").Has("managers.#", "1")
	old.Stop()

	for _, m := range others {
		m.Args = []string{survivor.ManagerURL()}
		m.Start()
	}
	c.Primary()
	await.Equal(t, "the managers", before, managers)
	survivor.Stop()
	equal(t, "tasks, without the survivor", storedState(c.Primary(), "wards"), tasks)
}
