package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
)

// smallLink is the MTU of one host's link in TestOverlay.
const smallLink = "1450"

// testStarts gives each engine two networks that it does not have yet, which it joins in random order.
func (c overlayCluster) testStarts(t *testing.T) {
	d := c.client(t)
	d.run("network", "create", "--subnet=10.60.0.0/24", "left")
	d.run("network", "create", "right")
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
