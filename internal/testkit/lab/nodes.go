package lab

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/docker/docker/client"
)

// A Node is what `docker info` says of a member of the cluster.
type Node struct {
	Name, Addr string
	// Rows has the values as they are printed, by keys such as "Status" and "Reserved Memory".
	Rows map[string]string
}

// Nodes are in the order of `docker info`, which is by name.
type Nodes []Node

// ReadNodes asks a manager for its nodes.
func ReadNodes(ctx context.Context, manager client.SystemAPIClient) (Nodes, error) {
	info, err := manager.Info(ctx)
	if err != nil {
		return nil, err
	}
	return NodesIn(info.SystemStatus), nil
}

// NodesIn picks the nodes out of the status rows of `docker info`.
func NodesIn(rows [][2]string) (nodes Nodes) {
	for _, row := range rows {
		key, value := row[0], row[1]
		if field, ok := strings.CutPrefix(key, "  └ "); ok && len(nodes) > 0 {
			nodes[len(nodes)-1].Rows[field] = value
		} else if name, ok := strings.CutPrefix(key, " "); ok {
			nodes = append(nodes, Node{Name: name, Addr: value, Rows: map[string]string{}})
		}
	}
	return nodes
}

// Named returns the node of that name, or the zero Node.
func (nodes Nodes) Named(name string) Node {
	for _, n := range nodes {
		if n.Name == name {
			return n
		}
	}
	return Node{}
}

// CheckHealthy returns an error unless exactly so many nodes are healthy.
func (nodes Nodes) CheckHealthy(want int) error {
	others := slices.DeleteFunc(slices.Clone(nodes), func(n Node) bool { return n.Rows["Status"] == "Healthy" })
	if healthy := len(nodes) - len(others); healthy != want {
		return fmt.Errorf("%d nodes are Healthy, want %d; among the others: %v", healthy, want, others[:min(len(others), 3)])
	}
	return nil
}
