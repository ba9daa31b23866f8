package networks

import (
	"context"
	"errors"
	"slices"

	"github.com/docker/docker/api/types/filters"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/resource/prune"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/view/inventory"
)

// Prune removes the unused networks.
func (s *Service) Prune(ctx context.Context, args filters.Args) (prune.Report, error) {
	if err := args.Validate(inventory.FilterKeys("until", "label", "label!", "node", prune.Scope)); err != nil {
		return prune.Report{}, err
	}
	ctx = context.WithoutCancel(ctx)
	// These networks may be on several nodes, so one engine's report does not prove that they are gone.
	roaming := map[string]*view.Resource{}
	for _, name := range s.homes.Names() {
		if found := s.index.named(name); len(found) == 1 && (isOverlay(found[0][0]) || s.index.movable(found[0][0])) {
			roaming[name] = found[0][0]
		}
	}
	report, err := prune.Across(s.engines.All(), args, func(e *view.Engine, args filters.Args) (prune.Report, error) {
		report, err := prune.Resources(ctx, e, engine.Network, args)
		if err != nil {
			return report, err
		}
		moved, err := pruneMoved(ctx, e, args)
		report.Add(moved...)
		return report, err
	})
	var gone []string
	for _, name := range report.Strings() {
		if n := roaming[name]; n == nil {
			gone = append(gone, name)
		} else if !slices.Contains(gone, name) {
			isGone, failure := s.confirmPruned(ctx, n)
			if err = errors.Join(err, failure); isGone {
				gone = append(gone, name)
			}
		}
	}
	report.Deleted = nil
	report.Add(gone...)
	return report, err
}

// pruneMoved removes the unused networks that e has kept from a prune only because it counts their age from their
// last move. The engine has accepted the filters.
func pruneMoved(ctx context.Context, e *view.Engine, args filters.Args) (removed []string, err error) {
	if !args.Contains("until") {
		return nil, nil
	}
	for _, n := range e.Mirror.Resources(engine.Network) {
		if n.ID == n.LocalID || engine.IsPredefinedNetwork(n.Name) || !prune.SelectsByAge(args, createdAt(n), n.Labels) {
			continue
		}
		if _, err := e.Fetch(ctx, removeCall(n)); err == nil {
			removed = append(removed, n.Name)
		} else if !engine.Refused(err) { // It refuses to remove a network that is in use.
			return removed, err
		}
	}
	return removed, e.Mirror.RefreshResources(ctx, engine.Network)
}

// confirmPruned reports whether a network that one engine has pruned is gone from all nodes. It may have moved in
// the meantime to a node that was already pruned.
func (s *Service) confirmPruned(ctx context.Context, n *view.Resource) (bool, error) {
	unlock, err := s.homes.Lock(ctx, n.Name)
	if err != nil {
		return false, err
	}
	defer unlock()
	if isOverlay(n) {
		return true, s.overlays.awaitGone(ctx, n)
	}
	return len(s.index.withID(n.Name, n.ID)) == 0, nil
}
