package integration

import (
	"encoding/json"
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/cli"
	"github.com/shoal-cluster/shoal/internal/observe/report"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
	"github.com/shoal-cluster/shoal/internal/wire/label"
)

// runExplain is shoal explain with arguments that spaces separate.
func runExplain(t *testing.T, c *rig.Cluster, line string) (stdout, stderr string, status int) {
	var out, errs strings.Builder
	status = cli.Run(t.Context(), append([]string{"explain", "-H", c.Docker.DaemonHost()}, strings.Fields(line)...),
		&out, &errs)
	return out.String(), errs.String(), status
}

// explained returns the report, and checks that the exit status agrees with it.
func explained(t *testing.T, c *rig.Cluster, line string) (x report.Explanation) {
	t.Helper()
	stdout, stderr, status := runExplain(t, c, "--format json "+line)
	if err := json.Unmarshal([]byte(stdout), &x); err != nil {
		t.Fatalf("explain %s: %v: %s", line, err, stderr)
	}
	if (status == 0) != (x.Node != "") || (status == 1) != (x.Refusal != "") {
		t.Errorf("explain %s: exit status %d for %s", line, status, stdout)
	}
	return x
}

func wantNote(t *testing.T, x report.Explanation, text string) {
	t.Helper()
	if !strings.Contains(strings.Join(x.Notes, "\n"), text) {
		t.Errorf("the notes are %q, want one with %q", x.Notes, text)
	}
}

func TestExplainChangesNothing(t *testing.T) {
	t.Parallel()
	c := smallCluster(t, 3)
	const line = "--name web -m 2g -p 80:80 -v data:/data busybox"
	first := explained(t, c, line)
	mentions(t, "the reason", first.Reason, first.Node+" wins a tie")
	for range 3 {
		equal(t, "the winner of another dry run", explained(t, c, line).Node, first.Node)
	}
	equal(t, "containers per engine", c.Holdings(), []int{0, 0, 0})
	equal(t, "volumes", volumeList(c), "")
	equal(t, "reserved memory", c.ReservedMemory(first.Node), "0 B")
	equal(t, "the node of the real create", c.NodeOf(c.Create(line)), first.Node)
}

func TestExplainAgreesWithCreate(t *testing.T) {
	t.Parallel()
	c := variedCluster(t)
	for _, flags := range []string{
		"", "", "", "",
		"--name db -m 32g -v data:/data", "--cpus 8", "-e constraint:disk==~ssd", "-e affinity:container!=db",
		"--link db", "--network container:db", "-v data:/elsewhere", "-l shoal.strategy=binpack -m 1g",
		"-l shoal.spread=zone", "-l shoal.spread=zone", "-p 80:80", "-p 80:80", "-p 80:80",
	} {
		x := explained(t, c, flags+" busybox")
		equal(t, "the node for "+flags, c.NodeOf(c.Run("%s busybox sleep infinity", flags)), x.Node)
		equal(t, "the verdicts for "+flags, len(x.Nodes), 3)
	}
	for _, flags := range []string{
		"-p 80:80", "-m 100g", "-e constraint:zone==us-* --link db", "--platform linux/arm64", "--name db",
	} {
		equal(t, "the refusal of "+flags, explained(t, c, flags+" busybox").Refusal,
			c.TryCreate("%s busybox", flags).Get("message"))
	}
}

func TestExplainPrintsATable(t *testing.T) {
	t.Parallel()
	c := variedCluster(t)
	c.Run("-m 1g -e constraint:node==n1")
	for line, wants := range map[string][]string{
		"-d --rm --name web -m 2g -e constraint:zone==eu-* -e constraint:disk==~ssd busybox": {
			"web would go to n1 (strategy spread).\n", "\nDecided by soft expressions: n1 meets more of them than n2.\n",
			"NODE  soft-expressions  spread ", " LOST ON\n", "\nn3    fails constraint zone==eu-*\n",
			"Trace: computing predicates ",
		},
		"-m 32g -e constraint:zone!=eu-north busybox": {
			"busybox would be refused: " + noFit, "NODE  VERDICT\nn1    lacks memory",
		},
		"-l shoal.wait=soon busybox": {"shoal: label shoal.wait must be a length of time"},
		"--container absent":         {"shoal: No such container: absent"},
	} {
		stdout, stderr, _ := runExplain(t, c, line)
		for _, want := range wants {
			if !strings.Contains(stdout+stderr, want) {
				t.Errorf("explain %s did not say %q:\n%s%s", line, want, stdout, stderr)
			}
		}
	}
}

func TestExplainSaysWhichTierDecided(t *testing.T) {
	t.Parallel()
	c := gpuCluster(t, "4", "4")
	c.Run("-m 1g --gpus 1 -l shoal.group=db -e constraint:node==n1")
	for flags, want := range map[string]string{
		"-e constraint:node==n1":                 "No other node fits.",
		"-e constraint:node==~n1":                "Decided by soft expressions: n1 meets more of them than n2.",
		"-l shoal.group=db -l shoal.spread=node": "Decided by locality and spreading: n2 is the better place",
		"--gpus 1":                               "Decided by stranded GPUs: on n1 it leaves fewer GPUs",
		"":                                       "Decided by tie-break: n2 and n1 score about the same",
	} {
		x := explained(t, c, flags+" busybox")
		mentions(t, "the reason for "+flags, x.Reason, want)
		for _, v := range x.Nodes {
			for _, score := range v.Scores {
				if max(math.Abs(score.Value), score.Weight, v.Total) > 100 {
					t.Errorf("%s: want small numbers, got %+v", flags, v)
				}
			}
		}
	}
}

