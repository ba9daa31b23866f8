package filter_test

import (
	"fmt"
	"log"

	"github.com/shoal-cluster/shoal/scheduler/filter"
	"github.com/shoal-cluster/shoal/scheduler/node"
)

// List everything that keeps a container off a node.
func Example() {
	filters, err := filter.Select(filter.Names())
	if err != nil {
		log.Fatal(err)
	}
	n := &node.Node{Health: 100, Capacity: node.Resources{Memory: 1 << 30}}
	req := &node.Request{
		Container: node.Container{Resources: node.Resources{Memory: 8 << 30}, Ports: []node.Port{{First: 80, Last: 80}}},
	}
	n.Add(&node.Container{Ports: req.Ports})

	for _, f := range filters {
		for _, rule := range f.Rules(req) {
			if !rule.Met(n) {
				fmt.Printf("%s: %s\n", f.Name, rule.Explain([]*node.Node{n}))
			}
		}
	}
	// Output:
	// port: has port 80/tcp in use
	// resources: lacks memory (want 8 GiB, most free 1 GiB)
}
