// Package strategy ranks nodes that already fit. It never refuses one and does
// no I/O.
//
// Each way of ranking is a [Priority]. A strategy is a priority that can be
// chosen by name as the main one.
package strategy

import (
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/shoal-cluster/shoal/scheduler/node"
)

const maxScore = 100

// A Priority is one opinion on where containers belong.
type Priority struct {
	Name string

	// Prepare does the work that is the same for every node. It returns nil if the
	// priority has no opinion on this request.
	Prepare func(*node.Request, Field) Scorer

	// Key, if set, lets a node's score be remembered until that node changes. Requests
	// that have the same key must get the same scores, whatever the other nodes are like.
	Key func(*node.Request) string
}

// A Field is the nodes of one decision, for priorities that rank a node against the
// others. It is valid until the decision is made.
type Field struct {
	All     []*node.Node
	Fitting []*node.Node // those that will be scored; never empty
	// DryRun asks a priority that keeps state to leave it as it is.
	DryRun bool
}

// A Scorer rates a node for one request, from 0 to 100; higher is better. It
// runs for every node that fits, on one goroutine, and should not allocate.
type Scorer func(*node.Node) float64

// Names returns the names of the strategies.
func Names() []string { return []string{"spread", "binpack", "random"} }

// ByName returns one of the strategies that [Names] lists. It accepts Classic
// Swarm's "binpacking" for binpack.
func ByName(name string) (Priority, error) {
	switch name {
	case "spread":
		return Priority{Name: "spread", Prepare: spread, Key: byResources}, nil
	case "binpack", "binpacking":
		return Priority{Name: "binpack", Prepare: binpack, Key: byResources}, nil
	case "random":
		return Random(rand.Uint64()), nil
	default:
		return Priority{}, fmt.Errorf("unknown strategy %q: choose one of %s", name, strings.Join(Names(), ", "))
	}
}
