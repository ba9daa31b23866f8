// Package nodetest builds the scheduler's inputs for tests.
package nodetest

import (
	"strconv"
	"testing"

	"github.com/shoal-cluster/shoal/scheduler/node"
)

// Expressions parses constraints or affinities that are known to be well formed.
func Expressions(tb testing.TB, texts ...string) (expressions []node.Expression) {
	tb.Helper()
	for _, text := range texts {
		e, err := node.ParseExpression(text)
		if err != nil {
			tb.Fatal(err)
		}
		expressions = append(expressions, e)
	}
	return expressions
}

// Nodes returns equal, empty, healthy nodes named n1, n2 and so on. Each has 4 CPUs and 4 GiB.
func Nodes(count int) []*node.Node {
	nodes := make([]*node.Node, count)
	for i := range nodes {
		nodes[i] = &node.Node{
			Name:     "n" + strconv.Itoa(i+1),
			Labels:   map[string]string{},
			Health:   100,
			Capacity: node.Resources{NanoCPUs: 4e9, Memory: 4 << 30},
		}
	}
	return nodes
}

// GPUs returns so many devices, with the indexes 0, 1 and so on.
func GPUs(count int) (gpus []node.GPU) {
	for i := range count {
		gpus = append(gpus, node.GPU{Index: strconv.Itoa(i)})
	}
	return gpus
}
