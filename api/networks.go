package api

import (
	"context"
	"net/http"

	"github.com/docker/docker/api/types/filters"

	"github.com/shoal-cluster/shoal/internal/resource/networks"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// networkHandlers serve /networks.
type networkHandlers struct {
	networks *networks.Service
}

func (h networkHandlers) list(w http.ResponseWriter, _ *request, args filters.Args) error {
	summaries, err := h.networks.List(args)
	return writeJSON(w, http.StatusOK, rawjson.Array(summaries), err)
}

func (h networkHandlers) remove(w http.ResponseWriter, r *request) error {
	return writeStatus(w, http.StatusNoContent, h.networks.Remove(r.Context(), r.name()))
}

// connecting returns the handler of a connect or a disconnect, whose body names the container.
func connecting(change func(ctx context.Context, network string, body []byte, apiVersion string) error) handler {
	return reading(readJSON, func(_ http.ResponseWriter, r *request, body []byte) error {
		return change(r.Context(), r.name(), body, r.version)
	})
}
