package api

import (
	"context"
	"net/http"

	"github.com/docker/docker/pkg/jsonmessage"

	"github.com/shoal-cluster/shoal/internal/observe/report"
	"github.com/shoal-cluster/shoal/internal/observe/status"
	"github.com/shoal-cluster/shoal/internal/placement"
	"github.com/shoal-cluster/shoal/internal/reschedule"
	"github.com/shoal-cluster/shoal/internal/resource/images"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// schedulingHandlers serve the commands that explain or change where containers run.
type schedulingHandlers struct {
	placer *placement.Placer
	status *status.Reporter
	runs   *reschedule.RunTracker
}

func (h schedulingHandlers) explain(w http.ResponseWriter, r *request, body []byte) error {
	explanation, err := h.placer.Explain(r.Context(), body, createOptions(r))
	return writeValue(w, http.StatusOK, explanation, err)
}

func (h schedulingHandlers) explainContainer(w http.ResponseWriter, r *request) error {
	explanation, err := h.placer.ExplainContainer(r.Context(), r.name())
	return writeValue(w, http.StatusOK, explanation, err)
}

func (h schedulingHandlers) listWaiting(w http.ResponseWriter, _ *request) error {
	return writeValue(w, http.StatusOK, h.status.Waiting(), nil)
}

func (h schedulingHandlers) adopt(w http.ResponseWriter, r *request) error {
	warnings, err := h.placer.Tasks().Adopt(r.Context(), r.name())
	return writeValue(w, http.StatusOK, report.Adoption{Warnings: append([]string{}, warnings...)}, err)
}

func (h schedulingHandlers) planRebalance(w http.ResponseWriter, r *request) error {
	moves, err := h.placer.Tasks().PlanRebalance(r.Context())
	return writeValue(w, http.StatusOK, moves, err)
}

func (h schedulingHandlers) move(w http.ResponseWriter, r *request, move report.Move) error {
	return writeStatus(w, http.StatusNoContent, h.placer.Tasks().Move(r.Context(), move))
}

// moving returns the handler of a route that takes a volume or a container to another node.
func moving(move func(ctx context.Context, ref, node string, progress placement.Progress) error) handler {
	return func(w http.ResponseWriter, r *request) error {
		node := r.query("node")
		if node == "" {
			return fault.Invalid("the parameter node must name the node to move to")
		}
		return streamProgress(w, func(send images.Progress) error {
			return move(r.Context(), r.name(), node, func(message jsonmessage.JSONMessage) {
				_ = send(rawjson.Encode(message)) // If the client has gone, the context ends.
			})
		})
	}
}

// lastRun tells the primary what this manager has seen of a reschedulable container's last run.
func (h schedulingHandlers) lastRun(w http.ResponseWriter, r *request) error {
	return writeValue(w, http.StatusOK, h.runs.LastRun(r.query("node"), r.vars["id"]), nil)
}
