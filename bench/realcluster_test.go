package bench

import (
	"bytes"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/docker/docker/client"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/testkit/lab"
	"github.com/shoal-cluster/shoal/internal/testkit/lab/labtest"
)

// A realCluster is a lab of like engines, and a shoal binary to run on it.
type realCluster struct {
	*lab.Lab
	binary string
}

func newRealCluster(b *testing.B, engines int) *realCluster {
	b.Helper()
	l := labtest.Start(b, slices.Repeat([]lab.HostSpec{{Engine: lab.Classic}}, engines)...)
	binary := filepath.Join(b.TempDir(), "shoal")
	if out, err := exec.CommandContext(b.Context(), "go", "build", "-o", binary, "..").CombinedOutput(); err != nil {
		b.Fatalf("build shoal: %v\n%s", err, out)
	}
	return &realCluster{Lab: l, binary: binary}
}

// A deployment is a manager on the hub and its agents, all with default settings.
type deployment struct {
	url       string
	processes []*lab.Process
}

// deploy returns once the hosts are healthy nodes.
func (c *realCluster) deploy(b *testing.B, hosts ...*lab.Host) *deployment {
	b.Helper()
	manager, err := lab.StartManager(b.Context(), c.binary, c.Hub)
	succeed(b, err)
	joinURL, err := manager.JoinURL(b.Context())
	succeed(b, err)
	d := &deployment{url: manager.URL(), processes: []*lab.Process{manager.Process}}
	for _, h := range hosts {
		agent, err := lab.StartAgent(c.binary, h, joinURL)
		succeed(b, err)
		d.processes = append(d.processes, agent)
	}
	succeed(b, manager.AwaitHealthy(b.Context(), len(hosts)))
	return d
}

func (d *deployment) kill() {
	for _, p := range d.processes {
		p.Kill()
	}
}

// tryDocker runs the docker CLI and returns its output, trimmed. It stays outside the lab,
// since the time to enter a machine would pad both sides of a ratio.
func (c *realCluster) tryDocker(b *testing.B, url string, args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(b.Context(), lab.Tool("bin/docker"), args...)
	cmd.Env, cmd.Stderr = []string{"DOCKER_HOST=" + url, "DOCKER_CONFIG=" + c.Hub.Dir}, &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("docker %s: %w: %s", strings.Join(args, " "), err, &stderr)
	}
	return string(bytes.TrimSpace(out)), nil
}

func (c *realCluster) docker(b *testing.B, url string, args ...string) string {
	b.Helper()
	out, err := c.tryDocker(b, url, args...)
	succeed(b, err)
	return out
}

// apiClient speaks the same version to an engine as to a manager.
func apiClient(b *testing.B, url string) *client.Client {
	b.Helper()
	api, err := client.NewClientWithOpts(client.WithHost(url), client.WithVersion(engine.MaxAPIVersion))
	succeed(b, err)
	b.Cleanup(func() { _ = api.Close() })
	return api
}

func succeed(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}
