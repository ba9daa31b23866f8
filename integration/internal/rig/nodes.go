package rig

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/testkit/await"
)

// The states of a node.
const (
	Pending   = "Pending"
	Healthy   = "Healthy"
	Unhealthy = "Unhealthy"
)

// A Node is one node's part of docker info.
type Node struct {
	Name, Addr string
	Rows       map[string]string // such as "Status" and "Reserved Memory"
}

// Nodes returns the nodes in the order of docker info.
func (c *Client) Nodes() []Node {
	c.t.Helper()
	var nodes []Node
	for _, row := range gjson.Get(c.Call("GET /info").Is(http.StatusOK).Body, "SystemStatus").Array() {
		key, value := row.Get("0").Str, row.Get("1").Str
		if detail, ok := strings.CutPrefix(key, "  └ "); ok {
			nodes[len(nodes)-1].Rows[detail] = value
		} else if name, ok := strings.CutPrefix(key, " "); ok {
			nodes = append(nodes, Node{Name: name, Addr: value, Rows: map[string]string{}})
		}
	}
	return nodes
}

// Node returns the node of that name, or the zero Node.
func (c *Client) Node(name string) Node {
	c.t.Helper()
	for _, node := range c.Nodes() {
		if node.Name == name {
			return node
		}
	}
	return Node{}
}

// ReservedMemory returns how much of a node's memory is spoken for, as in "1 GiB".
func (c *Client) ReservedMemory(node string) string {
	c.t.Helper()
	reserved, _, _ := strings.Cut(c.Node(node).Rows["Reserved Memory"], " / ")
	return reserved
}

// AwaitState waits until the node is in the state.
func (c *Client) AwaitState(node, state string) {
	c.t.Helper()
	await.Equal(c.t, "the state of "+node, state, func() string { return c.Node(node).Rows["Status"] })
}

// AwaitHealthy waits until exactly n nodes are Healthy.
func (c *Client) AwaitHealthy(n int) {
	c.t.Helper()
	await.NoError(c.t, func() error {
		healthy, others := 0, []Node{}
		for _, node := range c.Nodes() {
			if node.Rows["Status"] == Healthy {
				healthy++
			} else {
				others = append(others, node)
			}
		}
		if healthy != n {
			return fmt.Errorf("%d nodes are Healthy, want %d; among the others: %v", healthy, n, others[:min(len(others), 3)])
		}
		return nil
	})
}
