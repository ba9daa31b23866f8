package lifecycle

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/docker/docker/api/types/filters"

	"github.com/shoal-cluster/shoal/internal/engine"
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
		return s.pruneOn(ctx, e, args)
	})
}

func (s *Service) pruneOn(ctx context.Context, e *view.Engine, args filters.Args) (prune.Report, error) {
	hold, err := prune.Exclude(ctx, s.Gate, e)
	if err != nil {
		return prune.Report{}, err
	}
	defer hold.Release()
	hidden := map[string]bool{}
	var moved []*view.Container
	for _, c := range e.Mirror.Containers() {
		hidden[c.ID] = s.Hidden.Hides(c) || c.Past() != nil && !s.isKnown(c)
		if c.Past() != nil && !hidden[c.ID] {
			moved = append(moved, c)
		}
	}
	report, err := prune.On(ctx, e, "/containers/prune", "ContainersDeleted", args)
	deleted := report.Strings()
	if err == nil {
		deleted = append(deleted, pruneByAge(ctx, moved, args)...)
	}
	e.Mirror.Forget(deleted...)
	report.Deleted = nil
	for _, id := range deleted {
		if !hidden[id] {
			report.Add(e.Mirror.IDs.Public(id))
		}
	}
	return report, err
}

// isKnown reports whether a copy is what clients mean by its ID. A replacement must first take over.
func (s *Service) isKnown(c *view.Container) bool {
	known := s.Containers.Inventory.Known(c.PublicID())
	return slices.ContainsFunc(known, func(other *view.Container) bool { return other.ID == c.ID })
}

// pruneByAge removes the copies that the filter "until" selects, but that their engine takes to be younger. It returns
// the engine's IDs of those that it has removed.
func pruneByAge(ctx context.Context, moved []*view.Container, args filters.Args) (ids []string) {
	for _, c := range moved {
		if c.State.Running() || !prune.SelectsByAge(args, c.Created, c.Labels) {
			continue
		}
		// The engine refuses if it has pruned the container itself, or the container has started since.
		if _, err := c.Engine.Fetch(ctx, engine.Call{Method: http.MethodDelete, Path: "/containers/" + c.ID}); err == nil {
			ids = append(ids, c.ID)
		}
	}
	return ids
}

// RemoveAnonymous removes the anonymous volumes of a container that is gone, if they have moved. Its engine knew them
// by name, and so has left them. As on an engine, one that cannot be removed stays.
func (s *Service) RemoveAnonymous(ctx context.Context, gone *view.Container) {
	for _, name := range gone.MovedVolumes() {
		if slices.Contains(gone.Volumes, name) && len(s.Containers.Inventory.Known(gone.PublicID())) == 0 {
			_ = s.Volumes.RemoveOrphan(context.WithoutCancel(ctx), name)
		}
	}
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
