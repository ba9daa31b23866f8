package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/lab"
)

// A filledVolume is the volume "data" on a cluster's first host, with the container "keeper", which has filled it.
type filledVolume struct {
	*cluster
	t        *testing.T
	d        *client
	from, to *lab.Host
	id, sum  string
}

const sumOfBulk = "md5sum /d/bulk"

func fillVolume(t *testing.T, c *cluster, mebibytes int) filledVolume {
	v := filledVolume{cluster: c, t: t, d: c.client(t), from: c.Hosts[0], to: c.Hosts[1]}
	fill := fmt.Sprintf("head -c 1048576 /dev/urandom >/seed; for i in $(seq %d); do cat /seed; done >/d/bulk; ",
		mebibytes)
	v.sum = v.d.run("run", "--name=keeper", "--network=none", "--volume=data:/d", "--env=constraint:node==~"+v.from.Name,
		busybox, "sh", "-c", fill+sumOfBulk)
	v.d.run("update", "--restart=always", "keeper")
	v.id = v.d.inspect("keeper", "{{.Id}}")
	return v
}

func (v filledVolume) beginMove() *session {
	args := []string{"volume", "move", "-H", v.manager.URL(), "data", v.to.Name}
	return startSession(v.t, v.Hub.Command(v.t.Context(), shoal(v.t), args...))
}

// isOnlyOn waits until the move has been cleared up, and checks that a host has the volume and its container, whole.
func (v filledVolume) isOnlyOn(h *lab.Host) {
	v.t.Helper()
	await.Equal(v.t, "a move in the status", false, func() bool {
		status, err := v.Hub.Output(v.t.Context(), shoal(v.t), "status", "-H", v.manager.URL())
		return err != nil || strings.Contains(status, "MOVING")
	})
	for _, each := range v.Hosts {
		var want []string
		if each == h {
			want = []string{"data", "keeper"}
		}
		engine := v.d.direct(each)
		held := lines(engine.run("volume", "ls", "-q") + "\n" + engine.run("ps", "-a", "--format={{.Names}}"))
		equal(v.t, "what "+each.Name+" has", held, want)
	}
	equal(v.t, "the container", v.d.inspect("keeper", "{{.Id}} {{.State.Status}}"), v.id+" exited")
	equal(v.t, "its policy", v.d.direct(h).inspect("keeper", "{{.HostConfig.RestartPolicy.Name}}"), "always")
	equal(v.t, "its logs", v.d.run("logs", "keeper"), v.sum)
	sum := v.d.run("run", "--rm", "--network=none", "-v", "data:/d", busybox, "sh", "-c", sumOfBulk)
	equal(v.t, "the data", sum, v.sum)
}

func (v filledVolume) moves() {
	v.t.Helper()
	if s := v.beginMove(); s.wait() != 0 {
		v.t.Fatalf("the move failed:\n%s", s.output())
	}
	v.isOnlyOn(v.to)
}

func volumesDir(h *lab.Host) string { return filepath.Join(h.Dir, "docker", "volumes") }

func TestMoveToAFullDiskIsUndone(t *testing.T) {
	c := privateLab(t, lab.HostSpec{Engine: lab.Old}, lab.HostSpec{Engine: lab.Classic})
	to := c.Hosts[1]
	mount := func(args ...string) {
		_, err := to.Output(t.Context(), "mount", append(args, volumesDir(to))...)
		check(t, err)
	}
	to.Crash()
	mount("-t", "tmpfs", "-o", "size=8m", "tmpfs")
	t.Cleanup(func() { // The lab removes nothing beyond a mount.
		_, err := to.Output(context.WithoutCancel(t.Context()), "umount", "--lazy", volumesDir(to))
		check(t, err)
	})
	check(t, to.Boot(t.Context()))
	c.form(t)
	v := fillVolume(t, c, 16)

	s := v.beginMove()
	equal(t, "the status", s.wait(), 1)
	contains(t, s.output(), "to node "+to.Name, "no space left on device")
	v.isOnlyOn(v.from)

	mount("-o", "remount,size=32m")
	v.moves()
}

func TestMoveOfALargeVolumeSurvivesKills(t *testing.T) {
	c := privateCluster(t, lab.HostSpec{Engine: lab.Classic}, lab.HostSpec{Engine: lab.Containerd})
	v := fillVolume(t, c, 512) // It takes far longer to copy than a kill takes to arrive.
	for _, killAndRestart := range []func(){
		func() {
			c.manager.Kill()
			c.startManager(t, c.Hub)
		},
		func() {
			c.agents[v.to].Kill()
			c.startAgent(t, v.to)
		},
	} {
		s := v.beginMove()
		await.NoError(t, func() error {
			_, err := os.Stat(filepath.Join(volumesDir(v.to), "data", "_data", "bulk"))
			return err
		})
		killAndRestart()
		equal(t, "the status", s.wait(), 1)
		c.awaitHealthy(t, 2)
		v.isOnlyOn(v.from)
	}
	v.moves()
}
