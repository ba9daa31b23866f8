package integration

import (
	"context"
	"encoding/json"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/docker/docker/api/types/swarm"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/cli"
	"github.com/shoal-cluster/shoal/internal/observe/report"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

const withPolicy = "-e reschedule:on-node-failure"

// commandOn starts a client command against a manager.
func commandOn(t *testing.T, m *rig.Manager, args ...string) *rig.Process {
	return rig.Shoal(t, append(args, "-H", m.Docker.DaemonHost())...)
}

// failingCommand runs a command that must exit with status 1, and returns what it wrote.
func failingCommand(t *testing.T, args ...string) (stdout, stderr string) {
	t.Helper()
	var out, log strings.Builder
	if status := cli.Run(t.Context(), args, &out, &log); status != 1 {
		t.Fatalf("shoal %s: exit status %d, want 1: %s%s", args, status, &out, &log)
	}
	return out.String(), log.String()
}

func wantPrinted(t *testing.T, text string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)" + pattern).MatchString(text) {
			t.Errorf("no %s in:\n%s", pattern, text)
		}
	}
}

// setNodeSpec is docker node update.
func setNodeSpec(
	t *testing.T, m *rig.Manager, name string, availability swarm.NodeAvailability, labels map[string]string,
) {
	t.Helper()
	node, _, err := m.Docker.NodeInspectWithRaw(t.Context(), name)
	rig.Check(t, err)
	node.Spec.Availability, node.Spec.Labels = availability, labels
	rig.Check(t, m.Docker.NodeUpdate(t.Context(), node.ID, node.Version, node.Spec))
}

// crowdedOnFirstNode has four reschedulable containers on n1, and none on n2.
func crowdedOnFirstNode(t *testing.T) *rig.Cluster {
	t.Helper()
	c := rig.NewCluster(t, 2)
	setNodeSpec(t, c.Manager, "n2", swarm.NodeAvailabilityPause, nil)
	for _, name := range []string{"api", "cache", "web", "worker"} {
		c.Run("--name %s %s", name, withPolicy)
	}
	setNodeSpec(t, c.Manager, "n2", swarm.NodeAvailabilityActive, nil)
	return c
}

func TestStatusCommand(t *testing.T) {
	t.Parallel()
	c := rig.NewGossipCluster(t, 2)
	status := commandOn(t, c.Manager, "status").Output()
	wantPrinted(t, status, `\ANodes: 2 of 2 healthy`, ` primary$`, `^n2 +Healthy +0 +[▄·]{8} 0/4 +[▄·]{8} 0/8.4$`)

	c.Run("--name db -v data:/data -e constraint:node==n1 %s", withPolicy)
	c.Run("--name plain -e constraint:node==n1")
	setNodeSpec(t, c.Manager, "n1", swarm.NodeAvailabilityDrain, nil)
	status = commandOn(t, c.Manager, "status").Output()
	wantPrinted(t, status, `^n1 +Drained +2 `, `^HELD$`, `^db on n1: .*volume`, `^plain on n1: .*shoal adopt`)
	wantNarrow(t, status)
	equal(t, "held", gjson.Get(commandOn(t, c.Manager, "status", "--format", "json").Output(), "held.#.container").Raw,
		`["db","plain"]`)
}

func wantNarrow(t *testing.T, text string) {
	t.Helper()
	if wide := regexp.MustCompile(`.{81,}`).FindString(text); wide != "" {
		t.Errorf("this line has over 80 columns: %s", wide)
	}
}

func TestStatusShowsWhatHostsUse(t *testing.T) {
	t.Parallel()
	c := rig.NewGossipCluster(t, 1)
	c.Agents[0].Host.SetLoad(50, 25) // of 4 CPUs and 8 GiB
	await.Equal(t, "CPUs and memory in use", "[2,2147483648]", func() string {
		status := commandOn(t, c.Manager, "status", "--format", "json").Output()
		return gjson.Get(status, "nodes.0.[cpus.used,memory.used]").Raw
	})
}

func TestStatusWatchOutlivesItsManager(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 1)
	watch := commandOn(t, c.Manager, "status", "--watch")
	watch.AwaitPrinted("Running: 0")
	c.Stop()
	watch.AwaitPrinted("Trying again")
	c.Start()
	c.Run("")
	watch.AwaitPrinted("Running: 1")
	watch.Stop()
}

