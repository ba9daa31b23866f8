package e2e

import (
	"context"
	"flag"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/lab"
)

var withTools = flag.Bool("tools", false, "run TestTools, which needs what `scripts/setup tools` fetches")

// toolJobs are the everyday jobs. Each works in a copy of the folder of its name in testdata/tools, if there is one.
var toolJobs = []struct {
	name string
	run  func(*job)
}{
	{"traefik", traefikJob},
	{"ansible", ansibleJob},
	{"opentofu", openTofuJob},
	{"act", actJob},
	{"gitlab-ci-local", gitlabJob},
	{"devcontainers", devcontainersJob},
	{"testcontainers-node", testcontainersNodeJob},
	{"testcontainers-go", testcontainersGoJob},
}

// The jobs' constraints choose among three nodes by their zones.
var (
	zones        = []string{"a", "b", "c"}
	zonedEngines = []lab.HostSpec{
		{Engine: lab.Classic, Labels: []string{"zone=a"}},
		{Engine: lab.Classic, Labels: []string{"zone=b"}},
		{Engine: lab.Containerd, Labels: []string{"zone=c"}},
	}
)

// TestTools has real tools do the same jobs on one engine, on three nodes, and on three nodes with --overlay.
// Each job checks its results, and what it notes on a cluster must also be what it noted on the engine.
func TestTools(t *testing.T) {
	if !*withTools {
		t.Skip("`make tools` runs this")
	}
	if err := lab.Check(); err != nil {
		t.Fatal(err) // To skip would be to pass.
	}
	onEngine := map[string][]string{}
	for _, name := range []string{"engine", "cluster", "overlay"} {
		t.Run(name, func(t *testing.T) {
			s := startSite(t, name)
			for _, tool := range toolJobs {
				t.Run(tool.name, func(t *testing.T) {
					j := s.newJob(t, tool.name)
					tool.run(j)
					j.awaitNothingLeft()
					if name == "engine" {
						onEngine[tool.name] = j.notes
					} else if want, ran := onEngine[tool.name]; ran {
						equal(t, "against one engine", j.notes, want)
					}
				})
			}
		})
	}
}

// A site is one engine or a cluster, with the images that the jobs need.
type site struct {
	*cluster // without a manager, for one engine
	// desk is the machine where the tools run.
	desk *lab.Machine
	// endpoint is DOCKER_HOST there, and hostEndpoint on the machine of an engine.
	endpoint, hostEndpoint string
	// spans says that a created network reaches every node.
	spans bool
	// remoteApp is the image app, in a registry.
	remoteApp string
}

func startSite(t *testing.T, name string) *site {
	s := &site{spans: name != "cluster"}
	if name == "engine" {
		s.cluster = startLab(t, lab.HostSpec{Engine: lab.Classic})
		s.desk, s.endpoint = s.Hosts[0].Machine, s.Hosts[0].EngineURL()
		s.hostEndpoint = s.endpoint
	} else {
		s.cluster = startLab(t, zonedEngines...)
		// Each machine has its own /run. A socket in the files that they share would be a way round Shoal's.
		s.desk, s.endpoint = s.Hub, "unix:///run/shoal.sock"
		s.hostEndpoint = "tcp://" + netip.AddrPortFrom(s.Hub.Addr(), 2375).String()
		s.form(t, fmt.Sprint("--overlay=", s.spans), "-H", s.endpoint, "-H", s.hostEndpoint, "--insecure")
	}

	d := s.docker(t)
	d.run("build", "--tag=app", "testdata/tools/images/app")
	s.remoteApp = s.startRegistry(t) + "/app:1"
	d.run("build", "--tag", s.remoteApp, "--label=from=registry", "testdata/tools/images/app")
	d.run("push", s.remoteApp)
	d.run("rmi", s.remoteApp)
	d.buildReaper()
	// It stands in for the images of CI runners, and for gitlab-ci-local's helper.
	d.buildWith("runner", map[string]string{
		"/bin/bash":       "/bin/bash",
		"/bin/rsync":      "/usr/bin/rsync",
		"/bin/docker":     lab.Tool("bin/docker"),
		"/etc/os-release": "/etc/os-release",
		"/bin/use-socket": "testdata/tools/use-socket",

		"/usr/libexec/docker/cli-plugins/docker-buildx": lab.Tool("cli-plugins/docker-buildx"),
	}, "RUN mkdir /usr/bin && ln -s /bin/env /usr/bin/env")
	return s
}

func (s *site) docker(t *testing.T) *client {
	return &client{t: t, from: s.desk, host: s.endpoint, label: "suite"}
}

// A job is one tool's work at one site, which it has to itself.
type job struct {
	*site
	t          *testing.T
	d          *client
	dir, home  string
	notes      []string
	transcript strings.Builder
}

