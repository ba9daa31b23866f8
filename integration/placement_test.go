package integration

import (
	"slices"
	"testing"

	"github.com/docker/go-units"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

func TestStrategies(t *testing.T) {
	t.Parallel()
	for strategy, want := range map[string][]int{"spread": {2, 2, 2}, "binpack": {0, 0, 6}} {
		t.Run(strategy, func(t *testing.T) {
			t.Parallel()
			c := rig.NewCluster(t, 3, "--strategy", strategy)
			for range 6 {
				c.Run("-m 64m")
			}
			equal(t, "containers per engine", slices.Sorted(slices.Values(c.Holdings())), want)
		})
	}
}

// variedCluster has nodes that differ in every way that placement cares about.
func variedCluster(t *testing.T) *rig.Cluster {
	t.Helper()
	return rig.Manage(t, []*rig.Engine{
		rig.NewEngine(t, simengine.Options{Name: "n1", Labels: map[string]string{"zone": "eu-west", "disk": "ssd"}}),
		rig.NewEngine(t, simengine.Options{
			Name: "n2", Labels: map[string]string{"zone": "eu-north"}, Memory: 64 * units.GiB,
		}),
		rig.NewEngine(t, simengine.Options{Name: "n3", Labels: map[string]string{"zone": "us-east"}, CPUs: 16}),
	})
}

func TestWhereAContainerLands(t *testing.T) {
	t.Parallel()
	c := variedCluster(t)
	c.Run("--name db -l tier=data -e constraint:node==n2")
	c.Run("--name cache -l tier=data -e constraint:node==n1")

	for line, want := range map[string]string{
		"-m 32g":                               "n2",
		"--cpus 8":                             "n3",
		"-e constraint:zone==us-*":             "n3",
		"-e constraint:zone==/north$/":         "n2",
		"-e constraint:disk==ssd":              "n1",
		"-e constraint:zone!=eu-*":             "n3",
		"-e affinity:container==db":            "n2",
		"-e affinity:tier!=data":               "n3",
		"-e whitelist:node==n2|n9":             "n2",
		"--link db:db":                         "n2",
		"--volumes-from cache":                 "n1",
		"--network container:db":               "n2",
		"--pid container:cache":                "n1",
		"--ipc container:db":                   "n2",
		"-e constraint:disk==~ssd -m 32g":      "n2",
		"-e constraint:zone==eu-* --link db:x": "n2",

		"-e constraint:disk==~ssd -e constraint:zone==~mars": "n1",
		`-l com.docker.swarm.constraints=["zone==eu-north"]`: "n2",
	} {
		// Twice, since ties go round robin and could hit the right node once.
		for range 2 {
			id := c.Create("%s", line)
			equal(t, "the node of docker run "+line, c.NodeOf(id), want)
			c.Remove(id)
		}
	}
}

func TestExpressionsMoveFromTheEnvironmentToLabels(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 1)
	c.Engines[0].Direct().Inspect(c.Create("-e A=1 -e constraint:node==n1 -e B=2")).
		Has("Config.Env", `["A=1","B=2"]`).
		Has(`Config.Labels.com\.docker\.swarm\.constraints`, `["node==n1"]`)
}

func TestContainerSlots(t *testing.T) {
	t.Parallel()
	c := rig.Manage(t, rig.NewEngines(t, 2, simengine.Options{Labels: map[string]string{"containerslots": "2"}}))
	answers := rig.AtOnce(6, func(int) rig.Answer { return c.TryCreate("") })
	equal(t, "statuses", statuses(answers), map[int]int{201: 4, 503: 2})
	equal(t, "containers per engine", c.Holdings(), []int{2, 2})
}

func TestFilterFlagSwitchesOthersOff(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 1, "--filter", "health")
	equal(t, "the node", c.NodeOf(c.Create("-e constraint:zone==mars")), "n1")
}

func TestRefusalsExplainThemselves(t *testing.T) {
	t.Parallel()
	c := variedCluster(t)
	for line, why := range map[string][]string{
		"-m 999g":                        {"3 lack memory (want 999 GiB, most free 67.2 GiB)"},
		"--cpus 99":                      {"3 lack CPU (want 99, most free 16"},
		"-e constraint:zone==none":       {"3 fail constraint zone==none"},
		"-e affinity:container==nobody":  {"3 fail affinity container==nobody"},
		"-m 32g -e constraint:disk==ssd": {"memory (want 32 GiB, most free 8.4 GiB)", "constraint disk==ssd"},
	} {
		c.TryCreate("%s", line).Refuses(503, append(why, noFit+"0/3 nodes fit: ")...)
	}
	equal(t, "containers per engine", c.Holdings(), []int{0, 0, 0})
}

func TestMalformedExpressionsAreQuoted(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 1)
	for _, expression := range []string{"zone", "zone=eu", "==eu", "9zone==eu", "zone==", "zone==/(/"} {
		c.TryCreate("-e constraint:%s", expression).Refuses(400, expression)
		c.TryCreate("-e affinity:%s", expression).Refuses(400, expression)
	}
}

func TestEmptyClusterSaysHowToGrow(t *testing.T) {
	t.Parallel()
	rig.NewGossipCluster(t, 0).TryCreate("").Refuses(503, noFit, "shoal join")
}
