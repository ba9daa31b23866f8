package integration

import (
	"bufio"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/lab/labtest"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

// smallDisk is a tmpfs in the mount namespace of a shell, which ends with the test.
type smallDisk struct {
	t     *testing.T
	dir   string // how this process reaches it
	shell func(command string) error
}

func newSmallDisk(t *testing.T) *smallDisk {
	t.Helper()
	holder := exec.Command("unshare", "--mount", "sh")
	mountPoint := rig.NewDir(t)
	holder.Env = append(os.Environ(), "DISK="+mountPoint)
	in, errIn := holder.StdinPipe()
	out, errOut := holder.StdoutPipe()
	if err := errors.Join(errIn, errOut, holder.Start()); err != nil {
		labtest.CannotRun(t, err)
	}
	t.Cleanup(func() { _, _ = in.Close(), holder.Wait() })
	answers := bufio.NewScanner(out)
	d := &smallDisk{t: t, dir: fmt.Sprintf("/proc/%d/root%s", holder.Process.Pid, mountPoint)}
	d.shell = func(command string) error {
		_, err := fmt.Fprintf(in, "%s 2>&1 && echo done\n", command)
		if err != nil || !answers.Scan() || answers.Text() != "done" {
			return fmt.Errorf("%s in a mount namespace has failed: %q", command, answers.Text())
		}
		return nil
	}
	if err := d.shell(`mount -t tmpfs -o size=2m,mode=700 tmpfs "$DISK"`); err != nil {
		labtest.CannotRun(t, err)
	}
	return d
}

func (d *smallDisk) fill() {
	d.t.Helper()
	if err := os.WriteFile(filepath.Join(d.dir, "filler"), make([]byte, 3<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
		d.t.Fatalf("the disk is not full: %v", err)
	}
}

func (d *smallDisk) free() { rig.Check(d.t, os.Remove(filepath.Join(d.dir, "filler"))) }

func (d *smallDisk) makeReadOnly() { rig.Check(d.t, d.shell(`mount -o remount,ro "$DISK"`)) }

// failsToManage checks that no manager starts on a folder, and what it says.
func failsToManage(t *testing.T, dir string, texts ...string) {
	t.Helper()
	p := rig.Shoal(t, "manage", "--data-dir", dir, "--bind", rig.NewAddress(t).Addr().String(),
		"--gossip-port", "0", "--tls-port", "0",
		"--engine", "none", "--gateway", "off", "-H", "unix://"+filepath.Join(rig.NewDir(t), "api"))
	equal(t, "the exit status", p.Wait(), 1)
	for _, text := range append(texts, "shoal: --data-dir") {
		if !strings.Contains(p.Log(), text) {
			t.Errorf("the log lacks %q:\n%s", text, p.Log())
		}
	}
}

func TestManagerServesThroughAFullDisk(t *testing.T) {
	t.Parallel()
	disk := newSmallDisk(t)
	m := rig.NewManager(t, rig.NodesURL(rig.NewEngines(t, 1, simengine.Options{})...), "--data-dir", disk.dir)
	m.Start()
	m.AwaitHealthy(1)
	m.Run("--name before -e reschedule:on-node-failure")

	disk.fill()
	// It is too large for the free room in the database.
	task := "--name task -e reschedule:on-node-failure -e PAD=" + strings.Repeat("x", 100<<10)
	for range 2 {
		m.TryCreate("%s", task).
			Refuses(http.StatusServiceUnavailable, "cannot write to its data folder", "no space left on device")
	}
	wantPrinted(t, m.Call("GET /readyz").Is(http.StatusServiceUnavailable).Body, "no space left on device")
	awaitFinding(t, m, "manager-disk", "no space left on device")
	m.Run("--name ordinary")
	m.Call("POST /containers/ordinary/stop").Is(http.StatusNoContent)
	equal(t, "the list", m.Names(), "ordinary before")

	disk.free()
	m.AwaitLog("can be written again")
	await.Equal(t, "the status of a create", http.StatusCreated, func() int { return m.TryCreate("%s", task).Status })
	// The first attempt's record has been written after all, though its container is gone.
	await.Equal(t, "the number of tasks", "2", func() string {
		return m.Call("GET /shoal/v1/store").Get("state.wards.wards.@keys.#")
	})
	m.Stop()
	m.Start()
	equal(t, "the list after a restart", m.Names(), "task ordinary before")
}

func TestManagerIsFoundedOnceThereIsRoom(t *testing.T) {
	t.Parallel()
	disk := newSmallDisk(t)
	disk.fill()
	filler := filepath.Join(disk.dir, "filler")
	// Each further page lets the founding fail at a later step.
	for range 9 {
		failsToManage(t, disk.dir, "no space left on device")
		info, err := os.Stat(filler)
		rig.Check(t, err)
		rig.Check(t, os.Truncate(filler, info.Size()-int64(os.Getpagesize())))
	}
	disk.free()
	rig.NewManager(t, "--data-dir", disk.dir).Start()
}

func TestReadOnlyFolderStopsAManagerButNotItsBackup(t *testing.T) {
	t.Parallel()
	disk := newSmallDisk(t)
	m := rig.NewManager(t, "--data-dir", disk.dir)
	m.Start()
	m.Stop()
	disk.makeReadOnly()
	failsToManage(t, disk.dir, "read-only file system")
	rig.Shoal(t, "backup", "--data-dir", disk.dir, filepath.Join(t.TempDir(), "backup")).Output()
}

func TestAgentWithItsKeyNeedsNoWrite(t *testing.T) {
	t.Parallel()
	for name, spoil := range map[string]func(*smallDisk){
		"full": (*smallDisk).fill, "read-only": (*smallDisk).makeReadOnly,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			disk := newSmallDisk(t)
			c := rig.NewGossipCluster(t, 0)
			agent := rig.Join(t, c.JoinURL(), rig.NewEngine(t, simengine.Options{Name: "n1"}), "--data-dir", disk.dir)
			c.AwaitHealthy(1)
			agent.Stop()
			c.AwaitState("n1", rig.Unhealthy)
			spoil(disk)
			agent.Start()
			c.AwaitHealthy(1)
			c.Run("--name web")
		})
	}
}

