package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
)

// smallLink is the MTU of one host's link in TestOverlay.
const smallLink = "1450"

// testStarts gives each engine two networks that it does not have yet, which it joins in random order.
func (c overlayCluster) testStarts(t *testing.T) {
	d := c.client(t)
	d.run("network", "create", "--subnet=10.60.0.0/24", "left")
	d.run("network", "create", "right")
	equal(t, "the range and labels shown",
		d.run("network", "inspect", "--format={{json .IPAM.Config}} {{len .Labels}}", "left"),
		`[{"Subnet":"10.60.0.0/24","Gateway":"10.60.0.1"}] 0`)
	const report = "cat /sys/class/net/eth[01]/mtu; ip -o -4 address | grep -c ' 10\\.'"
	for _, h := range c.Hosts[:2] {
		for _, order := range [][]string{{"left", "right"}, {"right", "left"}} {
			out := d.run("run", "--rm", on(h), "--network="+order[0], "--network="+order[1], busybox, "sh", "-c", report)
			contains(t, out, "1400") // the link's, less the headers of VXLAN
			equal(t, "addresses on "+h.Name, lines(out)[2], "2")
		}
	}

	automatic := d.idle(on(c.Hosts[0]), "--network=left")
	equal(t, "the network mode", d.inspect(automatic, "{{.HostConfig.NetworkMode}}"), "left")
	contains(t, d.call(http.MethodGet, "/containers/json", "", nil).finish().Body, `"NetworkMode":"left"`)
	containers := []string{automatic}
	for i, h := range c.Hosts[:3] {
		address := fmt.Sprint("10.60.0.", 2+i)
		containers = append(containers, d.detach(serveHostname, on(h), "--network=left", "--ip="+address))
		d.expectServed(automatic, address, containers[i+1])
	}
	d.run(append([]string{"rm", "--force"}, containers...)...)
	d.run("network", "rm", "left", "right")
	for _, h := range c.Hosts {
		equal(t, "copies left on "+h.Name, strings.Count(d.direct(h).run("network", "ls"), "left"), 0)
	}
}

func (c overlayCluster) testSmallLink(t *testing.T) {
	d := c.client(t)
	d.run("network", "create", "--opt=com.docker.network.driver.mtu=1500", "wide")
	contains(t, d.refused("create", on(c.Hosts[2]), "--network=wide", busybox), "needs a link with an MTU of 1500")
	d.run("run", "--rm", on(c.Hosts[0]), "--network=wide", busybox, "true")
	d.run("network", "rm", "wide")
}

func (c overlayCluster) testOneSubnetAtOnce(t *testing.T) {
	d := c.client(t)
	var creates sync.WaitGroup
	for i := range 4 {
		request := fmt.Sprintf(`{"Name":"rival%d","IPAM":{"Config":[{"Subnet":"10.61.0.0/24"}]}}`, i)
		creates.Go(func() { d.call(http.MethodPost, "/networks/create", request, nil).finish() })
	}
	creates.Wait()
	made := lines(d.run("network", "ls", "--quiet", "--filter=name=rival"))
	equal(t, "networks with the subnet", len(made), 1)
	d.run(append([]string{"network", "rm"}, made...)...)
}

// testNoAddress uses --rm, with which the CLI waits for the container's removal after a failed start.
func (c overlayCluster) testNoAddress(t *testing.T) {
	d, h := c.client(t), c.Hosts[0]
	d.run("network", "create", "--subnet=10.62.0.0/24", "--ip-range=10.62.0.252/30", "--gateway=10.62.0.1", "tiny")
	containers := []string{
		d.idle(on(h), "--network=tiny"), d.idle(on(h), "--network=tiny"), d.idle(on(h), "--network=tiny", "--ip=10.62.0.2"),
	}
	contains(t, d.refused("run", "--rm", on(h), "--network=tiny", busybox, "true"), "no available IPv4 addresses")
	contains(t, d.refused("run", "--rm", on(h), "--network=tiny", "--ip=10.62.0.2", busybox, "true"),
		"Address already in use")
	d.run("restart", "--timeout=0", containers[2])
	d.run("rm", "--force", containers[0])
	d.run("run", "--rm", on(h), "--network=tiny", busybox, "true")
	d.run("rm", "--force", containers[1], containers[2])
	d.run("network", "rm", "tiny")
}
