package prune

import (
	"context"
	"slices"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/filters"

	"github.com/shoal-cluster/shoal/internal/resource/reach"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/view/inventory"
	"github.com/shoal-cluster/shoal/internal/wire/fanout"
)

// AtHome has run prune the node of a confined caller, unless the filters leave that out.
func AtHome(
	ctx context.Context, home *view.Engine, args filters.Args, run func(context.Context, filters.Args) (Report, error),
) (Report, error) {
	if !view.Selected(args, home) {
		return Report{}, nil
	}
	args = Without(args, "node")
	args.Add("node", home.ID)
	return run(ctx, args)
}

// Within removes those of the unused things that the filters select, and that are within reach. An engine cannot be
// told to spare what is older than some time, so this stands in for its prune. Remove returns a thing's entry in the
// report. As on an engine, a thing that has come into use stays, and that is no error.
func Within(
	within *reach.Reach, unused []reach.Thing, args filters.Args, remove func(reach.Thing) (string, error),
) (report Report, err error) {
	for _, text := range args.Get("until") {
		if _, err := inventory.Until(text); err != nil {
			return report, err
		}
	}
	spared := func(t reach.Thing) bool {
		return !within.Has(t) || !inventory.MatchLabels(args, t.Labels) ||
			args.Contains("until") && !SelectsByAge(args, t.Created, t.Labels) ||
			args.Contains("node") && !slices.ContainsFunc(t.On, func(e *view.Engine) bool { return view.Selected(args, e) }) ||
			args.Contains(Scope) && slices.ContainsFunc(t.On, func(e *view.Engine) bool { return !e.Healthy() })
	}
	removed, err := fanout.Map(slices.DeleteFunc(unused, spared), view.Concurrency, func(t reach.Thing) (string, error) {
		entry, err := remove(t)
		switch {
		case err == nil:
			return entry, nil
		case errdefs.IsConflict(err), errdefs.IsPermissionDenied(err), errdefs.IsNotFound(err):
			return "", nil
		}
		return "", err
	})
	report.Add(slices.DeleteFunc(removed, func(entry string) bool { return entry == "" })...)
	return report, err
}
