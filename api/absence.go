package api

import (
	"cmp"
	"context"
	"net/http"

	"github.com/containerd/errdefs"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/resource/images"
	"github.com/shoal-cluster/shoal/internal/resource/networks"
	"github.com/shoal-cluster/shoal/internal/resource/volumes"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
)

// An absenceChecker lets a 404 through only with proof. Clients act on a 404, for example by
// creating the thing again, and this manager's view may be out of date.
type absenceChecker struct {
	// confirm returns nil if this manager is still the primary, so that its view lacks nothing.
	confirm func(context.Context) error
	// lookForContainer asks the engines about a container that the view lacks. It fails if one does not answer.
	lookForContainer func(ctx context.Context, ref string) error

	images   *images.Service
	networks *networks.Service
	volumes  *volumes.Service
}

// serveAsPrimary answers 404 only after it has confirmed that no other manager has taken over,
// since a new primary might have created the thing.
func (a absenceChecker) serveAsPrimary(w http.ResponseWriter, r *request, handle handler) error {
	err := handle(w, r)
	if isMissingFromView(err) {
		return cmp.Or(a.confirm(r.Context()), err)
	}
	return err
}

// serveWithoutPrimary answers 404 only for containers and execs, about which the engines can be
// asked. The store decides whether anything else exists, and this manager's copy may be behind.
func (a absenceChecker) serveWithoutPrimary(w http.ResponseWriter, r *request, handle handler) error {
	if r.route.has(aboutContainer) {
		if err := a.lookForContainer(r.Context(), r.name()); err != nil && !a.inspectsAnotherKind(r) {
			return err
		}
		return handle(w, r)
	}
	err := handle(w, r)
	if isMissingFromView(err) && !r.route.has(aboutExec) && a.confirm(r.Context()) != nil && !a.inspectsAnotherKind(r) {
		return fault.Unavailable("this manager reaches no primary, so it cannot tell whether that exists. " +
			"Ask another manager, or bring back the quorum")
	}
	return err
}

// inspectsAnotherKind reports whether a request reads a name that an image, a network or a volume
// has. `docker inspect` tries each kind in turn, and reaches the right one only if the others answer 404.
func (a absenceChecker) inspectsAnotherKind(r *request) bool {
	ctx, ref := r.Context(), r.name()
	found := func(_ string, err error) bool { return err == nil }
	return r.Method == get && ref != "" && (found(a.images.Lister.Inspect(ctx, ref, engine.Call{})) ||
		found(a.networks.Inspect(ctx, ref, engine.Call{}, view.Standpoint{})) || found(a.volumes.Inspect(ctx, ref)))
}

// isMissingFromView reports whether err is a 404 that this manager decided, and not an engine.
func isMissingFromView(err error) bool { return errdefs.IsNotFound(err) && !engine.Refused(err) }
