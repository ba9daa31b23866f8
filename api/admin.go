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
	return writeValue(w, http.StatusOK, h.gate.List())
}

func (h adminHandlers) issueContext(w http.ResponseWriter, r *request) error {
	request, err := decodeJSON[report.ContextRequest](w, r)
	if err != nil {
		return err
	}
	trail.Name(r.Context(), request.Name)
	issued, err := h.gate.Issue(r.Context(), request)
	if err != nil {
		return err
	}
	return writeValue(w, http.StatusCreated, issued)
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
		if err != nil {
			return err
		}
		return writeValue(w, http.StatusOK, report.Rotation{Name: rotation})
	}
}

func (h adminHandlers) replaceSecrets(w http.ResponseWriter, r *request) error {
	replaced, err := h.secrets.Replace(r.Context(), r.query("ca"))
	if err != nil {
		return err
	}
	return writeValue(w, http.StatusOK, replaced)
}

// dumpStore serves the store's contents for a backup. They do not include the cluster's private keys.
func (h adminHandlers) dumpStore(w http.ResponseWriter, r *request) error {
	dump, err := h.store.Dump(r.Context())
	if err != nil {
		return err
	}
	return writeValue(w, http.StatusOK, dump)
}
