package prune

import (
	"slices"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/filters"

	"github.com/shoal-cluster/shoal/internal/resource/reach"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/view/inventory"
	"github.com/shoal-cluster/shoal/internal/wire/fanout"
)

// An engine cannot be told what to spare, so a confined caller's prune picks its things here, and removes each.

// Select returns those of the unused things that are within reach, and that the filters select. Keys are the filters
// that the route has besides those of every prune.
func Select(within *reach.Reach, unused []reach.Thing, args filters.Args, keys ...string) ([]reach.Thing, error) {
	if err := args.Validate(inventory.FilterKeys(append(keys, "label", "label!", "node", Scope)...)); err != nil {
		return nil, err
	}
	for _, text := range args.Get("until") {
		if _, err := inventory.Until(text); err != nil {
			return nil, err
		}
	}
	onSelectedNode := func(e *view.Engine) bool { return view.Selected(args, e) }
	away := func(e *view.Engine) bool { return !e.Healthy() }
	return slices.DeleteFunc(unused, func(t reach.Thing) bool {
		return !within.Has(t) || !inventory.MatchLabels(args, t.Labels) ||
			args.Contains("until") && !SelectsByAge(args, t.Created, t.Labels) ||
			args.Contains("node") && !slices.ContainsFunc(t.On, onSelectedNode) ||
			args.Contains(Scope) && slices.ContainsFunc(t.On, away)
	}), nil
}

// Each removes things. Remove returns a thing's entry in the report, and its size. As on an engine, a thing that
// has come into use stays, and that is no error.
func Each(things []reach.Thing, remove func(reach.Thing) (entry string, size int64, err error)) (Report, error) {
	reports, err := fanout.Map(things, view.Concurrency, func(t reach.Thing) (one Report, _ error) {
		switch entry, size, err := remove(t); {
		case err == nil:
			one.Add(entry)
			one.SpaceReclaimed = uint64(max(size, 0))
		case !errdefs.IsConflict(err) && !errdefs.IsPermissionDenied(err) && !errdefs.IsNotFound(err):
			return one, err
		}
		return one, nil
	})
	return sum(reports), err
}
