package e2e

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/shoal-cluster/shoal/internal/testkit/browser"
	"github.com/shoal-cluster/shoal/internal/testkit/lab"
)

func TestColleagueUsesAnImportedContext(t *testing.T) {
	c := privateCluster(t, lab.HostSpec{Engine: lab.Classic})
	laptop, err := c.AddBareHost(t.Context(), "laptop")
	check(t, err)
	operate := func(args ...string) {
		t.Helper()
		_, err := c.Hub.Output(t.Context(), shoal(t), append(args, "-H", c.manager.URL())...)
		check(t, err)
	}
	d := &client{t: t, from: laptop.Machine, label: "colleague"}
	use := func(name string, flags ...string) {
		t.Helper()
		file := filepath.Join(t.TempDir(), name+".dockercontext")
		operate(append([]string{"context", "create", name, "-o", file}, flags...)...)
		d.run("context", "import", name, file)
		d.run("context", "use", name)
	}

	use("ada")
	equal(t, "the output", d.pipe(strings.NewReader("over TLS"), "run", "--rm", "-i", busybox, "cat").Stdout, "over TLS")
	d.detach("echo up; exec sleep 3000", "--name", "web")
	shell := d.start("exec", "-i", "web", "cat")
	shell.send("hello")
	shell.expect("hello")

	use("wallboard", "--read-only")
	equal(t, "the list", d.ps("{{.Names}}"), []string{"web"})
	equal(t, "the log", d.run("logs", "web"), "up")
	contains(t, d.run("stats", "--no-stream")+d.run("inspect", "web", busybox)+d.run("info"),
		"MEM USAGE", "RootFS", "Healthy")
	for _, line := range []string{
		"run busybox true", "exec web true", "attach web", "cp web:/etc/passwd -", "export web", "save busybox", "rm -f web",
	} {
		if complaint := d.refused(strings.Fields(line)...); !regexp.MustCompile("403|read-only").MatchString(complaint) {
			t.Errorf("docker %s: %s", line, complaint)
		}
	}
	status, err := laptop.Output(t.Context(), shoal(t), "status")
	check(t, err)
	contains(t, status, "Nodes: 1 of 1 healthy")

	operate("context", "revoke", "ada")
	shell.wait()
	d.run("context", "use", "ada")
	contains(t, d.refused("ps"), "context ada has been revoked")
}

func TestPageShowsRealEngines(t *testing.T) {
	c := sharedCluster(t)
	d := c.client(t)
	const markup = `<script>document.title="taken"</script>`
	d.idle("--name", d.name("page"), "--memory=64m", "--label", "note="+markup, on(c.Hosts[1]))
	ui := startSession(t, exec.Command(shoal(t), "ui", "-H", c.manager.URL()))
	ui.expect("\n")

	page := browser.Open(t, regexp.MustCompile(`http://\S+`).FindString(ui.output()))
	page.Click(`.block[title^="` + d.name("page") + `"]`)
	page.AwaitText("#details", "note = "+markup, "64 MiB", "chose node-2")
	page.Click("#details .link")
	page.AwaitText("#details", "zone = eu", "in use")
}
