package api

import (
	"context"
	"fmt"
	"net/http"

	"github.com/docker/docker/api/types/filters"

	"github.com/shoal-cluster/shoal/cluster"
	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/placement/lifecycle"
	"github.com/shoal-cluster/shoal/internal/resource/prune"
	"github.com/shoal-cluster/shoal/internal/resource/reach"
	"github.com/shoal-cluster/shoal/internal/resource/volumes"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/view/inventory"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/human"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// pruning returns the handler of a prune route. Its response lists what was deleted under key.
func pruning(key string, run pruneFunc) handler {
	return reading(readFilters, func(w http.ResponseWriter, r *request, args filters.Args) error {
		for _, value := range args.Get(prune.Scope) {
			if value != prune.Available {
				return fault.Invalid("invalid filter '%s=%s': its only value is %s", prune.Scope, value, prune.Available)
			}
		}
		report, err := run(r, args)
		if err != nil && len(report.Deleted) > 0 {
			return fmt.Errorf("%w (deleted so far: %d, which freed %s)",
				err, len(report.Deleted), human.Bytes(int64(report.SpaceReclaimed)))
		}
		var document rawjson.Object
		document.Set(key, rawjson.Encode(report.Deleted))
		if key != "NetworksDeleted" { // Networks take no space.
			document.Set("SpaceReclaimed", rawjson.Encode(report.SpaceReclaimed))
		}
		return writeJSON(w, http.StatusOK, document.String(), err)
	})
}

// A pruneFunc prunes one kind of thing for the caller of a request.
type pruneFunc func(*request, filters.Args) (prune.Report, error)

// pruners have the pruneFunc of each kind. A confined caller prunes only what is within its reach.
type pruners struct {
	cluster *cluster.Cluster
}

func (p pruners) containers(r *request, args filters.Args) (prune.Report, error) {
	return p.split(r, args, p.cluster.Lifecycle.Prune, p.stopped, func(t reach.Thing) (string, error) {
		held, err := p.cluster.Lifecycle.Hold(r.Context(), t.Ref)
		if err != nil {
			return "", err
		}
		defer held.Release()
		resp, err := p.cluster.Lifecycle.Change(r.Context(), held.Container, lifecycle.Removes, func() (*http.Response, error) {
			return held.Engine.Do(r.Context(), engine.Call{Method: http.MethodDelete, Path: "/containers/" + held.ID})
		})
		if err != nil {
			return "", err
		}
		defer resp.Body.Close()
		if resp.StatusCode != http.StatusNoContent { // It has been started since.
			return "", nil
		}
		return t.Ref, nil
	})
}

func (p pruners) stopped() (things []reach.Thing) {
	all, _ := p.cluster.Containers.Inventory.List(inventory.Query{All: true}) // Only a filter can be wrong.
	for _, c := range all {
		if !c.State.Running() {
			things = append(things, reach.Container(c))
		}
	}
	return things
}

func (p pruners) volumes(r *request, args filters.Args) (prune.Report, error) {
	if r.olderThan(volumes.AllFilterSince) {
		args.Add("all", "true") // Such a client expects named volumes to be pruned too.
	}
	all, err := args.GetBoolOrDefault("all", false)
	if err != nil {
		return prune.Report{}, err
	}
	unused := func() []reach.Thing { return p.cluster.Volumes.Unused(all) }
	return p.split(r, args, p.cluster.Volumes.Prune, unused, func(t reach.Thing) (string, error) {
		return t.Ref, p.cluster.Volumes.Remove(r.Context(), t.Ref, false)
	})
}

// networks leaves nothing of a confined caller's prune to an engine, which could take overlay networks from all nodes.
func (p pruners) networks(r *request, args filters.Args) (prune.Report, error) {
	within := reach.Of(r.caller)
	if within == nil {
		return p.cluster.Networks.Prune(r.Context(), args)
	}
	if err := args.Validate(inventory.FilterKeys("until", "label", "label!", "node", prune.Scope)); err != nil {
		return prune.Report{}, err
	}
	return prune.Within(within, p.cluster.Networks.Unused(), args, func(t reach.Thing) (string, error) {
		return t.Name, p.cluster.Networks.Remove(r.Context(), t.Ref)
	})
}

func (p pruners) images(r *request, args filters.Args) (prune.Report, error) {
	return p.cluster.Images.Remover.Prune(r.Context(), args, reach.Of(r.caller))
}

// buildCache prunes that of every node. A limit on space applies to each node separately.
func (p pruners) buildCache(r *request, args filters.Args) (prune.Report, error) {
	run := func(_ context.Context, args filters.Args) (prune.Report, error) {
		return prune.Across(p.cluster.Engines.All(), args, func(e *view.Engine, args filters.Args) (prune.Report, error) {
			return pruneCacheOn(r, e, args)
		})
	}
	return p.split(r, args, run, func() []reach.Thing { return nil }, nil)
}

// split has run prune the whole cluster, or else a confined caller's own node. What that caller can reach elsewhere is
// then removed one by one.
func (p pruners) split(
	r *request, args filters.Args, run func(context.Context, filters.Args) (prune.Report, error),
	unused func() []reach.Thing, remove func(reach.Thing) (string, error),
) (prune.Report, error) {
	within := reach.Of(r.caller)
	if within == nil {
		return run(r.Context(), args)
	}
	home, err := homeOf(p.cluster, r.caller.Container)
	if err != nil {
		return prune.Report{}, err
	}
	report, err := prune.AtHome(r.Context(), home, args, run)
	if err != nil {
		return report, err
	}
	elsewhere, err := prune.Within(within, unused(), args, remove)
	report.Deleted = append(report.Deleted, elsewhere.Deleted...)
	return report, err
}
