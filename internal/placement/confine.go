package placement

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/shoal-cluster/shoal/internal/resource/reach"
	"github.com/shoal-cluster/shoal/internal/resource/volumes"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/scheduler/node"
)

// confine works out whether a container will have access to its host. If so, and its caller is confined, it ties the
// container to the caller's node. It must come after the request's networks and volumes have been looked up.
func (f *finder) confine(req *request, n *needs) error {
	if r := req.replaces; r != nil && r.bundle != nil { // A copy's request spells out all of an engine's defaults.
		if r.passport.HostAccess {
			req.hostAccess = "what its original had"
		}
		return nil
	}
	req.hostAccess = cmp.Or(req.spec.HostAccess(), req.hostAccess)
	for _, implied := range req.spec.ImpliedVolumes() {
		if volumes.MountsHost(implied) {
			req.hostAccess = cmp.Or(req.hostAccess, "a volume that mounts "+implied.DriverOpts["device"])
		}
	}
	r := reach.Of(req.Caller)
	borrow := func(ref string, check func(*view.Container) error) error {
		lender, err := f.containers.Find(ref)
		switch {
		case err != nil && r == nil: // The engine has its own words for this.
			return nil
		case err != nil:
			return err
		case lender.HasHostAccess():
			req.hostAccess = cmp.Or(req.hostAccess, "what container "+lender.Name+" has")
		}
		return check(lender)
	}
	var err error
	for _, from := range req.spec.Host.VolumesFrom {
		ref, _, _ := strings.Cut(from, ":")
		err = cmp.Or(err, borrow(ref, r.CheckLender))
	}
	for _, ref := range req.spec.SharedNamespaces() {
		err = cmp.Or(err, borrow(ref, r.CheckEntry))
	}
	if req.tied = r != nil && req.hostAccess != ""; err != nil || !req.tied {
		return err
	}
	if req.spec.Reschedulable() {
		return r.Refuse("cannot have a container with %s rescheduled to another node", req.hostAccess)
	}
	n.Requirements = append(n.Requirements, node.Requirement{
		Unmet: fmt.Sprintf("lacked container %s, which can ask for %s only on its own node (%s)",
			r.Name, req.hostAccess, r.WayOut()),
		Met: func(on *node.Node) bool { return on.ID == r.Node },
	})
	return nil
}
