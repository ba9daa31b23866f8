package api

import (
	"context"
	"net/http"

	"github.com/docker/docker/api/types/filters"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/resource/prune"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
)

// spaceLimitsVersion renamed keep-storage to reserved-space, and added two more limits.
const spaceLimitsVersion = "1.48"

// pruneBuildCache prunes every node. A limit on space applies to each.
func (s *server) pruneBuildCache(w http.ResponseWriter, r *http.Request) error {
	return pruning("CachesDeleted", func(_ context.Context, args filters.Args) (prune.Report, error) {
		return prune.Across(s.cluster.AllEngines(), args, func(e *engine.Engine, args filters.Args) (prune.Report, error) {
			return pruneCacheOn(r, e, args)
		})
	})(w, r)
}

func pruneCacheOn(r *http.Request, e *engine.Engine, args filters.Args) (prune.Report, error) {
	params := r.URL.Query()
	// An older engine would ignore the newer limits, and delete what was to be kept.
	if !e.Status().API.Has(spaceLimitsVersion) {
		if flag(r, "max-used-space") || flag(r, "min-free-space") {
			return prune.Report{}, fault.NotImplemented("node %s was not pruned: its engine has no limit but reserved-space", e.Name())
		}
		if flag(r, "reserved-space") {
			params.Set("keep-storage", params.Get("reserved-space"))
		}
	}
	return prune.OnWith(r.Context(), e, r.URL.Path, "CachesDeleted", args, params)
}
