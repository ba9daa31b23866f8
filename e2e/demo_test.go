package e2e

import (
	"crypto/rand"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"
	dockerclient "github.com/docker/docker/client"

	"github.com/shoal-cluster/shoal/internal/testkit/lab"
	"github.com/shoal-cluster/shoal/internal/testkit/lab/labtest"
)

func TestDemoOnRealEngines(t *testing.T) {
	labtest.Require(t, lab.HostSpec{Engine: lab.Old})
	t.Parallel()
	demo := startDemo(t, nil)
	equal(t, "nodes of the web containers", demo.webNodes(), []string{"node-1", "node-2", "node-3"})

	// This docker runs outside the lab, as the user's does.
	out, err := exec.CommandContext(t.Context(), lab.Tool("bin/docker"), "--host", demo.host, "exec", "db", "uname").
		CombinedOutput()
	if err != nil || string(out) != "Linux\n" {
		t.Errorf("exec in a real container: %v: %s", err, out)
	}
	demo.interrupt()
}

func TestDemoOnSimulatedEngines(t *testing.T) {
	t.Parallel()
	demo := startDemo(t, nil, "--simulated", "--strategy", "binpack")
	contains(t, demo.output(), "SIMULATED")
	equal(t, "nodes of the web containers", len(demo.webNodes()), 1)
	demo.interrupt()
}

func TestDemoSaysWhyItSimulates(t *testing.T) {
	t.Parallel()
	demo := startDemo(t, []string{"SHOAL_TOOLS=" + t.TempDir()})
	contains(t, demo.output(), "cannot run here: real engines need", "SIMULATED")
	demo.interrupt()
}

// A runningDemo has finished its tour.
type runningDemo struct {
	*session
	host, tmp string
}

func startDemo(t *testing.T, env []string, flags ...string) *runningDemo {
	t.Helper()
	tmp := filepath.Join(buildDir, rand.Text()[:4]) // t.TempDir is too long a path for sockets
	check(t, os.Mkdir(tmp, 0o700))
	cmd := exec.Command(shoal(t), append([]string{"demo"}, flags...)...)
	cmd.Env = slices.Concat(os.Environ(), env, []string{"TMPDIR=" + tmp})
	s := startSession(t, cmd)
	s.expect("Ctrl-C")
	s.expect("(the link works once): http://127.0.0.1:")
	contains(t, s.output(), "constraint:zone==us busybox sleep 86400  ->  node-3", "0/3 nodes fit")
	export := regexp.MustCompile(`export DOCKER_HOST=(unix://\S+)`).FindStringSubmatch(s.output())
	if export == nil {
		t.Fatalf("no DOCKER_HOST in:\n%s", s.output())
	}
	return &runningDemo{s, export[1], tmp}
}

// webNodes asks the demo's manager which nodes run the containers that the strategy placed.
func (d *runningDemo) webNodes() []string {
	d.t.Helper()
	api, err := dockerclient.NewClientWithOpts(dockerclient.WithHost(d.host), dockerclient.WithAPIVersionNegotiation())
	check(d.t, err)
	defer api.Close()
	web, err := api.ContainerList(d.t.Context(),
		container.ListOptions{Filters: filters.NewArgs(filters.Arg("name", "web"))})
	check(d.t, err)
	equal(d.t, "web containers", len(web), 3)
	var nodes []string
	for _, c := range web {
		nodes = append(nodes, c.Labels["shoal.node"])
	}
	return slices.Compact(sorted(nodes))
}

// interrupt presses Ctrl-C, after which nothing of the demo may be left.
func (d *runningDemo) interrupt() {
	d.t.Helper()
	check(d.t, d.cmd.Process.Signal(os.Interrupt))
	if status := d.wait(); status != 0 {
		d.t.Errorf("exit status %d:\n%s", status, d.output())
	}
	left, err := filepath.Glob(filepath.Join(d.tmp, "*"))
	check(d.t, err)
	equal(d.t, "files left", left, nil)
}
