package node_test

import (
	"fmt"
	"log"

	"github.com/shoal-cluster/shoal/scheduler/node"
)

func Example() {
	n := &node.Node{Capacity: node.Resources{Memory: 4 << 30}, GPUs: []node.GPU{{Index: "0"}, {Index: "1"}}}
	n.Add(&node.Container{
		Name: "train-1", Resources: node.Resources{Memory: 3 << 30}, GPUs: node.GPUs{IDs: []string{"0"}},
	})

	beside, err := node.ParseExpression("container==train-*")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(beside, "is", n.MeetsAffinity(beside))
	fmt.Println("free GiB:", n.Free().Memory>>30)
	fmt.Println("next GPU:", n.Grant(node.GPUs{Count: 1}).IDs)
	// Output:
	// container==train-* is true
	// free GiB: 1
	// next GPU: [1]
}
