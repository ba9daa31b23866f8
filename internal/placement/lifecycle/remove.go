package lifecycle

import (
	"context"
	"strings"

	"github.com/docker/docker/api/types/filters"

	"github.com/shoal-cluster/shoal/internal/reschedule"
	"github.com/shoal-cluster/shoal/internal/resource/prune"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/label"
)

// Prune removes the stopped containers.
func (s *Service) Prune(ctx context.Context, args filters.Args) (prune.Report, error) {
	return prune.Across(s.Containers.Engines.All(), args, func(e *view.Engine, args filters.Args) (prune.Report, error) {
		args, selected := applyNodeLabel(args, e.Name())
		if !selected {
			return prune.Report{}, nil
		}
		report, err := prune.On(ctx, e, "/containers/prune", "ContainersDeleted", args)
		e.Mirror.Forget(report.Strings()...)
		return report, err
	})
}

// applyNodeLabel applies a prune's filters on the node label, which only the manager shows and no engine has.
// It returns the filters that are left for the engine, and whether the node is to be pruned at all.
func applyNodeLabel(args filters.Args, node string) (rest filters.Args, selected bool) {
	rest = args.Clone()
	for _, key := range []string{"label", "label!"} {
		for _, term := range args.Get(key) {
			name, value, hasValue := strings.Cut(term, "=")
			if name != label.Node {
				continue
			}
			rest.Del(key, term)
			switch holds := !hasValue || value == node; {
			case !holds && key == "label":
				return rest, false
			case !holds: // An engine keeps only the containers that meet every label! term.
				return prune.Without(rest, key), true
			}
		}
	}
	return rest, rest.Contains("label!") == args.Contains("label!")
}

// RemoveStranded removes the task of a name if its container was lost with its node or its engine, and reports
// whether there is such a task. No engine has the container, and the task would hold its name until it was placed.
func (s *Service) RemoveStranded(ctx context.Context, name string) (found bool, err error) {
	task, isTask := s.Store.Tasks.ByName(strings.TrimPrefix(name, "/"))
	if !isTask {
		return false, nil
	}
	e := s.Containers.Engines.ByID(task.NodeID)
	if e != nil && (!e.Healthy() || !reschedule.EngineReplaced(task, e) || e.Mirror.Container(task.ContainerID) != nil) {
		return false, nil
	}
	rescheduler := s.Rescheduler()
	if rescheduler == nil {
		return true, s.Leadership.NoQuorum()
	}
	return true, rescheduler.Abandon(ctx, task)
}
