package e2e

import (
	"errors"
	"net/netip"
	"syscall"
	"testing"

	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/lab"
)

// refuses reports whether nothing listens at addr.
func refuses(t *testing.T, from *lab.Machine, addr string) bool {
	conn, err := from.DialContext(t.Context(), "tcp", addr)
	if err == nil {
		conn.Close()
	}
	return errors.Is(err, syscall.ECONNREFUSED)
}

func TestChosenPortsAnswerAtTheGateway(t *testing.T) {
	c := sharedCluster(t)
	d := c.client(t)
	pages := map[string]string{}
	for i, flags := range [][]string{
		{"-p", "80"}, {"-P", "--expose", "80"}, {"-p", "18100-18109:80", "-p", "127.0.0.1::80"},
	} {
		h := c.Hosts[i]
		id := d.serve(h.Name, append(flags, on(h))...)
		for _, published := range lines(d.run("port", id, "80")) {
			addr := netip.AddrPortFrom(netip.MustParseAddr("127.0.0.1"), netip.MustParseAddrPort(published).Port()).String()
			equal(t, "a refusal once "+addr+" is started", refuses(t, c.Hub, addr), false)
			pages[addr] = h.Name
		}
	}
	equal(t, "different ports", len(pages), 4)
	for addr, page := range pages {
		equal(t, "the page at "+addr, fetch(t, c.Hub, "http://"+addr), page)
	}
}

func TestPublicGatewayBesideAnEngine(t *testing.T) {
	c := privateLab(t, lab.HostSpec{Engine: lab.Classic}, lab.HostSpec{Engine: lab.Containerd})
	own, other := c.Hosts[0], c.Hosts[1]
	tls, tcp := tlsFlags(t, own.Addr()), "tcp://"+netip.AddrPortFrom(own.Addr(), 2376).String()
	c.startManager(t, own.Machine, append([]string{"--gateway", "0.0.0.0", "-H", tcp}, tls...)...)
	c.startAgent(t, other)
	c.awaitHealthy(t, 2)
	d := c.client(t)
	public := own.Addr().String()
	page := func() string { return fetch(t, c.Hub, "http://"+public+":8080") }

	d.serve("private", on(other), "-p", "127.0.0.1:8081:80")
	equal(t, "the page at the manager's loopback", fetch(t, own.Machine, "http://127.0.0.1:8081"), "private")
	equal(t, "a refusal at its public address", refuses(t, c.Hub, public+":8081"), true)

	// Both machines have this address, so the gateway would be dialling itself.
	bridge := d.direct(other).run("network", "inspect", "bridge", "--format", "{{(index .IPAM.Config 0).Gateway}}")
	d.serve("bridge", on(other), "-p", bridge+":8082:80")
	equal(t, "a refusal of a port on the node's bridge", refuses(t, c.Hub, public+":8082"), true)

	remote := d.via(tcp, tls...)
	remote.from = c.Hub
	remote.serve("remote", "-p", "127.0.0.1:8083:80") // though the manager's engine is the emptier
	equal(t, "a refusal of a remote client's loopback port", refuses(t, own.Machine, "127.0.0.1:8083"), true)

	far := d.serve("far", on(other), "-p", "8080:80", "--label=shoal.group=site")
	equal(t, "the page", page(), "far")
	contains(t, d.refused("run", "--name=rival", on(own), "-p", "8080:80", busybox, "true"),
		"port 8080 is already allocated")
	equal(t, "the page after another service has asked for the port", page(), "far")
	d.run("rm", "rival")
	near := d.serve("near", on(own), "-p", "8080:80", "--label=shoal.group=site")
	equal(t, "the page once a replica on the own engine has the port", page(), "near")
	d.run("stop", near)
	equal(t, "the page while that is stopped", page(), "far")
	d.run("restart", near)
	equal(t, "the page once it has it again", page(), "near")

	d.run("rm", "--force", near)
	equal(t, "the page once it is removed", page(), "far")
	d.direct(other).run("kill", far)
	await.Equal(t, "a refusal after the exit", true, func() bool { return refuses(t, c.Hub, public+":8080") })
}
