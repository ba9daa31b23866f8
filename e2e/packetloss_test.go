package e2e

import (
	"flag"
	"strings"
	"testing"
	"time"
)

var lossy = flag.Duration("lossy", 0,
	"how long TestPacketLossMovesNothing drops packets; without it the test is skipped")

// TestPacketLossMovesNothing takes too long for `make test`:
//
//	go test ./e2e -run PacketLoss -lossy 10m -timeout 15m
func TestPacketLossMovesNothing(t *testing.T) {
	if *lossy == 0 {
		t.Skip("-lossy runs this")
	}
	c := privateCluster(t, mixedEngines...)
	d, afflicted := c.client(t), c.Hosts[1]
	web := d.idle("--name=web", reschedulable, preferring(afflicted))
	single := d.idle("--name=single", reschedulable, fenced, preferring(afflicted))
	started := d.timeOf(single, "StartedAt")

	iptables := func(args string) string {
		output, err := afflicted.Output(t.Context(), "iptables", strings.Fields("--wait --table mangle "+args)...)
		check(t, err)
		return output
	}
	const dropTenth = " --match statistic --mode random --probability 0.1 --jump DROP"
	iptables("--append INPUT --in-interface eth0" + dropTenth)
	iptables("--append OUTPUT --out-interface eth0" + dropTenth)
	for until := time.Now().Add(*lossy); time.Now().Before(until) && !t.Failed(); time.Sleep(time.Second) {
		for _, other := range []int{0, 2} {
			equal(t, "containers on "+c.Hosts[other].Name, d.direct(c.Hosts[other]).ps("{{.Names}}"), nil)
		}
	}
	if rules := iptables("--list-rules --verbose"); strings.Contains(rules, "-c 0 0 -j DROP") {
		t.Errorf("nothing was dropped:\n%s", rules)
	}
	iptables("--flush")

	equal(t, "the plain container", d.awaitRunning("web", afflicted), web)
	equal(t, "the fenced container", d.awaitRunning("single", afflicted), single)
	equal(t, "its start", d.timeOf(single, "StartedAt"), started)
}
