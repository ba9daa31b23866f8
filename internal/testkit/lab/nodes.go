package deploy

import (
	"context"
	"fmt"
	"strings"

	"github.com/docker/docker/client"
)

// A Node is what `docker info` says of a member of the cluster.
type Node struct {
	Name, Addr, ID, Status, Error, Version string
	// These are as printed, such as "2 (1 Running, 0 Paused, 1 Stopped)" and "1 GiB / 4 GiB".
	Containers, ReservedMemory string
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
			nodes[len(nodes)-1].set(field, value)
		} else if name, ok := strings.CutPrefix(key, " "); ok {
			nodes = append(nodes, Node{Name: name, Addr: value})
		}
	}
	return nodes
}

func (n *Node) set(field, value string) {
	switch field {
	case "ID":
		n.ID = value
	case "Status":
		n.Status = value
	case "Containers":
		n.Containers = value
	case "Reserved Memory":
		n.ReservedMemory = value
	case "Error":
		n.Error = value
	case "ServerVersion":
		n.Version = value
	}
}

// CheckHealthy returns an error unless exactly so many nodes are healthy.
func (nodes Nodes) CheckHealthy(want int) error {
	healthy := 0
	for _, n := range nodes {
		if n.Status == "Healthy" {
			healthy++
		}
	}
	if healthy != want {
		return fmt.Errorf("%d nodes are healthy, want %d: %+v", healthy, want, nodes)
	}
	return nil
}
