package api

import (
	"context"
	"net/http"

	"github.com/docker/docker/api/types/filters"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/resource/volumes"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
	"github.com/shoal-cluster/shoal/internal/wire/trail"
)

// volumeHandlers serve /volumes.
type volumeHandlers struct {
	volumes *volumes.Service
}

func (h volumeHandlers) list(w http.ResponseWriter, _ *request, args filters.Args) error {
	summaries, err := h.volumes.List(args)
	return writeJSON(w, http.StatusOK, `{"Volumes":`+rawjson.Array(summaries)+`,"Warnings":null}`, err)
}

// creating returns the handler of a route that creates the volume or the network that its body describes.
func creating(create func(context.Context, []byte) (string, error)) handler {
	return reading(readStored, func(w http.ResponseWriter, r *request, body []byte) error {
		trail.Name(r.Context(), gjson.GetBytes(body, "Name").Str)
		answer, err := create(r.Context(), body)
		return writeJSON(w, http.StatusCreated, answer, err)
	})
}

func (h volumeHandlers) inspect(w http.ResponseWriter, r *request) error {
	document, err := h.volumes.Inspect(r.Context(), r.name())
	return writeJSON(w, http.StatusOK, document, err)
}

func (h volumeHandlers) remove(w http.ResponseWriter, r *request) error {
	return writeStatus(w, http.StatusNoContent, h.volumes.Remove(r.Context(), r.name(), r.flag("force")))
}