func TestExplainAMissingImage(t *testing.T) {
	t.Parallel()
	engines := rig.NewEngines(t, 2, simengine.Options{})
	engines[0].PreloadImages("built:1")
	c := rig.Manage(t, engines)
	x := explained(t, c, "-e constraint:node==n2 nginx")
	equal(t, "the node", x.Node, "n2")
	wantNote(t, x, "it would be pulled first")
	equal(t, "pulls", sum(c.Engines, func(e *rig.Engine) int { return e.Requests(simengine.ImagePull) }), 0)

	// No pull would fetch an image that was made on a node that is away.
	c.TakeDown(c.Engines[0])
	equal(t, "the refusal", explained(t, c, "built:1").Refusal, c.TryCreate("built:1").Is(503).Get("message"))
}

func TestExplainGPUs(t *testing.T) {
	t.Parallel()
	c := rig.Manage(t, []*rig.Engine{
		rig.NewEngine(t, simengine.Options{Name: "n1"}),
		rig.NewEngine(t, simengine.Options{Name: "n2", Labels: map[string]string{label.GPUs: "3"}}),
	})
	equal(t, "all GPUs", explained(t, c, "--gpus all busybox").GPUs, []string{"0", "1", "2"})
	equal(t, "the GPUs of a dry run", explained(t, c, "--gpus 1 busybox").GPUs, []string{"0"})
	c.Call(`POST /containers/create?name=job {"Image":"busybox","HostConfig":{"DeviceRequests":[{"Count":1,` +
		`"Capabilities":[["gpu"]]}]}}`).Is(201)

	for line, want := range map[string]string{
		"--container job":                   "n2 [0]",
		"--gpus 2 busybox":                  "n2 [1 2]",
		`--gpus "device=1,2" busybox`:       "n2 [1 2]",
		"--device nvidia.com/gpu=2 busybox": "n2 [2]",
		"--gpus device=0 busybox":           " []",
		"--gpus all busybox":                " []",
	} {
		x := explained(t, c, line)
		equal(t, line, fmt.Sprint(x.Node, " ", x.GPUs), want)
	}
	restartWith(c, 2)
	equal(t, "the GPUs of job, which does not compete with itself", explained(t, c, "--container job").GPUs, []string{"0"})
}

func TestExplainWaiting(t *testing.T) {
	t.Parallel()
	c := smallCluster(t, 1, "--max-waiting", "1")
	holder := c.Run("-m 1g")
	wantNote(t, explained(t, c, "-m 2g -l shoal.wait=5m busybox"),
		"would wait for room, for up to 5m0s (shoal.wait), as number 1")
	wantNote(t, explained(t, c, "-m 9g -l shoal.wait=5m busybox"), "would not wait")
	equal(t, "the notes without the label", explained(t, c, "-m 2g busybox").Notes, nil)
	c.Call("GET /shoal/v1/queue").Is(200).Has("#", "0")

	waiter := rig.InBackground(t, func() rig.Answer { return c.TryCreate("-m 2g -l shoal.wait=5m") })
	await.Equal(t, "creates that wait", "1", func() string { return c.Call("GET /shoal/v1/queue").Get("#") })
	wantNote(t, explained(t, c, "-m 1g -l shoal.wait=5m busybox"), "the queue is full")
	c.Remove(holder)
	waiter().Is(201)
}

// A create without the label is kept from one node only, and one with it from all.
func TestExplainYieldsToThoseThatWait(t *testing.T) {
	t.Parallel()
	c := smallCluster(t, 2)
	holder := c.Run("-m 1g")
	c.Run("-m 1g")
	waiter := rig.InBackground(t, func() rig.Answer { return c.TryCreate("-m 2g -l shoal.wait=5m") })
	await.Equal(t, "creates that wait", "1", func() string { return c.Call("GET /shoal/v1/queue").Get("#") })

	equal(t, "the nodes that fit without the label", explained(t, c, "-m 1g busybox").Fitting, 1)
	wantNote(t, explained(t, c, "-m 1g -l shoal.wait=5m busybox"), "as number 2 in the queue")
	c.Remove(holder)
	waiter().Is(201)
}

func TestExplainAContainer(t *testing.T) {
	t.Parallel()
	c := smallCluster(t, 8)
	const flags = "-m 2g -e constraint:node!=n1"
	foreseen := explained(t, c, flags+" busybox")
	id := c.Run("--name web " + flags)

	recorded := explained(t, c, "--container "+id[:12])
	equal(t, "the decision", fmt.Sprint(recorded.Container, " ", recorded.Node, " ", recorded.Recorded),
		"web "+c.NodeOf(id)+" true")
	equal(t, "its best verdicts", recorded.Nodes[:5], foreseen.Nodes[:5])
	stdout, _, _ := runExplain(t, c, "--container web")
	if !strings.Contains(stdout, "7 of 8 nodes fit. The record of the decision lists only 6.") {
		t.Errorf("nothing says that nodes are left out:\n%s", stdout)
	}

	restartWith(c, 8)
	anew := explained(t, c, "--container web")
	wantNote(t, anew, "web is on "+recorded.Node+". This manager has no record")
	equal(t, "whether it is recorded after a restart", anew.Recorded, false)
	equal(t, "the nodes that fit, with its own and without n1", anew.Fitting, 7)
}

func TestExplainAContainerMadeOnAnEngine(t *testing.T) {
	t.Parallel()
	c := variedCluster(t)
	direct := c.Engines[1].Direct()
	direct.Run("--name db")
	direct.Run("--name stray -m 40g -p 80:80 --link db:db")
	await.Equal(t, "the containers", 2, func() int { return len(c.List()) })

	x := explained(t, c, "--container stray")
	wantNote(t, x, "stray is on n2. This manager has no record")
	equal(t, "the node", x.Node, "n2")
	equal(t, "the nodes that fit", x.Fitting, 1)
}
