package api

import (
	"cmp"
	"context"
	"net/http"

	"github.com/docker/docker/api/types/filters"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/cluster"
	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/fanout"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// networkHandlers serve /networks.
type networkHandlers struct {
	cluster *cluster.Cluster
}

func (h networkHandlers) list(w http.ResponseWriter, r *request, args filters.Args) error {
	summaries, err := h.cluster.Networks.List(args)
	if err == nil && r.olderThan("1.28") { // Such a list has each network's containers, which only the engines know.
		from := presentation(h.cluster, r).Standpoint
		summaries, err = fanout.Map(summaries, view.Concurrency, func(summary string) (string, error) {
			// A network whose node does not answer is listed without containers.
			call := engine.Call{Version: r.version}
			inspected, _ := h.cluster.Networks.Inspect(r.Context(), gjson.Get(summary, "Id").Str, call, from)
			entry := rawjson.From(gjson.Parse(summary))
			entry.Set("Containers", cmp.Or(gjson.Get(inspected, "Containers").Raw, "{}"))
			return entry.String(), nil
		})
	}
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
