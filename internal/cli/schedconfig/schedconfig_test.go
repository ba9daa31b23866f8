package schedconfig

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/shoal-cluster/shoal/scheduler"
	"github.com/shoal-cluster/shoal/scheduler/extender"
	"github.com/shoal-cluster/shoal/scheduler/strategy"
)

const example = "../../../examples/scheduler.yaml"

// anExtender begins a second extender on line 3, and leaves line 5 for one more of its keys.
const anExtender = `extenders:
- {urlPrefix: 'https://first.test', filterVerb: f}
- urlPrefix: https://second.test
  filterVerb: f
`

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func load(t *testing.T, dir, content string) (scheduler.Config, error) {
	t.Helper()
	path := filepath.Join(dir, "s.yaml")
	check(t, os.WriteFile(path, []byte(content), 0o600))
	return Load(path, scheduler.Config{Strategy: "binpack"})
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), "s.yaml:"+want) {
		t.Errorf("got %v\nwant s.yaml:%s", err, want)
	}
}

func weighted(name string, weight float64) scheduler.WeightedPriority {
	return scheduler.WeightedPriority{Priority: strategy.Priority{Name: name}, Weight: weight}
}

func TestExampleHoweverItIsSaved(t *testing.T) {
	data, err := os.ReadFile(example)
	check(t, err)
	clean := string(data)
	want := scheduler.Config{
		Strategy: "binpack",
		Priorities: []scheduler.WeightedPriority{
			weighted("strategy", 2), weighted("balanced-allocation", 1), weighted("image-locality", 0.5),
		},
		PercentageOfNodesToScore: 50,
		Extenders: []extender.Config{{
			URLPrefix: "http://127.0.0.1:8888", FilterVerb: "filter", PrioritizeVerb: "prioritize",
			Weight: 5, HTTPTimeout: 2 * time.Second, Ignorable: true, ManagedResources: []string{"nvidia.com/gpu"},
		}},
	}
	for name, content := range map[string]string{
		"clean":       clean,
		"CRLF":        strings.ReplaceAll(clean, "\n", "\r\n"),
		"BOM":         "\ufeff" + clean,
		"UTF-16":      "\xff\xfe" + strings.Join(strings.Split(clean, ""), "\x00") + "\x00",
		"blank lines": strings.ReplaceAll(clean, "\n", "\n\n"),
		"markers":     "---\n" + clean + "---\n",
		"empty verbs": clean + "    bindVerb: ''\n    preemptVerb:\n    enableHTTPS: false\n    tlsConfig: {}\n",
	} {
		t.Run(name, func(t *testing.T) {
			got, err := load(t, t.TempDir(), content)
			check(t, err)
			if diff := cmp.Diff(want, got); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestEmptyFileChangesNothing(t *testing.T) {
	for _, content := range []string{"", "\ufeff\r\n", "# later\n", "---\n", "priorities:\nextenders: []\n"} {
		got, err := load(t, t.TempDir(), content)
		if diff := cmp.Diff(scheduler.Config{Strategy: "binpack"}, got); err != nil || diff != "" {
			t.Errorf("%q: %v (-want +got):\n%s", content, err, diff)
		}
	}
}

func TestPrioritiesAreLaidOverTheDefaults(t *testing.T) {
	config, err := load(t, t.TempDir(), `priorities:
- {name: soft-expressions, weight: 0}
- {name: topology-spread, weight: &ten 010}
- {name: least-requested, weight: *ten}
- {name: measured-load}`)
	check(t, err)
	s, err := scheduler.New(config)
	check(t, err)
	got := map[string]float64{}
	for _, p := range s.Priorities() {
		got[p.Name] = p.Weight
	}
	want := map[string]float64{
		"health": 1, "memory-pressure": 1, "preferred-nodes": 4, "uncontested-ports": 2, "gpu-packing": 1, "strategy": 1,
		"topology-spread": 10, "least-requested": 10, "measured-load": 1,
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestErrorsNameTheLineAndTheFix(t *testing.T) {
	for _, c := range []struct{ content, want string }{
		{"\npriority: []", "2: field priority not found"},
		{"- name: strategy", "1: cannot unmarshal !!seq into schedconfig.file"},
		{"priorities:\n\npriorities:", `3: mapping key "priorities" already defined at line 1`},
		{"priorities:\n---\nextenders:", "3: not valid YAML: a second document"},
		{"```yaml\npriorities:", "1: not valid YAML: found character that cannot start any token"},
		{"priorities:\n  - name: strategy\n  - name: a\n weight: 2\n\n", "4: not valid YAML: did not find expected key"},
		{
			"priorities:\n\n\t- name: strategy",
			"3: not valid YAML: found character that cannot start any token; line 3 has a tab",
		},
		{
			"priorities:\n  - name:\u00a0strategy\n    weight: 2",
			"3: not valid YAML: mapping values are not allowed in this context; line 2 has a tab or a no-break space",
		},
		{"\n\npriorities: *all\n\n", "3: not valid YAML: unknown anchor"},
		{"percentageOfNodesToScore: 50%", `1: percentageOfNodesToScore is "50%": want a whole number from 0 to 100`},
		{"percentageOfNodesToScore: 0.5", `1: percentageOfNodesToScore is "0.5"`},
		{"percentageOfNodesToScore: 101", "1: the percentage of nodes to score is 101: want 0 to 100"},

		{"priorities:\n  strategy: 2", "2: cannot unmarshal !!map into schedconfig.priorityList"},
		{"priorities:\n- strategy", "2: cannot unmarshal !!str `strategy` into schedconfig.priority"},
		{"priorities:\n- weight: 2", "2: a priority has no name"},
		{"priorities:\n- weight: 2\n  name: least", `2: unknown priority "least": choose among health, memory-pressure, `},
		{"priorities:\n- name: binpack", "2: binpack is a strategy"},
		{"priorities:\n- name: strategy\n- name: strategy", "3: priority strategy is given twice"},
		{"priorities:\n- name: strategy\n  weigth: 2", "3: field weigth not found"},
		{"priorities:\n- name: strategy\n  weight: -1", "2: priority strategy has weight -1: want 0 to 1000000"},
		{"priorities:\n- name: strategy\n  weight: NaN", "2: priority strategy has weight NaN"},
		{"priorities:\n- name: strategy\n  weight: 1,5", `2: weight is "1,5": want a number`},
		{"priorities:\n- name: strategy\n  weight:", `2: weight is "": want a number`},

		{"extenders:\n- filterVerb: f\n  urlPrefix: localhost:80", "2: an extender's URL prefix must be http://"},
		{"extenders:\n- urlPrefix: http://x.test", "2: extender x.test has neither a filter verb nor a prioritize verb"},
		{"extenders:\n- urlPrefix: http://x.test\n  enableHTTPS: true", "2: enableHTTPS is true, but urlPrefix does not"},
		{
			"extenders:\n- urlPrefix: http://x.test\n  filterVerb: f\n  tlsConfig: {insecure: true}",
			"2: extender x.test has TLS settings",
		},
		{
			anExtender + "- {urlPrefix: 'https://first.test', filterVerb: f}",
			"5: an extender with this urlPrefix and these verbs is given twice",
		},
		{anExtender + "  bindVerb: bind", "3: Shoal does not call bindVerb or preemptVerb"},
		{anExtender + "  preemptVerb: preempt", "3: Shoal does not call bindVerb or preemptVerb"},
		{anExtender + "  prioritizeVerb: [p]", "5: cannot unmarshal !!seq into string"},
		{anExtender + "  weight: 0", "3: weight is 0: want a positive number"},
		{anExtender + "  weight: -1", "3: extender second.test has weight -1"},
		{anExtender + "  weight: 1e9", "3: extender second.test has weight 1e+09"},
		{anExtender + "  httpTimeout: 30", "5: cannot unmarshal !!int `30` into time.Duration"},
		{anExtender + "  httpTimeout: 0s", "3: httpTimeout is 0s: want a positive duration"},
		{anExtender + "  ignorable: maybe", "5: cannot unmarshal !!str `maybe` into bool"},
		{anExtender + "  tlsConfig: {cafile: x}", "5: field cafile not found"},
		{anExtender + "  managedResources: [{name: gpu}]", `3: unknown resource "gpu": choose among cpu, memory, nvidia`},
		{anExtender + "  managedResources: [{name: cpu}, {name: cpu}]", "3: resource cpu is given twice"},
		{
			anExtender + "  managedResources: [{name: cpu, ignoredByScheduler: true}]",
			"3: Shoal always checks that a node has enough cpu",
		},
	} {
		_, err := load(t, t.TempDir(), c.content)
		wantError(t, err, c.want)
	}
}
