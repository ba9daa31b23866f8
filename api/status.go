package api

import (
	"net/http"

	"github.com/shoal-cluster/shoal/cluster"
)

// statusHandlers serve what `shoal status`, `shoal ui` and `shoal doctor` show.
type statusHandlers struct {
	cluster *cluster.Cluster
}

func (h statusHandlers) summarize(w http.ResponseWriter, r *request) error {
	if r.flag("measure") {
		h.cluster.MeasureLoad(r.Context())
	}
	return writeValue(w, http.StatusOK, h.cluster.Status())
}

func (h statusHandlers) listContainers(w http.ResponseWriter, r *request) error {
	return writeValue(w, http.StatusOK, h.cluster.Holdings(r.params["node"], r.query("search")))
}

func (h statusHandlers) describeContainer(w http.ResponseWriter, r *request) error {
	holding, err := h.cluster.Holding(r.name())
	if err != nil {
		return err
	}
	return writeValue(w, http.StatusOK, holding)
}

func (h statusHandlers) diagnose(w http.ResponseWriter, r *request) error {
	return writeValue(w, http.StatusOK, h.cluster.Diagnose(r.Context()))
}
