package api

import (
	"fmt"
	"net/http"
	"slices"

	"github.com/docker/docker/api/types/filters"

	"github.com/shoal-cluster/shoal/cluster"
	"github.com/shoal-cluster/shoal/internal/resource/prune"
	"github.com/shoal-cluster/shoal/internal/resource/reach"
	"github.com/shoal-cluster/shoal/internal/resource/volumes"
	"github.com/shoal-cluster/shoal/internal/view"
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
	if within := reach.Of(r.caller); within != nil {
		return p.cluster.Lifecycle.PruneWithin(r.Context(), args, within)
	}
	return p.cluster.Lifecycle.Prune(r.Context(), args)
}

func (p pruners) volumes(r *request, args filters.Args) (prune.Report, error) {
	if r.olderThan(volumes.AllFilterSince) {
		args.Add("all", "true") // Such a client expects named volumes to be pruned too.
	}
	if within := reach.Of(r.caller); within != nil {
		return p.cluster.Volumes.PruneWithin(r.Context(), args, within)
	}
	return p.cluster.Volumes.Prune(r.Context(), args)
}

func (p pruners) networks(r *request, args filters.Args) (prune.Report, error) {
	if within := reach.Of(r.caller); within != nil {
		return p.cluster.Networks.PruneWithin(r.Context(), args, within)
	}
	return p.cluster.Networks.Prune(r.Context(), args)
}

func (p pruners) images(r *request, args filters.Args) (prune.Report, error) {
	return p.cluster.Images.Remover.Prune(r.Context(), args, reach.Of(r.caller))
}

// buildCache prunes each node by itself, so a limit on space applies to each.
func (p pruners) buildCache(r *request, args filters.Args) (prune.Report, error) {
	within := reach.Of(r.caller)
	engines := slices.DeleteFunc(p.cluster.Engines.All(), func(e *view.Engine) bool { return !within.IsHome(e) })
	return prune.Across(engines, args, func(e *view.Engine, args filters.Args) (prune.Report, error) {
		return pruneCacheOn(r, e, args)
	})
}
