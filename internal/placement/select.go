package placement

import (
	"cmp"
	"context"
	"strings"

	"github.com/shoal-cluster/shoal/internal/placement/ledger"
	"github.com/shoal-cluster/shoal/internal/placement/spec"
	"github.com/shoal-cluster/shoal/internal/resource/locality"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
)

// Select returns the engines that meet the directives' hard expressions, however unhealthy or full they are.
// It fails if there is none.
func (p *Placer) Select(directives spec.Directives) ([]*view.Engine, error) {
	r, err := parseExpressions(directives)
	if err = cmp.Or(checkWhitelists(directives, p.config.Rules), err); err != nil {
		return nil, err
	}
	engines := allowed(p.config.Ledger, &r, p.config.Engines.All())
	if len(engines) == 0 {
		asked := cmp.Or(strings.Join(directives.Expressions(), ", "), "the request")
		return nil, fault.Unavailable("no node of the cluster meets %s", asked)
	}
	return engines, nil
}

// ChooseBuilder returns the engine for a build that has directives and a network: the usual one, if that will
// do as well as any. It provides the network there, and returns the name that the engine knows it by.
func (p *Placer) ChooseBuilder(
	ctx context.Context, directives spec.Directives, network string, usual *view.Engine,
) (*view.Engine, string, error) {
	r, err := parseExpressions(directives)
	if err = cmp.Or(checkWhitelists(directives, p.config.Rules), err); err != nil {
		return nil, "", err
	}
	r.Preferred = map[string]bool{usual.ID: true}
	n := &needs{Order: ledger.Order{Request: r, Scheduler: p.Scheduler()}}
	if need, name, err := p.config.Networks.Need(network); err == nil { // Any other is for the engine to judge.
		n.locality, network = []locality.Need{need}, name
	}
	chosen, err := p.chooser.choose(ctx, n, pinNeeds)
	if err != nil {
		return nil, "", err
	}
	defer chosen.unpin()
	return chosen.engine, network, locality.Provide(ctx, n.locality, chosen.engine)
}
