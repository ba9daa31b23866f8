//go:build unix

package integration

import (
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
)

// Not parallel: the signal reaches every manager in this process that has a file to reload.
func TestHangupReloadsTheSchedulerFile(t *testing.T) {
	file := filepath.Join(t.TempDir(), "scheduler.yaml")
	write := func(content string) { rig.Check(t, os.WriteFile(file, []byte(content), 0o600)) }
	write("")
	c := rig.NewCluster(t, 2, "--scheduler-config", file)
	reload := func(content, logged string) {
		write(content)
		rig.Check(t, syscall.Kill(os.Getpid(), syscall.SIGHUP))
		c.AwaitLog(logged)
	}
	runTwo := func() (holdings []int) {
		c.Run("-m 256m")
		c.Run("-m 256m")
		return slices.Sorted(slices.Values(c.Holdings()))
	}
	equal(t, "holdings by default", runTwo(), []int{1, 1})

	reload("priorities: [{name: most-requested, weight: 100}]", "Reloaded the scheduler's settings")
	equal(t, "holdings once the file packs", runTwo(), []int{1, 3})

	reload("priorities:\n- name: tightest", "scheduler.yaml:2: unknown priority")
	equal(t, "holdings after a bad file", runTwo(), []int{1, 5})
	c.Stop()

	again := rig.Shoal(t, "manage", "--engine", "none", "--gateway", "off", "--data-dir", c.Dir,
		"--scheduler-config", file, rig.NodesURL(c.Engines...))
	equal(t, "status of a start with the bad file", again.Wait(), 1)
	again.AwaitLog("scheduler.yaml:2: unknown priority")
}
