package placement

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/placement/ledger"
	"github.com/shoal-cluster/shoal/internal/placement/move"
	"github.com/shoal-cluster/shoal/internal/placement/spec"
	"github.com/shoal-cluster/shoal/internal/resource/images/catalog"
	"github.com/shoal-cluster/shoal/internal/resource/locality"
	"github.com/shoal-cluster/shoal/internal/resource/reach"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/label"
	"github.com/shoal-cluster/shoal/scheduler/node"
)

// This file makes the copy of a container that moves. That is a create like any other, but for what it leaves out:
// the things that come along, and the room of a container that has exited.

// optionsToCopy returns the options with which a copy is created.
func (p *Placer) optionsToCopy(ctx context.Context, wish Wish, b *move.Bundle, c *move.Container) (Options, error) {
	held := catalog.HeldBy(b.From, c.ImageID)
	if held == nil {
		return Options{}, fault.Conflict("its node no longer has its image")
	}
	r := &replacement{
		original: ledger.Original{Ref: RefOf(c.Container), SwarmID: cmp.Or(c.Labels[label.SwarmID], c.ID)},
		image:    p.config.Images.Catalog.Key(held), past: c.Past, bundle: b, asked: wish.target != nil,
		released: DescribeContainer(c.Container, p.config.Rules).Reservation.Released && !wish.starts(c.Container),
	}
	if r.passport.HostAccess = c.HasHostAccess(); c.Passport != nil {
		r.passport = *c.Passport
	}
	if within := reach.From(ctx); within != nil && within.IsHome(b.From) && c.HasHostAccess() {
		return Options{}, within.Refuse("cannot take a container that has access to its host to another node")
	}
	if r.passport.Tied && !r.asked {
		return Options{}, fault.Conflict("it was given access to its host through the Docker socket of a container there")
	}
	return Options{Name: c.Name, Platform: held.Platform.String(), APIVersion: engine.MaxAPIVersion, replaces: r}, nil
}

// requestOfCopy returns what the scheduler would be asked about a copy.
func (p *Placer) requestOfCopy(
	ctx context.Context, wish Wish, b *move.Bundle, c *move.Container,
) (node.Request, error) {
	options, err := p.optionsToCopy(ctx, wish, b, c)
	if err != nil {
		return node.Request{}, err
	}
	options.dryRun = true
	state := &retryState{}
	req, err := p.reader.read(c.Copy.Request, options, state)
	if err != nil {
		return node.Request{}, err
	}
	n, err := p.finder.find(ctx, req, p.Scheduler(), state)
	if err != nil {
		return node.Request{}, err
	}
	survey := p.config.Pins.Survey(n.locality)
	defer survey.End()
	err = p.chooser.restrict(&n.Order, survey.Located)
	return requireImage(n.Request, req.image, p.config.Engines), err
}

func (p *Placer) createCopy(
	ctx context.Context, wish Wish, b *move.Bundle, c *move.Container, target *view.Engine,
) (*view.Container, error) {
	options, err := p.optionsToCopy(ctx, wish, b, c)
	if err != nil {
		return nil, err
	}
	options.replaces.requireNode(target)
	made, err := p.createReplacement(ctx, c.Copy.Request, options)
	if err != nil || c.Copy.Leave == "" {
		return made, err
	}
	call := engine.Call{Method: http.MethodPost, Path: "/networks/" + c.Copy.Leave + "/disconnect"}
	_, err = target.Fetch(ctx, call.WithJSON(fmt.Sprintf(`{"Container":%q}`, made.ID)))
	return made, err
}

// free takes out the needs for things that come along with a bundle.
func (n *needs) free(b *move.Bundle) {
	subjects := b.Things().Subjects()
	n.locality = slices.DeleteFunc(n.locality, func(need locality.Need) bool {
		return slices.Contains(subjects, need.Subject)
	})
}

// withoutCompanions returns the affinities, but for those to containers that will come along.
func withoutCompanions(affinities []node.Expression, coming []*view.Container) []node.Expression {
	return slices.DeleteFunc(slices.Clone(affinities), func(affinity node.Expression) bool {
		ref, isCompanion := spec.Companion(affinity.String())
		return isCompanion && slices.ContainsFunc(coming, func(c *view.Container) bool { return c.IsCalled(ref) })
	})
}

// rememberedBy returns a request that has the expressions in a volume's record.
func rememberedBy(home store.Home) (node.Request, error) {
	return parseExpressions(spec.Directives{Constraints: home.Constraints, Whitelists: home.Whitelists})
}

// forgetUnmet drops from a volume's record what the node that a user has chosen for it does not meet.
func (p *Placer) forgetUnmet(home *store.Home, e *view.Engine) {
	unmet := func(one store.Home) bool {
		r, err := rememberedBy(one)
		return err != nil || len(allowed(p.config.Ledger, &r, []*view.Engine{e})) == 0
	}
	home.Constraints = slices.DeleteFunc(slices.Clone(home.Constraints), func(text string) bool {
		return unmet(store.Home{Constraints: []string{text}})
	})
	home.Whitelists = slices.DeleteFunc(slices.Clone(home.Whitelists), func(text string) bool {
		return unmet(store.Home{Whitelists: []string{text}})
	})
}
