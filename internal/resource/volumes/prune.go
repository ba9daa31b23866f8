package volumes

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/filters"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/resource/prune"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/view/inventory"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/label"
)

// AllFilterSince is the API version from which a prune keeps named volumes unless the filter "all" is set. An
// older engine removes every volume that the other filters allow, and does not label the anonymous volumes of its
// containers.
const AllFilterSince = "1.42"

// Prune removes the unused local volumes: the anonymous ones, or with the filter "all" every one.
func (s *Service) Prune(ctx context.Context, args filters.Args) (prune.Report, error) {
	if err := args.Validate(inventory.FilterKeys("all", "label", "label!", "node", prune.Scope)); err != nil {
		return prune.Report{}, err
	}
	all, err := args.GetBoolOrDefault("all", false)
	if err != nil {
		return prune.Report{}, err
	}
	client, ctx := ctx, context.WithoutCancel(ctx)
	maySkip := args.Contains(prune.Scope)
	report, err := prune.Across(s.Engines.All(), args, func(e *view.Engine, args filters.Args) (prune.Report, error) {
		hold, err := prune.Exclude(client, s.Gate, e)
		if err != nil {
			return prune.Report{}, err
		}
		defer hold.Release()
		if s.Homes.HidesOn(e) { // An engine cannot be told to keep one volume.
			if maySkip {
				return prune.Report{}, nil
			}
			return prune.Report{}, fault.Conflict("node %s was not pruned, since a move to or from it was interrupted: "+
				"prune again when that has been cleared up, or pass over it with --filter %s=%s",
				e.Name(), prune.Scope, prune.Available)
		}
		if !e.Status().API.Has(AllFilterSince) {
			if args = prune.Without(args, "all"); !all {
				args.Add("label", label.AnonymousVolume)
			}
		}
		return s.pruneOn(ctx, e, args)
	})
	if report.Deleted == nil {
		report.Deleted = []json.RawMessage{} // An engine answers with an empty list, and not with null.
	}
	if errdefs.IsInvalidArgument(err) || args.Contains("node") {
		return report, err
	}
	for _, name := range s.Homes.Names() {
		pruned, failure := s.prunePending(ctx, name, all, args)
		if failure != nil {
			return report, errors.Join(err, failure)
		}
		if pruned {
			report.Deleted = slices.DeleteFunc(report.Deleted, func(entry json.RawMessage) bool {
				return strings.HasSuffix(gjson.ParseBytes(entry).Str, "/"+name) // a copy of a cache volume
			})
			report.Add(name)
		}
	}
	return report, err
}

// prunePending forgets a volume that is on no node, if the filters select it.
func (s *Service) prunePending(ctx context.Context, name string, all bool, args filters.Args) (bool, error) {
	if s.Homes.Home(name).Request == "" {
		return false, nil
	}
	unlock, err := s.Homes.Lock(ctx, name)
	if err != nil {
		return false, err
	}
	defer unlock()
	listed := s.listed(name)
	if len(listed) == 0 || listed[0].Engine != nil {
		return false, nil
	}
	v := listed[0]
	if isWholeCache(v) && (s.awaited(v) || len(s.enginesOf(v))+len(s.users(v)) > 0) {
		return false, nil
	}
	_, anonymous := v.Labels[label.AnonymousVolume]
	if !all && !anonymous || !isPlain(v) || !inventory.MatchLabels(args, v.Labels) {
		return false, nil
	}
	return true, s.forget(ctx, name)
}
