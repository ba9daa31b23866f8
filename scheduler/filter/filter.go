// Package filter decides which nodes can take a container, and says why the
// others cannot. It does not rank nodes, keeps no state and does no I/O.
package filter

import (
	"fmt"
	"slices"
	"strings"

	"github.com/shoal-cluster/shoal/scheduler/node"
)

// A Filter is one kind of condition on a node.
type Filter struct {
	Name string

	// Transient is set if the verdict changes as other containers come and
	// go. Such a refusal is worth reporting only for a node that is otherwise
	// right.
	Transient bool

	// Rules does the work that depends on the request alone. It returns none
	// if the filter does not apply.
	Rules func(*node.Request) []Rule
}

// A Rule is one condition that one request sets.
type Rule struct {
	// Met runs for every node, so it should not allocate.
	Met func(*node.Node) bool

	// Key, if set, lets Met's verdict on a node be remembered until that node changes.
	// Rules of one filter that have the same Key must give the same verdicts.
	Key string

	// Explain describes one or more nodes that did not meet the rule, in
	// words that follow their count: "lack memory (want 8 GiB, most free 1 GiB)".
	Explain func(refused []*node.Node) string
}

// optional is in Classic Swarm's order, which docker info shows.
var optional = []Filter{
	{Name: "health", Rules: health},
	{Name: "port", Rules: port, Transient: true},
	{Name: "containerslots", Rules: containerSlots, Transient: true},
	{Name: "dependency", Rules: dependency},
	{Name: "affinity", Rules: affinity, Transient: true},
	{Name: "constraint", Rules: constraint},
	{Name: "whitelist", Rules: whitelist},
}

var alwaysOn = []Filter{
	{Name: "availability", Rules: availability},
	{Name: "platform", Rules: platform},
	{Name: "apiversion", Rules: apiVersion},
	{Name: "requirements", Rules: requirements(false)},
	{Name: "gpus", Rules: hasGPUs},
	{Name: "gpus", Rules: hasFreeGPUs, Transient: true},
	{Name: "resources", Rules: resources, Transient: true},
	{Name: "requirements", Rules: requirements(true), Transient: true},
}

// Names returns the names of the filters that can be switched on and off.
func Names() []string {
	names := make([]string, len(optional))
	for i, f := range optional {
		names[i] = f.Name
	}
	return names
}

// Select returns the named filters in the order given, followed by those that
// are always on: availability, platform, API version, requirements, GPUs and resources.
func Select(names []string) ([]Filter, error) {
	var selected []Filter
	for _, name := range names {
		i := slices.Index(Names(), name)
		if i < 0 {
			return nil, fmt.Errorf("unknown filter %q: choose among %s", name, strings.Join(Names(), ", "))
		}
		selected = append(selected, optional[i])
	}
	return append(selected, alwaysOn...), nil
}
