package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/lab"
)

func TestDebInstallsAWorkingCluster(t *testing.T) {
	c := privateLab(t, lab.HostSpec{Engine: lab.Old})
	dist, root := t.TempDir(), t.TempDir()
	sh := func(script string) string {
		t.Helper()
		cmd := exec.CommandContext(t.Context(), "bash", "-euc", script)
		cmd.Env = append(os.Environ(), "dist="+dist, "root="+root, "arch="+runtime.GOARCH,
			"VERSION=v1.2.3", "PATH="+os.Getenv("PATH")+":/usr/sbin:/sbin")
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v\n%s", script, err, out)
		}
		return strings.TrimSpace(string(out))
	}
	sh(checkout + `/scripts/dist "$dist" "linux/$arch"`)
	equal(t, "files with checksums", len(lines(sh(`cd "$dist" && sha256sum --check SHA256SUMS`))), 3)
	sh(`dpkg --root "$root" --log /dev/null --force-script-chrootless --install "$dist/shoal_1.2.3_$arch.deb"`)
	equal(t, "the mode of the settings", sh(`stat --format %a "$root/etc/default/shoal"`), "600")
	contains(t, sh(`cat "$root/usr/share/bash-completion/completions/shoal"`), "__start_shoal")
	// The units need the targets and the shell that every machine has.
	sh(`cp -a /lib/systemd/system/*.target "$root/usr/lib/systemd/system/" && install -D /bin/sh "$root/bin/sh"`)
	equal(t, "complaints about the units",
		sh(`systemd-analyze verify --root "$root" --recursive-errors=no --man=no shoal-manager.service shoal-agent.service`),
		"")

	installed := filepath.Join(root, "usr/bin/shoal")
	contains(t, sh(installed+" version"), "shoal 1.2.3 (commit "+sh("git rev-parse --short=12 HEAD 2>/dev/null || true"))
	var err error
	c.manager, err = lab.StartManager(t.Context(), installed, c.Hub)
	check(t, err)
	joinURL, err := c.manager.JoinURL(t.Context())
	check(t, err)
	_, err = lab.StartAgent(installed, c.Hosts[0], joinURL)
	check(t, err)
	c.awaitHealthy(t, 1)
	d := c.client(t)
	equal(t, "the output", d.run("run", "--rm", busybox, "echo", "installed"), "installed")

	// The package's link is absolute, and so leads out of this root.
	equal(t, "the plugin", sh(`readlink "$root/usr/libexec/docker/cli-plugins/docker-shoal"`), "/usr/bin/shoal")
	sh(`mkdir "$root/cli-plugins" && ln -s "$root/usr/bin/shoal" "$root/cli-plugins/docker-shoal"`)
	withPlugin := d.via(c.manager.URL(), "--config", root)
	contains(t, withPlugin.run("shoal", "status"), "Nodes: 1 of 1 healthy")
	contains(t, withPlugin.run("shoal", "status", "--help"), "docker shoal status [flags]")

	// A holder exits when its socket has gone.
	sh(`mkdir -p "$root/var/lib/shoal" && touch "$root/var/lib/shoal/"{holder.sock,node.key}`)
	sh(`dpkg --root "$root" --log /dev/null --force-script-chrootless --remove shoal`)
	equal(t, "what a removal leaves", sh(`ls "$root/var/lib/shoal"`), "node.key")
}

// testComposeFile runs compose.yaml on an engine that has Shoal's image.
func testComposeFile(t *testing.T, h *lab.Host, d *client) {
	importEngine(d, "stand-in-dind")
	settings := filepath.Join(t.TempDir(), "env")
	check(t, os.WriteFile(settings, []byte("ENGINE_IMAGE=stand-in-dind\n"), 0o600))
	compose := []string{"compose", "--env-file", settings, "--file", filepath.Join(checkout, "compose.yaml")}
	d.run(append(compose, "up", "--detach", "--wait")...) // which takes the health of the manager and of each agent

	issued := d.try(append(compose, "exec", "-T", "manager", "/shoal", "context", "create", "shoal",
		"--address", "127.0.0.1", "-o", "-")...)
	equal(t, "the import", d.pipe(strings.NewReader(issued.Stdout), "context", "import", "shoal", "-").Status, 0)
	user := &client{t: t, from: h.Machine, flags: []string{"--context", "shoal"}, label: "desktop"}
	await.Equal(t, "healthy nodes", 3, func() int { return strings.Count(user.run("info"), "Status: Healthy") })
	equal(t, "the load", user.pipe(strings.NewReader(d.try("save", busybox).Stdout), "load").Status, 0)
	var nodes []string
	for range 3 { // With a limit, it does not matter which nodes have been measured yet.
		nodes = append(nodes, user.nodeOf(user.idle("-m", "64m")))
	}
	equal(t, "the nodes", sorted(nodes), []string{"node-1", "node-2", "node-3"})
	user.detach("echo served > /tmp/index.html; exec httpd -f -h /tmp", "--publish", "8080:80")
	await.Equal(t, "the page at localhost", "served", func() string {
		page, _ := h.Output(t.Context(), lab.Tool("bin/busybox"), "wget", "-qO-", "127.0.0.1:8080")
		return page
	})
}

// importEngine makes an image that stands in for docker:dind, from the lab's own engine.
func importEngine(d *client, image string) {
	const script = `set -eu
		mkdir -p "$0"/{bin,etc/docker,tmp,run,var} && ln -s /run "$0/var/run"
		cp "$1" "$2"/* "$0/bin"
		for applet in sh mkdir mount; do ln -s busybox "$0/bin/$applet"; done
		(ldd "$2"/* || true) 2>/dev/null | grep -o '[[:space:]]/[^ ]*' | sort -u |
			xargs cp --dereference --parents --target-directory "$0"
		echo '{"iptables": false, "ip6tables": false, "features": {"containerd-snapshotter": false}}' \
			>"$0/etc/docker/daemon.json"
		tar -C "$0" -c .`
	// As docker:dind does, leave the root cgroup, so that cgroup v2 lets it have children with limits.
	const entrypoint = `ENTRYPOINT ["/bin/sh", "-c", "cd /sys/fs/cgroup; ` +
		`[ ! -f cgroup.procs ] || { mkdir init && echo $$ >init/cgroup.procs; }; exec \"$0\" \"$@\""]`
	pack := exec.CommandContext(d.t.Context(), "bash", "-c", script, d.t.TempDir(),
		lab.Tool("bin/busybox"), lab.Tool("engines/classic"))
	pack.Stderr = d.t.Output()
	archive, err := pack.StdoutPipe()
	check(d.t, err)
	check(d.t, pack.Start())
	imported := d.pipe(archive, "import", "--change", "ENV PATH=/bin", "--change", entrypoint, "-", image)
	check(d.t, pack.Wait())
	equal(d.t, "the import's complaints", imported.Stderr, "")
}
