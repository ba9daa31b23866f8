package api

import (
	"context"
	"net/http"

	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/versions"
	"github.com/gorilla/mux"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/resource/prune"
	"github.com/shoal-cluster/shoal/internal/resource/volumes"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
	"github.com/shoal-cluster/shoal/internal/wire/trail"
)

func (s *server) listVolumes(w http.ResponseWriter, r *http.Request) error {
	args, err := filtersOf(r)
	if err != nil {
		return err
	}
	summaries, err := s.cluster.Volumes().List(args)
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, `{"Volumes":`+rawjson.Array(summaries)+`,"Warnings":null}`)
}

// creating serves a route that makes what its body describes.
func creating(create func(context.Context, []byte) (string, error)) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		body, err := readStored(w, r)
		if err != nil {
			return err
		}
		trail.Name(r.Context(), gjson.GetBytes(body, "Name").Str)
		answer, err := create(r.Context(), body)
		if err != nil {
			return err
		}
		return writeJSON(w, http.StatusCreated, answer)
	}
}

func (s *server) inspectVolume(w http.ResponseWriter, r *http.Request) error {
	document, err := s.cluster.Volumes().Inspect(r.Context(), mux.Vars(r)["name"])
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, document)
}

func (s *server) removeVolume(w http.ResponseWriter, r *http.Request) error {
	if err := s.cluster.Volumes().Remove(r.Context(), mux.Vars(r)["name"], flag(r, "force")); err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}

func (s *server) pruneVolumes(w http.ResponseWriter, r *http.Request) error {
	return pruning("VolumesDeleted", func(ctx context.Context, args filters.Args) (prune.Report, error) {
		if versions.LessThan(apiVersion(r), volumes.AllFilterSince) {
			args.Add("all", "true") // which is what a client of that age means
		}
		return s.cluster.Volumes().Prune(ctx, args)
	})(w, r)
}
