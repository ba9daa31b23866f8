package integration

import (
	"fmt"
	"slices"
	"testing"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
)

func sortedHoldings(c *rig.Cluster) []int { return slices.Sorted(slices.Values(c.Holdings())) }

func TestGroupsKeepTogether(t *testing.T) {
	t.Parallel()
	together, apart := []int{0, 0, 6}, []int{2, 2, 2}
	for name, tc := range map[string]struct {
		flags []string
		label string
		want  []int
	}{
		"Compose":          {nil, "com.docker.compose.project", together},
		"Testcontainers":   {nil, "org.testcontainers.sessionId", together},
		"another label":    {nil, "team", apart},
		"a chosen label":   {[]string{"--group-by", "team"}, "team", together},
		"defaults dropped": {[]string{"--group-by="}, "com.docker.compose.project", apart},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := rig.NewCluster(t, 3, tc.flags...)
			rig.AtOnce(6, func(int) rig.Answer { return c.TryCreate("-l %s=one", tc.label) })
			equal(t, "containers", sortedHoldings(c), tc.want)
		})
	}
}

func TestGroupYieldsToConstraintsAndRoom(t *testing.T) {
	t.Parallel()
	c := smallCluster(t, 3, "--group-by", "team")
	c.Run("-l team=a -m 2g -e constraint:node==n1")
	rig.AtOnce(4, func(int) rig.Answer { return c.TryCreate("-l team=a -m 256m") })
	equal(t, "containers, of which the overflow keeps together", sortedHoldings(c), []int{0, 1, 4})
	for _, node := range []string{"n2", "n3"} {
		equal(t, "the node", c.NodeOf(c.Run("-l team=a -e constraint:node==%s", node)), node)
	}
}

// replica is the flags with which Compose makes a service's first container.
func replica(service string) string {
	const flags = "-l com.docker.compose.project=p -l com.docker.compose.service=%s " +
		"-l com.docker.compose.container-number=1"
	return fmt.Sprintf(flags, service)
}

func successor(service string) string {
	return replica(service) + " -l com.docker.compose.replace=" + service + "-1"
}

func TestSuccessorDoesNotCompeteWithItsForerunner(t *testing.T) {
	t.Parallel()
	c := smallCluster(t, 2)
	const needs = "-p 80:80 -m 2g -e affinity:com.docker.compose.service!=web"
	old := c.Run("%s %s", replica("web"), needs)
	node := c.NodeOf(old)
	for range 2 { // the second time, the old container has the successor's label too
		next := c.Create("%s %s", successor("web"), needs)
		equal(t, "the node", c.NodeOf(next), node)
		c.Remove(old)
		old = next
	}
	c.TryCreate("%s -m 1g -e constraint:node==%s", replica("db"), node).Refuses(503, "memory")
}

func TestServicesThatFillANodeAreRecreatedTogether(t *testing.T) {
	t.Parallel()
	c := smallCluster(t, 1)
	services := []string{"a", "b", "c", "d"}
	for _, service := range services {
		c.Run("%s -m 512m", replica(service))
	}
	answers := rig.AtOnce(len(services), func(i int) rig.Answer {
		return c.TryCreate("%s -m 512m", successor(services[i]))
	})
	equal(t, "statuses", statuses(answers), map[int]int{201: 4})
	c.TryCreate("%s -m 512m", replica("e")).Refuses(503, "memory")
}

func TestProjectReturnsToItsVolumes(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 3)
	c.Call(`POST /volumes/create {"Name":"p_data","Labels":{"com.docker.compose.project":"p"}}`).Is(201)
	c.Remove(c.Run("%s -v p_data:/d -e constraint:node==n2", replica("db")))
	c.Run("-e constraint:node==n2") // so that it is the last that spreading would choose
	restartWith(c, 3)
	equal(t, "the node of a service without volumes", c.NodeOf(c.Run("%s", replica("web"))), "n2")
}