func TestAdoptCommandGoesOnAfterAFailure(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 2)
	setNodeSpec(t, c.Manager, "n2", swarm.NodeAvailabilityPause, nil)
	c.Run("--name web")
	c.Run("--name db -v data:/data")

	stdout, stderr := failingCommand(t, "adopt", "-H", c.Docker.DaemonHost(), "absent", "n1/web", "db")
	equal(t, "stdout", stdout, "Adopted n1/web\nAdopted db\n")
	wantPrinted(t, stderr, `^Error: absent: No such container`, `^Warning: db: .*volume`, `could not adopt 1 of 3`)
	stdout, _ = failingCommand(t, "adopt", "-H", c.Docker.DaemonHost(), "--format", "json", "web", "absent")
	equal(t, "those with an error", gjson.Get(stdout, "#(error)#.container").Raw, `["absent"]`)

	setNodeSpec(t, c.Manager, "n2", swarm.NodeAvailabilityActive, nil)
	setNodeSpec(t, c.Manager, "n1", swarm.NodeAvailabilityDrain, nil)
	await.Equal(t, "the node of web", "n2", func() string { return c.Call("GET /containers/web/json").Get("Node.Name") })
}

func TestRebalanceCommand(t *testing.T) {
	t.Parallel()
	c := crowdedOnFirstNode(t)
	plan := commandOn(t, c.Manager, "rebalance").Output()
	wantPrinted(t, plan, `\ACONTAINER +FROM +TO\napi +n1 +n2\ncache +n1 +n2\n\n.*shoal rebalance --apply`)
	var moves []report.Move
	rig.Check(t, json.Unmarshal([]byte(commandOn(t, c.Manager, "rebalance", "--format", "json").Output()), &moves))
	equal(t, "moves", len(moves), 2)
	equal(t, "holdings after a look at the plan", c.Holdings(), []int{4, 0})

	progress := commandOn(t, c.Manager, "rebalance", "--apply").Output()
	t.Log("\n" + plan + "\n" + progress)
	wantPrinted(t, progress, `^\[2/2\] Moving cache from n1 to n2: done`, `^Moved 2 of 2\.`)
	await.Equal(t, "the originals that are kept", 2, func() int { return len(c.List("name=superseded")) })
	equal(t, "holdings", c.Holdings(), []int{4, 2})
	wantPrinted(t, commandOn(t, c.Manager, "rebalance", "--apply").Output(), `\ANo move would improve`)
}

func TestRebalanceCommandStopsAtTheFirstFailure(t *testing.T) {
	t.Parallel()
	c := crowdedOnFirstNode(t)
	c.Engines[1].Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		refuse := strings.HasSuffix(r.URL.Path, "/containers/create") && strings.HasPrefix(r.URL.Query().Get("name"), "api")
		if refuse {
			http.Error(w, `{"message":"disk full"}`, http.StatusInternalServerError)
		}
		return refuse
	})
	stdout, stderr := failingCommand(t, "rebalance", "--apply", "-H", c.Docker.DaemonHost())
	equal(t, "stdout", stdout, "[1/2] Moving api from n1 to n2: failed\nMoved 0 of 2.\n")
	wantPrinted(t, stderr, `cannot move container api: .*disk full`)
	equal(t, "holdings", c.Holdings(), []int{4, 0})
}

func TestInterruptedRebalanceCommandLeavesNoMoveHalfDone(t *testing.T) {
	t.Parallel()
	c := crowdedOnFirstNode(t)
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	exited := make(chan struct{})
	c.Engines[1].Intercept(func(_ http.ResponseWriter, r *http.Request) bool {
		if strings.HasSuffix(r.URL.Path, "/containers/create") {
			interrupt()
			<-exited
		}
		return false
	})
	var stdout, stderr strings.Builder
	status := cli.Run(ctx, []string{"rebalance", "--apply", "-H", c.Docker.DaemonHost()}, &stdout, &stderr)
	close(exited)
	equal(t, "exit status", status, 1)
	wantPrinted(t, stderr.String(), "the manager finishes moving api")

	await.Equal(t, "where api runs", "n2", func() string { return enginesRunning(c.Engines, "api") })
	equal(t, "holdings, with the original", c.Holdings(), []int{4, 1})
}

// enginesRunning names the engines that run a container of that name, by their own account.
func enginesRunning(engines []*rig.Engine, name string) string {
	var names []string
	for _, e := range engines {
		if slices.ContainsFunc(e.Containers(), func(c simengine.Container) bool {
			return c.Name == name && c.State == "running"
		}) {
			names = append(names, e.Name())
		}
	}
	return strings.Join(names, " ")
}
