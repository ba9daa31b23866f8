package filter

import (
	"math"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/shoal-cluster/shoal/scheduler/internal/nodetest"
	"github.com/shoal-cluster/shoal/scheduler/node"
)

const gib = 1 << 30

func TestSelect(t *testing.T) {
	wantNames := []string{"health", "port", "containerslots", "dependency", "affinity", "constraint", "whitelist"}
	if diff := cmp.Diff(wantNames, Names()); diff != "" {
		t.Errorf("Names (-want +got):\n%s", diff)
	}

	filters, err := Select([]string{"constraint", "health"})
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, f := range filters {
		got = append(got, f.Name)
	}
	wantOrder := []string{
		"constraint", "health", "availability", "platform", "apiversion", "requirements", "gpus", "gpus", "resources",
		"requirements",
	}
	if diff := cmp.Diff(wantOrder, got); diff != "" {
		t.Errorf("Select (-want +got):\n%s", diff)
	}

	const want = `unknown filter "ports": choose among ` +
		`health, port, containerslots, dependency, affinity, constraint, whitelist`
	if _, err := Select([]string{"ports"}); err == nil || err.Error() != want {
		t.Errorf("got %v, want %s", err, want)
	}
}

// testNode has 1 of 4 CPUs and 1 of 4 GiB free, and three containers.
func testNode() *node.Node {
	n := &node.Node{
		Name:       "n1",
		Labels:     map[string]string{"zone": "eu"},
		Platforms:  []node.Platform{{OS: "linux", Architecture: "amd64"}, {OS: "linux", Architecture: "arm64"}},
		APIVersion: "1.43",
		Health:     34,
		Capacity:   node.Resources{NanoCPUs: 4e9, Memory: 4 * gib},
	}
	n.Add(&node.Container{ID: "db-id", Name: "db", Resources: node.Resources{NanoCPUs: 3e9, Memory: 3 * gib}})
	n.Add(&node.Container{Name: "in-flight", Ports: []node.Port{{First: 80, Last: 80}}})
	n.Add(&node.Container{
		ID: "old-id", Name: "old", Resources: n.Capacity, Ports: []node.Port{{First: 81, Last: 81}}, Released: true,
	})
	return n
}

func wanting(nanoCPUs, memory int64) node.Request {
	return node.Request{Container: node.Container{Resources: node.Resources{NanoCPUs: nanoCPUs, Memory: memory}}}
}

func publishing(port uint16) node.Request {
	return node.Request{Container: node.Container{Ports: []node.Port{{First: port, Last: port}}}}
}

func wantingGPUs(gpus node.GPUs) node.Request {
	return node.Request{Container: node.Container{GPUs: gpus}}
}

// withGPUs gives a node three, of which device 0 is held.
func withGPUs(n *node.Node) {
	n.GPUs = []node.GPU{{Index: "0"}, {Index: "1"}, {Index: "2"}}
	n.Add(&node.Container{GPUs: node.GPUs{IDs: []string{"0"}}})
}

func withSlots(label string) func(*node.Node) {
	return func(n *node.Node) { n.Labels["containerslots"] = label }
}

