package e2e

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/shoal-cluster/shoal/internal/testkit/lab"
)

// A socketJob is a container with the Docker socket and the docker CLI.
type socketJob struct {
	outside *client
	id      string
}

func (d *client) startJob(flags ...string) socketJob {
	libraries, _ := filepath.Glob("/lib*") // The CLI is not static.
	for _, dir := range libraries {
		flags = append(flags, "-v", dir+":"+dir+":ro")
	}
	flags = append(flags, "-v", "/var/run/docker.sock:/var/run/docker.sock")
	flags = append(flags, "-v", lab.Tool("bin/docker")+":/bin/docker:ro")
	return socketJob{d, d.idle(flags...)}
}

func (j socketJob) docker(args []string) []string {
	return slices.Concat([]string{"exec", "-i", "-e", "DOCKER_BUILDKIT=0", j.id, "docker"}, args)
}

func (j socketJob) run(args ...string) string {
	j.outside.t.Helper()
	return j.outside.run(j.docker(args)...)
}

func (j socketJob) refused(args ...string) string {
	j.outside.t.Helper()
	return j.outside.refused(j.docker(args)...)
}

func TestAJobWorksOnTheWholeClusterThroughItsSocket(t *testing.T) {
	c := sharedCluster(t)
	d, home, other := c.client(t), c.Hosts[0], c.Hosts[len(c.Hosts)-1]
	data, tag, mine := d.name("data"), d.name("app"), "--label="+d.label
	t.Cleanup(func() { d.try("volume", "rm", data); d.try("rmi", tag) })
	d.run("run", "--rm", on(other), "-v", data+":/d", busybox, "touch", "/d/kept")
	db := d.idle(on(other))
	j := d.startJob(on(home))

	equal(t, "the socket's owner and mode", d.run("exec", j.id, "stat", "-c", "%u %g %a", "/var/run/docker.sock"),
		d.run("run", "--rm", on(home), "-l", "shoal.socket=node", "-v", "/var/run/docker.sock:/s", busybox,
			"stat", "-c", "%u %g %a", "/s"))
	equal(t, "what the job lists", j.run("ps", "-q", d.mine()), d.run("ps", "-q", d.mine()))
	equal(t, "what its sibling finds", j.run("run", "--rm", "-v", data+":/d", busybox, "ls", "/d"), "kept")
	piped := d.pipe(strings.NewReader("to the end"), j.docker([]string{"run", "--rm", "-i", on(other), busybox, "cat"})...)
	equal(t, "input through a sibling", piped, result{Stdout: "to the end"})

	recipe := strings.NewReader("FROM " + busybox + "\nRUN echo new >/version")
	equal(t, "the build's status", d.pipe(recipe, j.docker([]string{"build", "-q", "-t", tag, "-"})...).Status, 0)
	equal(t, "the tag on another node", d.run("run", "--rm", on(other), tag, "cat", "/version"), "new")
	j.run("rmi", tag)

	equal(t, "a privileged sibling's node", d.nodeOf(j.run("create", mine, "--privileged", busybox)), home.Name)
	contains(t, j.refused("run", "--rm", on(other), "-v", "/etc:/host", busybox, "true"), "shoal.socket=full")
	contains(t, j.refused("rm", "--force", db), "shoal.socket=full")
	contains(t, j.refused("volume", "rm", data), "shoal.socket=full")

	plain := j.run("run", "-d", mine, on(other), "--init", "-m", "64m", "--shm-size", "1m", busybox, "sleep", "600")
	equal(t, "an exec in a plain sibling", j.run("exec", plain, "echo", "in"), "in")
	j.run("kill", plain)
	j.run("wait", plain)
	contains(t, j.run("container", "prune", "--force", d.mine()), plain)
	equal(t, "what is left", sorted(d.ps("{{.ID}}", "--all", "--no-trunc")), sorted([]string{db, j.id}))
}

func TestTheServicesOfACIJobAreWithinItsReach(t *testing.T) {
	c := sharedCluster(t)
	d := c.client(t)
	cache := d.name("cache") + ":/cache" // An earlier job has left it on another node.
	t.Cleanup(func() { d.try("volume", "rm", d.name("cache")) })
	d.run("run", "--rm", "--env=constraint:node==~"+c.Hosts[0].Name, "-v", cache, busybox, "true")
	ofJob := "--label=com.gitlab.gitlab-runner.job.id=" + d.label
	flags := []string{"run", "--rm", ofJob, "-v", cache}
	for _, service := range []string{"postgres", "redis"} {
		id := d.detach("echo "+service+" >/tmp/index.html; httpd -h /tmp; exec sleep 600", ofJob,
			"--env=constraint:node!="+c.Hosts[0].Name)
		d.run("exec", id, "sh", "-c", "until wget -qO- 127.0.0.1; do sleep 0.05; done")
		flags = append(flags, "--add-host", service+":"+d.inspect(id, "{{.NetworkSettings.Networks.bridge.IPAddress}}"))
	}
	equal(t, "the answers", d.run(append(flags, busybox, "sh", "-c", "wget -qO- postgres; wget -qO- redis")...),
		"postgres\nredis")
}
