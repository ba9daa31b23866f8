package report

import "time"

// Status is the state of a cluster, as one manager sees it.
type Status struct {
	Managers []Manager `json:"managers"`
	Nodes    []Node    `json:"nodes"`
	Held     []Held    `json:"held"`
	Waiting  []Waiter  `json:"waiting"`
	Moves    []Moving  `json:"moves"`
}

// Moving is a move of containers and volumes that must be on one node.
type Moving struct {
	// Things has an entry such as "volume data" for each.
	Things []string `json:"things"`
	From   string   `json:"from"`
	To     string   `json:"to"`
	// Stage is empty for a move that is only planned.
	Stage Stage `json:"stage,omitempty"`
	// Bytes is how many there are to copy, without images. It is zero while a move is cleared up.
	Bytes  int64 `json:"bytes"`
	Copied int64 `json:"copied,omitempty"`
}

// Stage says how far a move has come.
type Stage string

// A move that is clearing up removes the originals, or the copies if it was interrupted.
const (
	Copying    Stage = "copying"
	ClearingUp Stage = "clearing"
)

// Manager is one of a cluster's managers.
type Manager struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	Addr string `json:"addr,omitempty"`
	// Role is primary, replica or joining.
	Role string `json:"role"`
	// Unreachable is set if the primary gets no answer from it.
	Unreachable bool `json:"unreachable,omitempty"`
}

// Node is one of a cluster's engines.
type Node struct {
	ID           string `json:"id"`
	Name         string `json:"name"`
	Addr         string `json:"addr"`
	State        string `json:"state"`
	Availability string `json:"availability"`
	Running      int    `json:"running"`
	Containers   int    `json:"containers"`
	Error        string `json:"error,omitempty"`
	// Failing is set while a Healthy node is passed over, as it fails to create or start containers.
	Failing bool `json:"failing,omitempty"`

	CPUs Usage `json:"cpus"`
	// Memory is in bytes.
	Memory Usage `json:"memory"`
	GPUs   Usage `json:"gpus"`

	Labels        map[string]string `json:"labels,omitempty"`
	EngineVersion string            `json:"engineVersion,omitempty"`
	AgentVersion  string            `json:"agentVersion,omitempty"`
}

// Usage is how much of one resource a node has, and how much of that is taken.
type Usage struct {
	// Capacity includes overcommit.
	Capacity float64 `json:"capacity"`
	Reserved float64 `json:"reserved"`
	// Used is what the whole host was lately measured to use. It is nil if that is not known.
	Used *float64 `json:"used,omitempty"`
}

// Held is a container that should have been moved off its node and has not been, or that could not be moved
// if its node were lost.
type Held struct {
	Container string `json:"container"`
	Node      string `json:"node"`
	Reason    string `json:"reason"`
}

// Container is a container, with what it takes from its node.
type Container struct {
	ID     string `json:"id"`
	Name   string `json:"name"`
	NodeID string `json:"nodeId"`
	Node   string `json:"node"`
	Image  string `json:"image"`
	// Project is its Compose project, if any.
	Project string `json:"project,omitempty"`
	// State is the engine's word, such as running.
	State   string    `json:"state"`
	Created time.Time `json:"created"`

	// CPUs, Memory (in bytes) and GPUs are what it reserves, unless it has Released them by exiting.
	CPUs     float64 `json:"cpus"`
	Memory   int64   `json:"memory"`
	GPUs     int     `json:"gpus"`
	Released bool    `json:"released,omitempty"`

	// Labels are left out of lists.
	Labels map[string]string `json:"labels,omitempty"`
}

// Waiter is a create that waits for room.
type Waiter struct {
	Name   string    `json:"name,omitempty"`
	Image  string    `json:"image"`
	Since  time.Time `json:"since"`
	Until  time.Time `json:"until"`
	Reason string    `json:"reason"`
}
