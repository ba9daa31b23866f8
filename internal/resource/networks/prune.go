package networks

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/docker/docker/api/types/filters"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/resource/prune"
	"github.com/shoal-cluster/shoal/internal/view/inventory"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// Prune removes the unused networks.
func (s *Service) Prune(ctx context.Context, args filters.Args) (prune.Report, error) {
	if err := args.Validate(inventory.FilterKeys("until", "label", "label!", "node", prune.Scope)); err != nil {
		return prune.Report{}, err
	}
	ctx = context.WithoutCancel(ctx)
	// These may be on several nodes, so one engine's report does not say that they are gone.
	roaming := map[string]*engine.Resource{}
	for _, name := range s.Homes.Names() {
		if found := s.named(name); len(found) == 1 && (isOverlay(found[0][0]) || s.movable(found[0][0])) {
			roaming[name] = found[0][0]
		}
	}
	report, err := prune.Across(s.Engines.All(), args, func(e *engine.Engine, args filters.Args) (prune.Report, error) {
		report, err := prune.On(ctx, e, "/networks/prune", "NetworksDeleted", args)
		if err != nil {
			return report, err
		}
		return report, e.RefreshResources(ctx, engine.Network)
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
	for _, name := range gone {
		report.Deleted = append(report.Deleted, json.RawMessage(rawjson.Encode(name)))
	}
	return report, err
}

// confirmPruned reports whether a network that one engine has pruned is gone from all. It is
// not if it has moved meanwhile to a node that had been pruned already.
func (s *Service) confirmPruned(ctx context.Context, n *engine.Resource) (bool, error) {
	unlock, err := s.Homes.Lock(ctx, n.Name)
	if err != nil {
		return false, err
	}
	defer unlock()
	if isOverlay(n) {
		return true, s.awaitGone(ctx, n)
	}
	return s.withID(n.Name, n.ID) == nil, nil
}
