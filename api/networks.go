package api

import (
	"context"
	"net/http"

	"github.com/shoal-cluster/shoal/internal/resource/networks"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// networkHandlers serve /networks.
type networkHandlers struct {
	networks *networks.Service
}

func (h networkHandlers) list(w http.ResponseWriter, r *request) error {
	args, err := r.filters()
	if err != nil {
		return err
	}
	summaries, err := h.networks.List(args)
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, rawjson.Array(summaries))
}

func (h networkHandlers) inspect(w http.ResponseWriter, r *request) error {
	document, err := h.networks.Inspect(r.Context(), r.name(), r.call(""))
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, document)
}

func (h networkHandlers) remove(w http.ResponseWriter, r *request) error {
	return writeStatus(w, http.StatusNoContent, h.networks.Remove(r.Context(), r.name()))
}

// connecting returns the handler of a connect or a disconnect, whose body names the container.
func connecting(change func(ctx context.Context, network string, body []byte, apiVersion string) error) handler {
	return func(w http.ResponseWriter, r *request) error {
		body, err := readJSON(w, r)
		if err != nil {
			return err
		}
		return change(r.Context(), r.name(), body, r.version)
	}
}