func TestFilters(t *testing.T) {
	overbook := func(n *node.Node) { n.Capacity = node.Resources{NanoCPUs: 1e9, Memory: gib} }
	always, never := func(*node.Node) bool { return true }, func(*node.Node) bool { return false }

	for _, tc := range []struct {
		name    string
		change  func(*node.Node)
		req     node.Request
		refusal string
	}{
		{name: "failing but not failed"},
		{name: "unhealthy", change: func(n *node.Node) { n.Health = 0 }, refusal: "is unhealthy"},

		{name: "exact fit", req: wanting(1e9, gib)},
		{name: "too much memory", req: wanting(0, 8*gib), refusal: "lacks memory (want 8 GiB, most free 1 GiB)"},
		{name: "a byte too much", req: wanting(0, gib+1), refusal: "lacks memory (want 1.000000001 GiB, most free 1 GiB)"},
		{name: "no overflow", req: wanting(0, math.MaxInt64), refusal: "lacks memory (want 8 EiB, most free 1 GiB)"},
		{name: "too much CPU", req: wanting(1.25e9, 0), refusal: "lacks CPU (want 1.25, most free 1)"},
		{name: "overbooked, nothing wanted", change: overbook},
		{
			name: "overbooked", change: overbook, req: wanting(0, 100<<20),
			refusal: "lacks memory (want 100 MiB, most free 0 B)",
		},

		{name: "held port", req: publishing(80), refusal: "has port 80/tcp in use"},
		{name: "released port", req: publishing(81)},

		{name: "no GPU", req: wantingGPUs(node.GPUs{All: true}), refusal: "has no GPU"},
		{name: "enough GPUs", change: withGPUs, req: wantingGPUs(node.GPUs{Count: 2})},
		{
			name: "too few GPUs", change: withGPUs, req: wantingGPUs(node.GPUs{Count: 3}),
			refusal: "lacks free GPUs (want 3, most free 2)",
		},
		{
			name: "all GPUs", change: withGPUs, req: wantingGPUs(node.GPUs{All: true}),
			refusal: "lacks free GPUs (want all, most free 2)",
		},
		{name: "free device", change: withGPUs, req: wantingGPUs(node.GPUs{IDs: []string{"2"}})},
		{
			name: "held device", change: withGPUs, req: wantingGPUs(node.GPUs{IDs: []string{"0", "1"}}),
			refusal: "lacks free GPUs (want device 0,1, most free 2)",
		},
		{
			name: "device and count", change: withGPUs, req: wantingGPUs(node.GPUs{Count: 2, IDs: []string{"1"}}),
			refusal: "lacks free GPUs (want device 1 and 2 more, most free 2)",
		},

		{name: "a slot left", change: withSlots("4")},
		{name: "all containers take slots", change: withSlots("3"), refusal: "has no free container slot"},
		{name: "slots not a number", change: withSlots("few")},

		{name: "dependency by ID", req: node.Request{Dependencies: []node.Dependency{{Name: "db-", ID: "db-id"}}}},
		{name: "dependency in flight", req: node.Request{Dependencies: []node.Dependency{{Name: "in-flight"}}}},
		{
			name:    "dependency's namesake",
			req:     node.Request{Dependencies: []node.Dependency{{Name: "db", ID: "other"}}},
			refusal: "lacks container db",
		},

		{
			name:    "constraints",
			req:     node.Request{Constraints: nodetest.Expressions(t, "zone==eu", "disk==ssd")},
			refusal: "fails constraint disk==ssd",
		},
		{
			name:    "affinities",
			req:     node.Request{Affinities: nodetest.Expressions(t, "container==db", "container!=old")},
			refusal: "fails affinity container!=old",
		},
		{
			name:    "whitelists",
			req:     node.Request{Whitelists: nodetest.Expressions(t, "node==n1|n2", "node==n2|n3")},
			refusal: "fails whitelist node==n2|n3",
		},
		{
			name: "soft",
			req: node.Request{
				Constraints: nodetest.Expressions(t, "a==~b"),
				Affinities:  nodetest.Expressions(t, "a==~b"),
				Whitelists:  nodetest.Expressions(t, "a==~b"),
			},
		},

		{name: "second platform", req: node.Request{Platform: node.Platform{OS: "linux", Architecture: "arm64"}}},
		{name: "any architecture", req: node.Request{Platform: node.Platform{OS: "linux"}}},
		{name: "other OS", req: node.Request{Platform: node.Platform{OS: "windows"}}, refusal: "cannot run platform windows"},
		{
			name:    "other architecture",
			req:     node.Request{Platform: node.Platform{OS: "linux", Architecture: "s390x"}},
			refusal: "cannot run platform linux/s390x",
		},

		{name: "same API", req: node.Request{APIVersion: "1.43"}},
		{name: "versions are not decimals", req: node.Request{APIVersion: "1.5"}},
		{
			name:    "newer API",
			req:     node.Request{APIVersion: "1.44", APIFeature: "--health-start-interval"},
			refusal: "lacks API version 1.44 (needed for --health-start-interval)",
		},
		{
			name: "unknown API", change: func(n *node.Node) { n.APIVersion = "" }, req: node.Request{APIVersion: "1.24"},
			refusal: "lacks API version 1.24",
		},

		{name: "requirement met", req: node.Request{Requirements: []node.Requirement{{Unmet: "failed", Met: always}}}},
		{
			name:    "transient requirement unmet",
			req:     node.Request{Requirements: []node.Requirement{{Unmet: "is promised", Met: never, Transient: true}}},
			refusal: "is promised",
		},
		{
			name: "requirement unmet",
			req: node.Request{
				Requirements: []node.Requirement{{Unmet: "failed", Met: always}, {Unmet: "failed", Met: never}},
			},
			refusal: "failed",
		},
	} {
		t.Run(tc.name, func(t *testing.T) {
			n := testNode()
			if tc.change != nil {
				tc.change(n)
			}
			if got := firstRefusal(t, &tc.req, n); got != tc.refusal {
				t.Errorf("refusal is %q, want %q", got, tc.refusal)
			}
		})
	}
}

func firstRefusal(t *testing.T, req *node.Request, n *node.Node) string {
	t.Helper()
	filters, err := Select(Names())
	if err != nil {
		t.Fatal(err)
	}
	for _, f := range filters {
		for _, rule := range f.Rules(req) {
			if !rule.Met(n) {
				return rule.Explain([]*node.Node{n})
			}
		}
	}
	return ""
}
