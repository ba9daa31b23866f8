package e2e

import (
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/lab"
)

func TestRunReturnsExitCodeAndBothStreams(t *testing.T) {
	sharedCluster(t).onEachHost(t, func(t *testing.T, d *client, h *lab.Host) {
		for _, status := range []int{0, 3, 42} {
			got := d.try("run", "--rm", on(h), busybox, "sh", "-c", "echo out; echo err >&2; exit "+strconv.Itoa(status))
			equal(t, "docker run", got, result{Stdout: "out\n", Stderr: "err\n", Status: status})
			equal(t, "containers after --rm", d.ps("{{.ID}}"), nil)
		}
		equal(t, "status for a missing program", d.try("run", "--rm", on(h), busybox, "no-such-program").Status, 127)
	})
}

func TestTerminal(t *testing.T) {
	// The size is set by a call of its own, so the script waits for each in turn.
	const script = `size() { until [ "$(stty size 2>&1)" = "$1" ]; do sleep 0.05; done; echo "size is $1"; }
		size "24 80"; size "50 132"; read -r word; echo "heard $word"; exit 7`
	converse := func(t *testing.T, term *terminal) {
		t.Helper()
		term.expect("size is 24 80\r\n")
		term.resize(50, 132, "size is 50 132\r\n")
		term.send("hello")
		term.expect("heard hello\r\n")
		equal(t, "exit status", term.wait(), 7)
	}
	sharedCluster(t).onEachHost(t, func(t *testing.T, d *client, h *lab.Host) {
		converse(t, d.terminal("run", "-it", "--rm", on(h), busybox, "sh", "-c", script))
		converse(t, d.terminal("exec", "-it", d.idle(on(h)), "sh", "-c", script))
	})
}

func TestEndOfInputArrivesOverEveryTransport(t *testing.T) {
	c := privateLab(t, lab.HostSpec{Engine: lab.Classic}, lab.HostSpec{Engine: lab.Containerd})
	own, remote := c.Hosts[0], c.Hosts[1]
	input := strings.Repeat("more than any buffer on the way holds\n", 30_000)
	echo := func(transport, host string, flags ...string) {
		c.awaitHealthy(t, 2)
		for _, h := range c.Hosts {
			t.Run(fmt.Sprintf("%s to %s", transport, h.Name), func(t *testing.T) {
				// No output starts until the input has ended, so it all crosses a half-closed connection.
				got := c.client(t).via(host, flags...).pipe(strings.NewReader(input),
					"run", "-i", "--rm", on(h), busybox, "sh", "-c", "cat >/tmp/all; cat /tmp/all")
				if got != (result{Stdout: input}) {
					t.Errorf("got %d of %d bytes and status %d: %s", len(got.Stdout), len(input), got.Status, got.Stderr)
				}
			})
		}
	}

	const plain = "tcp://127.0.0.1:2375"
	c.startManager(t, own.Machine, "-H", plain)
	c.startAgent(t, remote)
	echo("unix", c.manager.URL())
	echo("TCP", plain)

	stop(t, c.manager.Process)
	secure, flags := "tcp://"+netip.AddrPortFrom(own.Addr(), 2376).String(), tlsFlags(t, own.Addr())
	c.startManager(t, own.Machine, append(flags, "-H", secure)...)
	echo("TLS", secure, flags...)
	withoutCertificate := flags[:slices.Index(flags, "--tlscert")]
	contains(t, c.client(t).via(secure, withoutCertificate...).refused("ps"), "certificate")
}

func TestRunPullsAnImageThatNoNodeHas(t *testing.T) {
	c := sharedCluster(t)
	registry := c.startRegistry(t)
	c.onEachHost(t, func(t *testing.T, d *client, h *lab.Host) {
		image := registry + "/" + d.name("app") + ":1"
		maker := d.direct(c.Hosts[1])
		maker.run("run", "--name", d.name("source"), busybox, "sh", "-c", "echo "+d.label+" >/mark")
		maker.run("commit", "--change", `CMD ["cat", "/mark"]`, d.name("source"), image)
		maker.run("push", image)
		maker.run("rmi", image)
		d.awaitNoImage(image)

		got := d.try("run", "--rm", on(h), image)
		equal(t, "output", got.Stdout, d.label+"\n")
		contains(t, got.Stderr, "Unable to find image", "Pull complete", "Downloaded newer image for "+image)
		equal(t, "images listed", d.run("images", "--format", "{{.Repository}}:{{.Tag}}", image), image)
	})
	contains(t, c.client(t).refused("run", registry+"/absent"), "not found")
}

func (d *client) awaitNoImage(image string) {
	d.t.Helper()
	await.Equal(d.t, "the list of "+image, "", func() string { return d.run("images", "--quiet", image) })
}