func TestEmptiedFileIsNamed(t *testing.T) {
	t.Parallel()
	m := rig.NewManager(t)
	m.Start()
	m.Stop()
	for _, name := range []string{"format", "node.key", "cluster.pem", "address.json", "store/format", "store/raft.db"} {
		path := filepath.Join(m.Dir, name)
		content, err := os.ReadFile(path)
		rig.Check(t, err)
		rig.Check(t, os.Truncate(path, 0))
		failsToManage(t, m.Dir, filepath.Base(name))
		rig.Check(t, os.WriteFile(path, content, 0o600))
	}
	m.Start()
}

func TestFullDiskIsNoticedBeforeAnyWriteFails(t *testing.T) {
	t.Parallel()
	c, disk := rig.NewGossipCluster(t, 0), newSmallDisk(t)
	replica := c.AddManagers(1, "--data-dir", disk.dir)[0]
	replica.Call("GET /readyz").Is(http.StatusOK)

	disk.fill()
	wantPrinted(t, replica.Call("GET /readyz").Is(http.StatusServiceUnavailable).Body, "no space left on device")
	c.Call("GET /readyz").Is(http.StatusOK)
	awaitFinding(t, c.Manager, "manager-disk", "no space left on device")

	disk.free()
	await.Equal(t, "its readiness", http.StatusOK, func() int { return replica.StatusOf("GET /readyz") })
	await.Equal(t, "the findings", "", func() string {
		return c.Call("GET /shoal/v1/doctor").Get(`#(check=="manager-disk").problem`)
	})
}

func TestPrimaryWithAFullDiskHandsOver(t *testing.T) {
	t.Parallel()
	disk := newSmallDisk(t)
	c := &rig.Cluster{Manager: rig.NewManager(t)}
	rig.Check(t, os.Symlink(disk.dir, filepath.Join(c.Dir, "store")))
	c.Start()
	c.AddManagers(2)
	equal(t, "the founder's role", c.Status("Role"), "primary")

	disk.fill()
	await.Equal(t, "its role", "replica", func() string { return c.Status("Role") })
	c.Primary().NewContext("ada")
}
