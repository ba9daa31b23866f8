package e2e

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/lab"
)

// awaitFindings runs doctor on a machine until it finds exactly these, each as "CHECK SUBJECT".
func awaitFindings(t *testing.T, on *lab.Machine, args []string, want ...string) {
	t.Helper()
	await.Equal(t, "the findings", fmt.Sprintf("%q", want), func() string {
		// The error is ignored, because the command fails whenever it has a finding.
		out, _ := on.Command(t.Context(), shoal(t), append([]string{"doctor", "--format=json"}, args...)...).Output()
		if !gjson.GetBytes(out, "examined").Exists() {
			return string(out)
		}
		var found []string
		for _, finding := range gjson.GetBytes(out, "findings").Array() {
			found = append(found, finding.Get("check").Str+" "+finding.Get("subject").Str)
		}
		return fmt.Sprintf("%q", found)
	})
}

// firewall has a machine drop what arrives for a port, until the function that it returns is called.
func firewall(t *testing.T, on *lab.Machine, protocol, port string) (open func()) {
	t.Helper()
	rule := func(action string) {
		_, err := on.Output(t.Context(), "iptables",
			slices.Concat([]string{"--wait", action, "INPUT"}, strings.Fields("-j DROP -p "+protocol+" --dport "+port))...)
		check(t, err)
	}
	rule("-I")
	return func() { rule("-D") }
}

func TestDoctorFindsBlockedPorts(t *testing.T) {
	c := privateLab(t, lab.HostSpec{Engine: lab.Classic}, lab.HostSpec{Engine: lab.Classic})
	first, second := c.Hosts[0], c.Hosts[1]
	c.startManager(t, c.Hub, "--overlay")
	c.startAgent(t, first)
	c.awaitHealthy(t, 1)
	ofCluster := []string{"--data-dir", filepath.Join(c.Hub.Dir, "manager"), "-H", c.manager.URL()}
	ofSecond := []string{"--data-dir", filepath.Join(second.Dir, "agent")}

	openSeed, openTLS := firewall(t, c.Hub, "tcp", "7950"), firewall(t, second.Machine, "tcp", "7951")
	c.startAgent(t, second)
	awaitFindings(t, second.Machine, ofSecond, "gossip-tcp this machine")
	openSeed()
	awaitFindings(t, second.Machine, ofSecond, "tls-port this machine")
	awaitFindings(t, c.Hub, ofCluster, "tls-port "+second.Addr().String()+":7951")
	openTLS()
	c.awaitHealthy(t, 2)
	c.client(t).awaitParts("manager member")

	for _, blocked := range []struct{ protocol, port, finding string }{
		{"udp", "7950", "gossip-udp node-2"},
		{"tcp", "7950", "gossip-tcp node-2"},
		{"tcp", "7946", "overlay node-2"},
	} {
		open := firewall(t, second.Machine, blocked.protocol, blocked.port)
		awaitFindings(t, c.Hub, ofCluster, blocked.finding)
		open()
	}
	awaitFindings(t, c.Hub, ofCluster)
	awaitFindings(t, second.Machine, ofSecond)

	// Work goes on without UDP, and a new label arrives.
	firewall(t, second.Machine, "udp", "7950")
	stop(t, c.agents[second])
	c.startAgent(t, second, "--label", "disk=ssd")
	d := c.client(t)
	await.Equal(t, "the host with the new label", second.Name+"\n", func() string {
		return d.try("run", "--rm", "--network=none", "--uts=host", "--env=constraint:disk==ssd", busybox, "hostname").Stdout
	})
}
