package api

import (
	"net/http"

	"github.com/shoal-cluster/shoal/internal/observe/report"
	"github.com/shoal-cluster/shoal/internal/observe/status"
	"github.com/shoal-cluster/shoal/internal/placement"
	"github.com/shoal-cluster/shoal/internal/reschedule"
)

// schedulingHandlers serve the commands that explain or change where containers run.
type schedulingHandlers struct {
	placer *placement.Placer
	status *status.Reporter
	runs   *reschedule.RunTracker
}

func (h schedulingHandlers) explain(w http.ResponseWriter, r *request) error {
	body, err := readJSON(w, r)
	if err != nil {
		return err
	}
	explanation, err := h.placer.Explain(r.Context(), body, createOptions(r))
	if err != nil {
		return err
	}
	return writeValue(w, http.StatusOK, explanation)
}

func (h schedulingHandlers) explainContainer(w http.ResponseWriter, r *request) error {
	explanation, err := h.placer.ExplainContainer(r.Context(), r.name())
	if err != nil {
		return err
	}
	return writeValue(w, http.StatusOK, explanation)
}

func (h schedulingHandlers) listWaiting(w http.ResponseWriter, _ *request) error {
	return writeValue(w, http.StatusOK, h.status.Waiting())
}

func (h schedulingHandlers) adopt(w http.ResponseWriter, r *request) error {
	warnings, err := h.placer.Tasks().Adopt(r.Context(), r.name())
	if err != nil {
		return err
	}
	return writeValue(w, http.StatusOK, report.Adoption{Warnings: append([]string{}, warnings...)})
}

func (h schedulingHandlers) planRebalance(w http.ResponseWriter, r *request) error {
	moves, err := h.placer.Tasks().PlanRebalance(r.Context())
	if err != nil {
		return err
	}
	return writeValue(w, http.StatusOK, moves)
}

func (h schedulingHandlers) move(w http.ResponseWriter, r *request) error {
	move, err := decodeJSON[report.Move](w, r)
	if err != nil {
		return err
	}
	return writeStatus(w, http.StatusNoContent, h.placer.Tasks().Move(r.Context(), move))
}

// lastRun tells the primary what this manager has seen of a reschedulable container's last run.
func (h schedulingHandlers) lastRun(w http.ResponseWriter, r *request) error {
	return writeValue(w, http.StatusOK, h.runs.LastRun(r.query("node"), r.vars["id"]))
}
