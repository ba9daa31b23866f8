package cluster

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/placement/spec"
	"github.com/shoal-cluster/shoal/internal/resource/locality"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/scheduler/node"
)

// Select returns the engines that meet the directives' hard expressions, healthy
// or not, and however full. It fails if there is none.
func (c *Cluster) Select(directives spec.Directives) ([]*engine.Engine, error) {
	req, err := c.readDirectives(directives)
	if err != nil {
		return nil, err
	}
	engines := c.ledger.allowed(req, c.engines.All())
	if len(engines) == 0 {
		return nil, fault.Unavailable("no node of the cluster meets %s", cmp.Or(strings.Join(directives.Expressions(), ", "), "the request"))
	}
	return engines, nil
}

// Choose returns the engine that a container with nothing but the directives and
// a network would be placed on: usual, if that will do as well as any. It readies
// the network there, and returns the name that the engine knows it by.
func (c *Cluster) Choose(ctx context.Context, directives spec.Directives, network string, usual *engine.Engine) (*engine.Engine, string, error) {
	req, err := c.readDirectives(directives)
	if err != nil {
		return nil, "", err
	}
	var ties []locality.Need
	if t, name, err := c.networks.Need(network); err == nil { // any other is for the engine to judge
		ties, network = []locality.Need{t}, name
	}
	req.Preferred = map[string]bool{usual.ID: true}
	var chosen *engine.Engine
	b := c.newBid()
	unpin, err := c.decideTied(ctx, b, ties, func(located []locality.Located) (_ *engine.Engine, err error) {
		tied := *req
		if err := c.honour(&tied, located, false); err != nil {
			return nil, err
		}
		chosen, err = c.ledger.consider(b, tied)
		return chosen, err
	})
	if err != nil {
		return nil, "", err
	}
	defer unpin()
	return chosen, network, locality.Provide(ctx, ties, chosen)
}

// allowed returns those of the engines that a request's hard expressions and
// dependencies allow. Unlike fitting, that does not change with load or health.
func (l *ledger) allowed(req *node.Request, engines []*engine.Engine) []*engine.Engine {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(engines), func(e *engine.Engine) bool {
		a := l.accounts[e.ID]
		if a == nil { // nothing but its name is known of it
			a = &account{node: &node.Node{ID: e.ID, Name: e.Name()}}
		}
		n := a.node
		return n.Name == "" ||
			breaks(req.Constraints, n.MeetsConstraint) || breaks(req.Affinities, n.MeetsAffinity) || breaks(req.Whitelists, n.MeetsWhitelist) ||
			slices.ContainsFunc(req.Dependencies, func(d node.Dependency) bool { return !n.Holds(d) })
	})
}

func breaks(expressions []node.Expression, meets func(node.Expression) bool) bool {
	return slices.ContainsFunc(expressions, func(e node.Expression) bool { return !e.Soft() && !meets(e) })
}
