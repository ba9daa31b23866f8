package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/shoal-cluster/shoal/internal/testkit/lab"
)

func TestManagerThatLostItsDiskIsRestored(t *testing.T) {
	c := privateCluster(t, lab.HostSpec{Engine: lab.Containerd})
	d, h := c.client(t), c.Hosts[0]
	dataDir, file := filepath.Join(c.Hub.Dir, "manager"), filepath.Join(c.Hub.Dir, "shoal.backup")
	container := d.idle()
	d.run("node", "update", "--availability", "pause", "--label-add", "rack=7", h.Name)

	_, err := c.Hub.Output(t.Context(), shoal(t), "backup", file, "--data-dir", dataDir, "-H", c.manager.URL())
	check(t, err)
	c.manager.Kill()
	check(t, os.RemoveAll(dataDir))
	_, err = c.Hub.Output(t.Context(), shoal(t), "restore", file, "--data-dir", dataDir)
	check(t, err)

	c.startManager(t, c.Hub)
	c.awaitHealthy(t, 1)
	equal(t, "the node",
		d.run("node", "inspect", "--format", "{{.Spec.Availability}} {{.Spec.Labels.rack}}", h.Name), "pause 7")
	equal(t, "exec", d.run("exec", container, "echo", "here"), "here")
}
