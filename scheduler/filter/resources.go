package filter

import (
	"fmt"
	"strconv"

	"github.com/shoal-cluster/shoal/internal/wire/human"
	"github.com/shoal-cluster/shoal/scheduler/node"
)

// resources wants room for the memory and CPU that are asked for. What is not
// asked for is not checked, so even an overbooked node takes a container that
// reserves nothing.
func resources(req *node.Request) []Rule {
	var rules []Rule
	if want := req.Resources.Memory; want > 0 {
		rules = append(rules, Rule{
			Key: "memory " + strconv.FormatInt(want, 10),
			Met: func(n *node.Node) bool { return want <= freeMemory(n) },
			Explain: func(refused []*node.Node) string {
				wanted, free := formatSizes(want, most(freeMemory, refused))
				return shortage(refused, "memory", wanted, free)
			},
		})
	}
	if want := req.Resources.NanoCPUs; want > 0 {
		rules = append(rules, Rule{
			Key: "CPU " + strconv.FormatInt(want, 10),
			Met: func(n *node.Node) bool { return want <= freeCPU(n) },
			Explain: func(refused []*node.Node) string {
				return shortage(refused, "CPU", human.CPUs(want), human.CPUs(most(freeCPU, refused)))
			},
		})
	}
	return rules
}

func freeMemory(n *node.Node) int64 { return n.Free().Memory }

func freeCPU(n *node.Node) int64 { return n.Free().NanoCPUs }

// most returns the largest amount that is free on any of the nodes, or zero if
// all are overbooked.
func most(free func(*node.Node) int64, nodes []*node.Node) int64 {
	var largest int64
	for _, n := range nodes {
		largest = max(largest, free(n))
	}
	return largest
}

func shortage(refused []*node.Node, resource, wanted, free string) string {
	return fmt.Sprintf("%s %s (want %s, most free %s)", agree(refused, "lacks", "lack"), resource, wanted, free)
}
