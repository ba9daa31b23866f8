package rig

import (
	"encoding/json"
	"net/http"
	"strings"

	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/lab"
)

// The states of a node.
const (
	Pending   = "Pending"
	Healthy   = "Healthy"
	Unhealthy = "Unhealthy"
)

// systemStatus returns the rows that a manager adds to docker info.
func (c *Client) systemStatus() [][2]string {
	c.t.Helper()
	var info struct{ SystemStatus [][2]string }
	Check(c.t, json.Unmarshal([]byte(c.Call("GET /info").Is(http.StatusOK).Body), &info))
	return info.SystemStatus
}

// Nodes returns the nodes in the order of docker info.
func (c *Client) Nodes() lab.Nodes {
	c.t.Helper()
	return lab.NodesIn(c.systemStatus())
}

// Node returns the node of that name, or the zero Node.
func (c *Client) Node(name string) lab.Node {
	c.t.Helper()
	return c.Nodes().Named(name)
}

// ReservedMemory returns how much of a node's memory is reserved, as in "1 GiB".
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
	await.NoError(c.t, func() error { return c.Nodes().CheckHealthy(n) })
}
