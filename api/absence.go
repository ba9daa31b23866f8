package api

import (
	"cmp"
	"net/http"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/gorilla/mux"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
)

// serveAsPrimary answers 404 only with proof that no other manager has taken over, and may have
// made the thing since.
func (s *server) serveAsPrimary(w http.ResponseWriter, r *http.Request, handle handler) error {
	err := handle(w, r)
	if isMissingFromView(err) {
		return cmp.Or(s.cluster.ConfirmAbsence(r.Context()), err)
	}
	return err
}

// serveWithoutPrimary answers 404 only for containers and execs, about which the engines can be
// asked. Whether anything else exists is up to the store, and this manager's copy may be behind.
func (s *server) serveWithoutPrimary(w http.ResponseWriter, r *http.Request, handle handler) error {
	if ref := mux.Vars(r)["name"]; ref != "" && strings.HasPrefix(r.URL.Path, "/containers/") {
		if err := s.cluster.LookFor(r.Context(), ref); err != nil && !s.inspectsAnotherKind(r) {
			return err
		}
		return handle(w, r)
	}
	err := handle(w, r)
	if isMissingFromView(err) && !strings.HasPrefix(r.URL.Path, "/exec/") && s.cluster.ConfirmAbsence(r.Context()) != nil && !s.inspectsAnotherKind(r) {
		return fault.Unavailable("this manager reaches no primary, so it cannot tell whether that exists. Ask another manager, or bring back the quorum")
	}
	return err
}

// inspectsAnotherKind reports whether a request reads a name that an image, a network or a volume
// has. docker inspect tries each kind in turn, and gets to the right one only past 404s.
func (s *server) inspectsAnotherKind(r *http.Request) bool {
	ctx, ref := r.Context(), mux.Vars(r)["name"]
	found := func(_ string, err error) bool { return err == nil }
	return r.Method == get && ref != "" && (found(s.cluster.Images().Inspect(ctx, ref, engine.Call{})) ||
		found(s.cluster.Networks().Inspect(ctx, ref, engine.Call{})) || found(s.cluster.Volumes().Inspect(ctx, ref)))
}

func isMissingFromView(err error) bool { return errdefs.IsNotFound(err) && !engine.Refused(err) }
