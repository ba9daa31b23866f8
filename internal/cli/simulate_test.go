package cli

import (
	"encoding/json"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/shoal-cluster/shoal/internal/cli/simulate"
)

const (
	exampleNodes     = "../../examples/simulate/nodes.csv"
	exampleWorkload  = "../../examples/simulate/workload.csv"
	exampleScheduler = "../../examples/scheduler.yaml"
)

func TestSimulateGivesWhatTheManualShows(t *testing.T) {
	manual, err := os.ReadFile("../../docs/simulate.md")
	check(t, err)
	examples := regexp.MustCompile("(?s)\\$ shoal (simulate .*?)\n(.*?)\n```").FindAllStringSubmatch(string(manual), -1)
	if len(examples) == 0 {
		t.Fatal("the manual has no examples")
	}
	for _, example := range examples {
		got := succeed(t, strings.Fields(strings.ReplaceAll(example[1], "examples/", "../../examples/"))...)
		for excerpt := range strings.SplitSeq(example[2], "…\n") {
			if !strings.Contains(got, excerpt) {
				t.Errorf("%s gave\n%s\nwant it to have\n%s", example[1], got, excerpt)
			}
		}
	}
}

// Scripts read these names, so the test spells them out and does not borrow the type that writes them.
func TestSimulateNamesItsFiguresInJSON(t *testing.T) {
	out := succeed(t, "simulate", "--nodes", exampleNodes, "--workload", exampleWorkload, "--format", "json")
	for name := range strings.FieldsSeq(`Strategy Placed Refused Refusals Reason PeakSeconds NodesUsed Balance IdleGPUs
		Stranded NanoCPUs Memory Nodes Name Containers Reserved Capacity ReservedGPUs GPUs`) {
		if !strings.Contains(out, `"`+name+`":`) {
			t.Errorf("no field %s", name)
		}
	}
}

func TestSimulateOneStrategyAsJSON(t *testing.T) {
	var results []simulate.Result
	out := succeed(t, "simulate", "--strategy", "binpack", "--containers", "1", "--format", "json")
	check(t, json.Unmarshal([]byte(out), &results))
	if len(results) != 1 {
		t.Fatalf("got %+v", results)
	}
	if r := results[0]; r.Strategy != "binpack" || r.Placed != 1 || r.NodesUsed != 1 || len(r.Nodes) != 12 {
		t.Errorf("got %+v", r)
	}
}

func TestSimulateRepeatsItselfForASeed(t *testing.T) {
	first := succeed(t, "simulate", "--seed", "7")
	if succeed(t, "simulate", "--seed", "7") != first || succeed(t, "simulate", "--seed", "8") == first {
		t.Error("the seed does not decide the output")
	}
}

func TestSimulateWithASchedulerFile(t *testing.T) {
	p := start(t, "simulate", "--scheduler-config", exampleScheduler)
	p.wantSuccess(t)
	if !strings.Contains(p.stderr.String(), "calls no extenders") {
		t.Errorf("no word of the extenders in %q", &p.stderr)
	}
	if strings.TrimSpace(p.stdout.String()) == succeed(t, "simulate") {
		t.Error("the file's priorities changed nothing")
	}
}

func TestSimulateNamesWhatIsAtFault(t *testing.T) {
	for want, args := range map[string][]string{
		"--nodes: " + exampleWorkload + ":1: unknown column": {"--nodes", exampleWorkload},
		"--workload: open absent.csv":                        {"--workload", "absent.csv"},
		"--scheduler-config: " + exampleNodes + ":1: ":       {"--scheduler-config", exampleNodes},
		"which --workload replaces":                          {"--workload", exampleWorkload, "--containers", "5"},
		"--containers must be from 1":                        {"--containers", "-1"},
		"--overcommit must be":                               {"--overcommit", "NaN"},
		`--strategy: unknown strategy "tight"`:               {"--strategy", "spread,tight"},
		"--format":                                           {"--format", "xml"},
	} {
		start(t, slices.Concat([]string{"simulate"}, args)...).wantFailure(t, want)
	}
}
