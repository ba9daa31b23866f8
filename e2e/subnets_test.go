package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/shoal-cluster/shoal/internal/testkit/lab"
)

func TestNetworkKeepsItsSubnetsOnEveryEngine(t *testing.T) {
	const looks = "{{json .Created}} {{.IPAM.Driver}} {{json .IPAM.Config}} {{json .Labels}}"
	c := sharedCluster(t)
	d := c.client(t)
	network := d.run("network", "create", "--ipv6", d.name("net"))
	t.Cleanup(func() { d.try("network", "rm", network) })
	want := d.run("network", "inspect", "--format", looks, network)
	gateways := strings.Fields(d.run("network", "inspect", "--format={{range .IPAM.Config}}{{.Gateway}} {{end}}", network))
	equal(t, "gateways", len(gateways), 2)
	for _, h := range append(c.Hosts[1:len(c.Hosts):len(c.Hosts)], c.Hosts[0]) {
		user := d.idle(on(h), "--network", network)
		contains(t, d.run("exec", user, "sh", "-c", "ip route; ip -6 route"), "via "+gateways[0], "via "+gateways[1])
		equal(t, "the network on "+h.Name, d.run("network", "inspect", "--format", looks, network), want)
		d.run("rm", "--force", user)
	}
}

func TestSubnetsOutnumberAnEnginesAndKeepClearOfRoutes(t *testing.T) {
	c := privateLab(t, lab.HostSpec{Engine: lab.Classic}, lab.HostSpec{Engine: lab.Classic})
	_, err := c.Hosts[1].Output(t.Context(), "ip", "route", "add", "10.48.0.0/21", "via", c.Hub.Addr().String())
	check(t, err)
	c.form(t)
	d := c.client(t)
	for i := range 33 { // An engine's own pools hold 31.
		name := fmt.Sprint("net", i)
		d.run("network", "create", name)
		d.run("create", on(c.Hosts[0]), "--network", name, busybox)
		equal(t, "the subnet", d.run("network", "inspect", "--format={{range .IPAM.Config}}{{.Subnet}}{{end}}", name),
			fmt.Sprintf("10.48.%d.0/22", 8+4*i))
	}
}
