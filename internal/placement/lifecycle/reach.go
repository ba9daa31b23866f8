package lifecycle

import (
	"context"
	"net/http"
	"net/url"

	"github.com/docker/docker/api/types/filters"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/resource/prune"
	"github.com/shoal-cluster/shoal/internal/resource/reach"
	"github.com/shoal-cluster/shoal/internal/view/inventory"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
)

// PruneWithin is Prune for a confined caller.
func (s *Service) PruneWithin(ctx context.Context, args filters.Args, within *reach.Reach) (prune.Report, error) {
	all, _ := s.Containers.Inventory.List(inventory.Query{All: true}) // Only a filter can be wrong.
	var stopped []reach.Thing
	for _, c := range all {
		if !c.State.Running() {
			stopped = append(stopped, reach.Container(c))
		}
	}
	things, err := prune.Select(within, stopped, args, "until")
	if err != nil {
		return prune.Report{}, err
	}
	return prune.Each(things, func(t reach.Thing) (string, int64, error) {
		size, err := s.removeStopped(ctx, t.Ref)
		return t.Ref, size, err
	})
}

// removeStopped removes a container unless it runs, and returns the size of its files.
func (s *Service) removeStopped(ctx context.Context, ref string) (int64, error) {
	held, err := s.Hold(ctx, ref)
	if err != nil {
		return 0, err
	}
	defer held.Release()
	path := "/containers/" + held.ID
	// The size is only for the report, so a failure to measure keeps nothing.
	measured, _ := held.Engine.FetchObject(ctx, engine.Call{Path: path + "/json", Query: url.Values{"size": {"1"}}})
	resp, err := s.Change(ctx, held.Container, Removes, func() (*http.Response, error) {
		return held.Engine.Do(ctx, engine.Call{Method: http.MethodDelete, Path: path})
	})
	if err != nil {
		return 0, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusNoContent {
		return 0, fault.Conflict("container %s was not removed", held.Name)
	}
	return measured.Get("SizeRw").Int(), nil
}
