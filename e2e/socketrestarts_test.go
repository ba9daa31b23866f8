package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/lab"
)

// holderOf returns the PID of the holder that a host's agent has started, or 0.
func holderOf(h *lab.Host) int {
	files, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, file := range files {
		if line, _ := os.ReadFile(file); strings.HasPrefix(string(line), "shoal\x00hold\x00"+h.Dir+"/") {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(file)))
			return pid
		}
	}
	return 0
}

// socketOf returns the file that a container really has at the usual path of the Docker socket.
func (d *client) socketOf(h *lab.Host, id string) string {
	d.t.Helper()
	return d.direct(h).inspect(id,
		`{{range .Mounts}}{{if eq .Destination "/var/run/docker.sock"}}{{.Source}}{{end}}{{end}}`)
}

// awaitCluster waits until a job finds the cluster behind its socket, and returns when the job was started.
func (j socketJob) awaitCluster(h *lab.Host) (startedAt string) {
	engine := j.outside.direct(h)
	engine.t.Helper()
	await.NoError(engine.t, func() error {
		r := engine.try(j.docker([]string{"version", "--format", "{{.Server.Components}}"})...)
		if !strings.Contains(r.Stdout, "Shoal") {
			return fmt.Errorf("the job on %s got %+v", h.Name, r)
		}
		return nil
	})
	return engine.inspect(j.id, "{{.State.StartedAt}}")
}

func TestSocketOutlivesRestarts(t *testing.T) {
	for _, engine := range []lab.Engine{lab.Old, lab.Containerd} {
		t.Run(string(engine), func(t *testing.T) { testSocketOutlivesRestarts(t, engine) })
	}
}

func testSocketOutlivesRestarts(t *testing.T, engine lab.Engine) {
	c := privateCluster(t, lab.HostSpec{Engine: engine})
	d, h := c.client(t), c.Hosts[0]
	equal(t, "the holder of an agent without sockets", holderOf(h), 0)
	proxy := d.startJob("--restart=always")
	stopped := d.startJob("--restart=unless-stopped")
	d.run("stop", stopped.id)
	started := proxy.awaitCluster(h)

	stop(t, c.agents[h])
	c.awaitStatus(t, h, "Unhealthy")
	waiting := d.direct(h).start(proxy.docker([]string{"ps", "--quiet", "--no-trunc"})...)
	c.startAgent(t, h)
	waiting.expect(proxy.id)
	equal(t, "the start, after the agent's restart", proxy.awaitCluster(h), started)
	exec := d.direct(h).start(proxy.docker([]string{"exec", proxy.id, "sh", "-c", "echo begun; sleep 600"})...)
	exec.expect("begun")
	c.agents[h].Kill()
	c.startAgent(t, h)
	equal(t, "the status of an exec that was cut", exec.wait(), 1)
	equal(t, "the start, after the agent's crash", proxy.awaitCluster(h), started)
	stop(t, c.manager.Process)
	c.startManager(t, c.Hub)
	equal(t, "the start, after the primary's restart", proxy.awaitCluster(h), started)
	h.Crash()
	check(t, h.Boot(t.Context()))
	proxy.awaitCluster(h)

	powerOff := func() {
		h.Crash()
		c.agents[h].Kill()
		pid := holderOf(h)
		if pid == 0 {
			t.Fatal("there is no holder")
		}
		holder, err := os.FindProcess(pid)
		check(t, err)
		check(t, holder.Kill())
		await.Equal(t, "the holder", 0, func() int { return holderOf(h) })
	}
	socket := d.socketOf(h, proxy.id)
	for _, losesFile := range []bool{false, true} {
		if powerOff(); losesFile {
			check(t, os.Remove(socket))
		}
		check(t, h.Boot(t.Context()))
		c.startAgent(t, h)
		proxy.awaitCluster(h)
	}
	equal(t, "the stopped container", d.direct(h).inspect(stopped.id, "{{.State.Status}}"), "exited")
	d.direct(h).run("start", stopped.id)
	stopped.awaitCluster(h)

	d.direct(h).run("rm", "--force", proxy.id, stopped.id)
	await.Equal(t, "the holder, once it has nothing", 0, func() int { return holderOf(h) })
	left, err := os.ReadDir(filepath.Dir(socket))
	check(t, err)
	equal(t, "the sockets that are left", len(left), 0)
}

func TestSocketIsTheNodesOwnIfTheEngineCannotSeeTheDataFolder(t *testing.T) {
	c := privateLab(t, lab.HostSpec{Engine: lab.Classic})
	h, unseen := c.Hosts[0], t.TempDir()
	_, err := h.Output(t.Context(), "mount", "-t", "tmpfs", "tmpfs", unseen) // The engine sees the folder beneath.
	check(t, err)
	c.startManager(t, c.Hub)
	c.startAgent(t, h, "--data-dir", unseen)
	c.awaitHealthy(t, 1)

	d := c.client(t)
	id := d.idle("-v", "/var/run/docker.sock:/var/run/docker.sock")
	equal(t, "the socket", d.socketOf(h, id), "/var/run/docker.sock")
}

func TestSocketLeavesAManagerThatIsCutOff(t *testing.T) {
	c := privateCluster(t, lab.HostSpec{Engine: lab.Classic})
	d, h := c.client(t), c.Hosts[0]
	proxy, engine := d.startJob(), d.direct(h)
	events := engine.start(proxy.docker([]string{"events", "--since", "1"})...)
	events.expect("container start")

	check(t, h.Cut(t.Context()))
	events.wait() // TCP alone would take minutes.
	check(t, h.Heal(t.Context()))
	proxy.awaitCluster(h)
}
