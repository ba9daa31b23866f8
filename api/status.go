package api

import (
	"context"
	"net/http"

	"github.com/shoal-cluster/shoal/internal/observe/report"
	"github.com/shoal-cluster/shoal/internal/observe/status"
	"github.com/shoal-cluster/shoal/internal/placement"
)

// statusHandlers serve what `shoal status`, `shoal ui` and `shoal doctor` show.
type statusHandlers struct {
	reporter *status.Reporter
	load     *placement.LoadMeter
	examine  func(context.Context) []report.Finding
}

func (h statusHandlers) summarize(w http.ResponseWriter, r *request) error {
	if r.flag("measure") {
		h.load.Measure(r.Context())
	}
	return writeValue(w, http.StatusOK, h.reporter.Status(), nil)
}

func (h statusHandlers) listContainers(w http.ResponseWriter, r *request) error {
	return writeValue(w, http.StatusOK, h.reporter.Search(r.params["node"], r.query("search")), nil)
}

func (h statusHandlers) describeContainer(w http.ResponseWriter, r *request) error {
	described, err := h.reporter.Container(r.name())
	return writeValue(w, http.StatusOK, described, err)
}

func (h statusHandlers) diagnose(w http.ResponseWriter, r *request) error {
	return writeValue(w, http.StatusOK, h.examine(r.Context()), nil)
}