func (s *site) newJob(t *testing.T, name string) *job {
	j := &job{site: s, t: t, d: s.docker(t), dir: filepath.Join(t.TempDir(), name), home: t.TempDir()}
	if err := os.CopyFS(j.dir, os.DirFS(filepath.Join("testdata/tools", name))); !os.IsNotExist(err) {
		check(t, err)
	}
	check(t, os.MkdirAll(j.dir, 0o755))
	t.Cleanup(func() {
		if !t.Failed() {
			return
		}
		t.Log(j.transcript.String())
		// What it has left must not fail the next job.
		j.d.try(append([]string{"rm", "--force"}, lines(j.d.run("ps", "--all", "--quiet"))...)...)
		j.d.run("network", "prune", "--force")
		j.d.run("volume", "prune", "--force", "--all")
	})
	return j
}

// tool runs a program in the job's folder, which must succeed, and returns all that it printed.
// Arguments before the program's name that look like NAME=VALUE are its environment.
func (j *job) tool(args ...string) string {
	j.t.Helper()
	ctx, cancel := context.WithTimeout(j.t.Context(), commandTimeout)
	defer cancel()
	path := strings.Join([]string{
		lab.Tool("suite/bin"), lab.Tool("suite/npm/node_modules/.bin"), lab.Tool("bin"), "/usr/bin", "/bin",
	}, ":")
	cmd := j.desk.Command(ctx, "env", append([]string{
		"PATH=" + path, "HOME=" + j.home, "TMPDIR=" + j.home, "DOCKER_HOST=" + j.endpoint, "NO_COLOR=1", "LC_ALL=C.UTF-8",
	}, args...)...)
	cmd.Dir, cmd.WaitDelay = j.dir, commandTimeout/10
	// A tool's settings come from its job alone, whoever runs the suite.
	cmd.Env = slices.DeleteFunc(cmd.Env, func(entry string) bool {
		return !strings.HasPrefix(entry, "DOCKER_CONFIG=") && !strings.HasPrefix(entry, "PATH=")
	})
	out, err := cmd.CombinedOutput()
	fmt.Fprintf(&j.transcript, "$ %s\n%s", strings.Join(args, " "), out)
	if err != nil {
		j.t.Fatalf("%q: %v", args, err)
	}
	return string(out)
}

// note keeps a result, to be compared with one engine's.
func (j *job) note(what, got string) { j.notes = append(j.notes, what+": "+got) }

// expect is note for a result that is known beforehand.
func (j *job) expect(what, got, want string) {
	j.t.Helper()
	equal(j.t, what, got, want)
	j.note(what, got)
}

// expectSaw checks the lines "saw: ..." that a job's scripts printed, in any order.
func (j *job) expectSaw(output string, want ...string) {
	j.t.Helper()
	got := matches(`(?m)(?:^|[|>] )saw: (.*?)\r?$`, output)
	j.expect("the scripts saw", strings.Join(sorted(got), "\n"), strings.Join(sorted(want), "\n"))
}

// matches returns the first group of each match of a pattern.
func matches(pattern, text string) []string {
	var groups []string
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		groups = append(groups, match[1])
	}
	return groups
}

// expectIn checks that a container is on the engine of a zone. One engine has all zones.
func (j *job) expectIn(zone, container string) {
	j.t.Helper()
	h := j.Hosts[slices.Index(zones, zone)%len(j.Hosts)]
	name := j.d.inspect(container, "{{.Name}}")
	equal(j.t, name+" on "+h.Name, j.d.direct(h).inspect(name, "{{.State.Status}}"), "running")
}

// page returns what a published port serves, at the address where one engine would have it.
func (j *job) page(port string) string {
	j.t.Helper()
	return fetch(j.t, j.desk, "http://127.0.0.1:"+port)
}

// awaitNothingLeft asks the engines too, since the manager could have lost sight of something.
func (j *job) awaitNothingLeft() {
	j.t.Helper()
	clients := []*client{j.d}
	for _, h := range j.Hosts {
		clients = append(clients, j.d.direct(h))
	}
	for _, d := range clients {
		await.Equal(j.t, "what is left at "+d.host, "", func() string {
			left := slices.Concat(
				lines(d.run("ps", "--all", "--format=container {{.Names}}")),
				lines(d.run("volume", "ls", "--format=volume {{.Name}}")),
				lines(d.run("network", "ls", "--filter=type=custom", "--format=network {{.Name}}")))
			return strings.Join(slices.DeleteFunc(left, func(thing string) bool {
				return thing == "network ingress" || thing == "network docker_gwbridge" // the fabric's own
			}), ", ")
		})
	}
}
