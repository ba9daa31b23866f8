package cli

import (
	"encoding/json"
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

func TestSimulateTheExamples(t *testing.T) {
	const documented = `STRATEGY  NODES USED  BALANCE  PLACED  REFUSED  COMMONEST REASON
spread    8/8         0.88     35      2        nodes lack CPU (2)
binpack   6/8         0.68     37      0        -
random    8/8         0.69     37      0        -`
	got := succeed(t, "simulate", "--nodes", exampleNodes, "--workload", exampleWorkload)
	if !strings.HasSuffix(got, documented) {
		t.Errorf("got\n%s\nwant it to end\n%s", got, documented)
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
