package strategy_test

import (
	"fmt"

	"github.com/shoal-cluster/shoal/scheduler/node"
	"github.com/shoal-cluster/shoal/scheduler/strategy"
)

func Example() {
	nodes := []*node.Node{
		{Name: "small", Capacity: node.Resources{NanoCPUs: 2e9, Memory: 2 << 30}},
		{Name: "large", Capacity: node.Resources{NanoCPUs: 4e9, Memory: 4 << 30}},
	}
	req := &node.Request{Container: node.Container{Resources: node.Resources{NanoCPUs: 1e9, Memory: 1 << 30}}}

	score := strategy.LeastRequested().Prepare(req, strategy.Field{All: nodes, Fitting: nodes})
	for _, n := range nodes {
		fmt.Println(n.Name, score(n))
	}
	// Output:
	// small 50
	// large 75
}
