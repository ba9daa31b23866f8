package api

import (
	"context"
	"net/http"

	"github.com/shoal-cluster/shoal/cluster"
	"github.com/shoal-cluster/shoal/internal/manager/access"
	"github.com/shoal-cluster/shoal/internal/observe/report"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/wire/trail"
)

// adminHandlers serve the commands that manage access to the cluster, and its backups.
type adminHandlers struct {
	secrets *cluster.Secrets
	store   *store.Store
	gate    *access.Gate
}

func (h adminHandlers) listContexts(w http.ResponseWriter, _ *request) error {
	return writeValue(w, http.StatusOK, h.gate.List(), nil)
}

func (h adminHandlers) issueContext(w http.ResponseWriter, r *request, wanted report.ContextRequest) error {
	trail.Name(r.Context(), wanted.Name)
	issued, err := h.gate.Issue(r.Context(), wanted)
	return writeValue(w, http.StatusCreated, issued, err)
}

func (h adminHandlers) revokeContext(w http.ResponseWriter, r *request) error {
	return writeStatus(w, http.StatusNoContent, h.gate.Revoke(r.Context(), r.name()))
}

func (h adminHandlers) reinstateContext(w http.ResponseWriter, r *request) error {
	return writeStatus(w, http.StatusNoContent, h.gate.Reinstate(r.Context(), r.name()))
}

// changingToken returns the handler of a route that changes the join token.
func changingToken(change func(ctx context.Context, ca string) (rotation string, err error)) handler {
	return func(w http.ResponseWriter, r *request) error {
		rotation, err := change(r.Context(), r.query("ca"))
		return writeValue(w, http.StatusOK, report.Rotation{Name: rotation}, err)
	}
}

func (h adminHandlers) replaceSecrets(w http.ResponseWriter, r *request) error {
	replaced, err := h.secrets.Replace(r.Context(), r.query("ca"))
	return writeValue(w, http.StatusOK, replaced, err)
}

// dumpStore serves the store's contents for a backup. They do not include the cluster's private keys.
func (h adminHandlers) dumpStore(w http.ResponseWriter, r *request) error {
	dump, err := h.store.Dump(r.Context())
	return writeValue(w, http.StatusOK, dump, err)
}
