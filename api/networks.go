package api

import (
	"context"
	"net/http"

	"github.com/docker/docker/api/types/filters"

	"github.com/shoal-cluster/shoal/cluster"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// networkHandlers serve /networks.
type networkHandlers struct {
	cluster *cluster.Cluster
}

func (h networkHandlers) list(w http.ResponseWriter, _ *request, args filters.Args) error {
	summaries, err := h.cluster.Networks.List(args)
	return writeJSON(w, http.StatusOK, rawjson.Array(summaries), err)
}

func (h networkHandlers) inspect(w http.ResponseWriter, r *request) error {
	document, err := h.cluster.Networks.Inspect(r.Context(), r.name(), r.call(""), presentation(h.cluster, r).Standpoint)
	return writeJSON(w, http.StatusOK, document, err)
}

func (h networkHandlers) remove(w http.ResponseWriter, r *request) error {
	return writeStatus(w, http.StatusNoContent, h.cluster.Networks.Remove(r.Context(), r.name()))
}

// connecting returns the handler of a connect or a disconnect, whose body names the container.
func connecting(change func(ctx context.Context, network string, body []byte, apiVersion string) error) handler {
	return reading(readJSON, func(_ http.ResponseWriter, r *request, body []byte) error {
		return change(r.Context(), r.name(), body, r.version)
	})
}
