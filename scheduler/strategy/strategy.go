// Package strategy ranks nodes that already fit. It never refuses one and does
// no I/O.
//
// Each way of ranking is a [Priority]. A strategy is a priority that can be
// chosen by name as the main one.
package strategy

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"

	"github.com/shoal-cluster/shoal/scheduler/node"
)

const maxScore = 100

// A Priority is one opinion on where containers belong.
type Priority struct {
	Name string
	// Tier says when its scores are looked at. The zero value means [WeightedSum].
	Tier Tier

	// Prepare does the work that is the same for every node. It returns nil if the
	// priority has no opinion on this request.
	Prepare func(*node.Request, Field) Scorer

	// Tolerance, if set, says how far below the best a score still counts as the best, so that noise decides nothing.
	// The best is among the nodes that the earlier tiers leave in the lead.
	Tolerance func(*node.Request) float64
	// Then are on whenever this priority is, to break the ties that it leaves. Their tier is [TieBreak]
	// unless they name another.
	Then []Priority

	// Key, if set, lets a node's score be remembered until that node changes. It is called after Prepare. Requests
	// that have the same key must get the same scores, whatever the other nodes are like.
	Key func(*node.Request) string
	// Observe, if set, is told of each request once, after the decision on it. Calls may be concurrent.
	Observe func(*node.Request)
}

// A Field is the nodes of one decision, for priorities that rank a node against the
// others. It is valid until the decision is made.
type Field struct {
	All     []*node.Node
	Fitting []*node.Node // those that will be scored; never empty
	// DryRun asks a priority that keeps state to leave it as it is.
	DryRun bool
}

// A Scorer rates a node for one request. Higher is better, and any finite number will do: weights are easiest to
// choose for scores from 0 to 100, which the built-in priorities of the weighted sum give.
// It runs for every node that fits, on one goroutine, and should not allocate.
type Scorer func(*node.Node) float64

// Names returns the names of the built-in strategies.
func Names() []string { return []string{"spread", "binpack", "random"} }

// Canonical returns the name that a strategy goes by. Classic Swarm also called binpack "binpacking".
func Canonical(name string) string {
	if name == "binpacking" {
		return "binpack"
	}
	return name
}

// ByName returns one of the strategies that [Names] lists.
func ByName(name string) (Priority, error) {
	switch Canonical(name) {
	case "spread":
		return spread(), nil
	case "binpack":
		return binpack(), nil
	case "random":
		return Random(rand.Uint64()), nil
	default:
		return Priority{}, fmt.Errorf("unknown strategy %q: choose one of %s", name, strings.Join(Names(), ", "))
	}
}

// byResources is the key of a priority that depends only on what a request reserves.
func byResources(req *node.Request) string {
	return strconv.FormatInt(req.Resources.NanoCPUs, 10) + " " + strconv.FormatInt(req.Resources.Memory, 10)
}

// byNodeAlone is the key of a priority that scores a node the same for every request.
func byNodeAlone(*node.Request) string { return "" }

// unlimited reports whether a request reserves neither CPU nor memory.
func unlimited(req *node.Request) bool { return req.Resources == node.Resources{} }

func reserves(req *node.Request) bool { return !unlimited(req) }

// onlyIf returns p, with no opinion on a request to which it does not apply.
func onlyIf(applies func(*node.Request) bool, p Priority) Priority {
	prepare := p.Prepare
	p.Prepare = func(req *node.Request, field Field) Scorer {
		if !applies(req) {
			return nil
		}
		return prepare(req, field)
	}
	return p
}
