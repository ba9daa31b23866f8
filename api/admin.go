package api

import (
	"context"
	"net/http"

	"github.com/gorilla/mux"

	"github.com/shoal-cluster/shoal/internal/observe/report"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
	"github.com/shoal-cluster/shoal/internal/wire/trail"
)

// accessRoutes need only the store, so that access can be taken away while engines hang.
func (s *server) accessRoutes() []route {
	return []route{
		{get, "/shoal/v1/contexts", s.atPrimary(view, s.listContexts)},
		{post, "/shoal/v1/contexts", s.atPrimary(quorum, s.issueContext)},
		{del, "/shoal/v1/contexts/{name}", s.atPrimary(quorum, s.revokeContext)},
		{post, "/shoal/v1/contexts/{name}/reinstate", s.atPrimary(quorum, s.reinstateContext)},
		{post, "/shoal/v1/token/rotate", s.atPrimary(quorum, changeToken(s.cluster.RotateToken))},
		{post, "/shoal/v1/token/reinstate", s.atPrimary(quorum, changeToken(s.cluster.ReinstateToken))},
		{post, "/shoal/v1/secrets/replace", s.atPrimary(quorum, s.replaceSecrets)},
	}
}

func (s *server) listContexts(w http.ResponseWriter, _ *http.Request) error {
	return writeJSON(w, http.StatusOK, rawjson.Encode(s.Gate.List()))
}

func (s *server) issueContext(w http.ResponseWriter, r *http.Request) error {
	request, err := decodeJSON[report.ContextRequest](w, r)
	if err != nil {
		return err
	}
	trail.Name(r.Context(), request.Name)
	issued, err := s.Gate.Issue(r.Context(), request)
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusCreated, rawjson.Encode(issued))
}

func (s *server) revokeContext(w http.ResponseWriter, r *http.Request) error {
	if err := s.Gate.Revoke(r.Context(), mux.Vars(r)["name"]); err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}

func (s *server) reinstateContext(w http.ResponseWriter, r *http.Request) error {
	if err := s.Gate.Reinstate(r.Context(), mux.Vars(r)["name"]); err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}

func changeToken(change func(ctx context.Context, ca string) (rotation string, err error)) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		rotation, err := change(r.Context(), query(r, "ca"))
		if err != nil {
			return err
		}
		return writeJSON(w, http.StatusOK, rawjson.Encode(report.Rotation{Name: rotation}))
	}
}

func (s *server) replaceSecrets(w http.ResponseWriter, r *http.Request) error {
	replaced, err := s.cluster.ReplaceSecrets(r.Context(), query(r, "ca"))
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, rawjson.Encode(replaced))
}
