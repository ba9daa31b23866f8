package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/lab"
)

func TestTokenIsNotShownByPS(t *testing.T) {
	c := sharedCluster(t)
	line, err := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", c.agents[c.Hosts[0]].PID()))
	check(t, err)
	contains(t, string(line), "join\x00gossip://TOKEN@", "--data-dir")
	equal(t, "its having a token", strings.Contains(string(line), "SHL"), false)
}

// To the manager, a blocked gossip port looks the same as a false report that the node is gone.
func TestNodeThatLeavesGossipIsUsedWhileItAnswers(t *testing.T) {
	c := privateLab(t, lab.HostSpec{Engine: lab.Classic})
	c.form(t, "--debug")
	h := c.Hosts[0]
	for _, machine := range []*lab.Machine{c.Hub, h.Machine} {
		firewall(t, machine, "tcp", "7950")
		firewall(t, machine, "udp", "7950")
	}
	await.Equal(t, "the node's having left gossip", true, func() bool {
		log, err := os.ReadFile(filepath.Join(c.Hub.Dir, "manager.log"))
		check(t, err)
		return strings.Contains(string(log), "memberlist: Marking")
	})

	c.client(t).run("run", "--rm", "--network=none", busybox, "true")
	equal(t, "the node's status", c.node(t, h).Rows["Status"], "Healthy")

	stop(t, c.agents[h])
	c.awaitStatus(t, h, "Unhealthy")
	contains(t, c.node(t, h).Rows["Error"], "left gossip")
}
