package volumes

import (
	"context"
	"encoding/json"

	"github.com/docker/docker/api/types/filters"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/label"
	"github.com/shoal-cluster/shoal/internal/match"
	"github.com/shoal-cluster/shoal/internal/prune"
	"github.com/shoal-cluster/shoal/internal/rawjson"
)

// AllFilterSince is the API version from which a prune spares named volumes
// unless its filter "all" is set. An older engine takes all that the other
// filters allow, and does not mark the anonymous volumes of its containers.
const AllFilterSince = "1.42"

// Prune removes the unused local volumes of the healthy nodes: the anonymous
// ones, or with the filter "all" every one.
func (s *Service) Prune(ctx context.Context, args filters.Args) (prune.Report, error) {
	if err := args.Validate(match.Keys("all", "label", "label!", "node")); err != nil {
		return prune.Report{}, err
	}
	all, err := args.GetBoolOrDefault("all", false)
	if err != nil {
		return prune.Report{}, err
	}
	ctx = context.WithoutCancel(ctx)
	report, err := prune.Across(s.Engines.Healthy(), args, func(e *engine.Engine, args filters.Args) (prune.Report, error) {
		if s.Homes.HidesOn(e) { // an engine cannot be told to spare one volume
			return prune.Report{}, nil
		}
		if !e.Status().API.Has(AllFilterSince) {
			if args = prune.Without(args, "all"); !all {
				args.Add("label", label.AnonymousVolume)
			}
		}
		report, err := prune.On(ctx, e, "/volumes/prune", "VolumesDeleted", args)
		if err != nil {
			return report, err
		}
		return report, e.RefreshResources(ctx, engine.Volume)
	})
	if report.Deleted == nil {
		report.Deleted = []json.RawMessage{} // as an engine has it
	}
	if err != nil || args.Contains("node") {
		return report, err
	}
	for _, name := range s.Homes.Names() {
		pruned, err := s.pruneUnsettled(ctx, name, all, args)
		if err != nil {
			return report, err
		}
		if pruned {
			report.Deleted = append(report.Deleted, json.RawMessage(rawjson.Encode(name)))
		}
	}
	return report, nil
}

func (s *Service) pruneUnsettled(ctx context.Context, name string, all bool, args filters.Args) (bool, error) {
	defer s.Homes.Lock(name)()
	listed := s.listed(name)
	if len(listed) == 0 || listed[0].Engine != nil {
		return false, s.Homes.Record(ctx, name)
	}
	v := listed[0]
	if _, anonymous := v.Labels[label.AnonymousVolume]; !all && !anonymous || !isPlain(v) || !match.Labels(args, v.Labels) {
		return false, nil
	}
	return true, s.forget(ctx, name)
}
