package placement

import (
	"context"
	"fmt"
	"path"
	"slices"
	"time"

	"github.com/shoal-cluster/shoal/internal/placement/spec"
	"github.com/shoal-cluster/shoal/internal/resource/locality"
	"github.com/shoal-cluster/shoal/internal/resource/reach"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/view/passport"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/label"
	"github.com/shoal-cluster/shoal/scheduler/node"
)

// This file turns a bind of the Docker socket into one of a socket that the node's agent passes on to a manager.

const whySocketless = "an agent of this release, which sees its host's files"

// SetMakesSockets records whether a node's agent can make sockets for containers.
func (p *Placer) SetMakesSockets(nodeID string, makes bool) {
	if makes {
		p.finder.socketless.Delete(nodeID)
	} else {
		p.finder.socketless.Store(nodeID, true)
	}
}

// makesSockets is true for a node that has not been asked yet, so that its absence gives no container another socket.
func (f *finder) makesSockets(e *view.Engine) bool {
	_, cannot := f.socketless.Load(e.ID)
	return view.HasAgent(e.ID) && !cannot && f.store.PassportKey() != ""
}

// readSockets finds the binds that are to lead to the cluster.
func (req *request) readSockets() error {
	if r := req.replaces; r != nil && r.bundle != nil { // A copy's labels are only its node's word.
		req.sockets = slices.Clone(r.passport.Sockets)
		return nil
	}
	mode, err := req.spec.SocketMode()
	if err != nil || mode == label.NodeSocket {
		return err
	}
	if r := reach.Of(req.Caller); r != nil && mode == label.FullSocket {
		return r.Refuse("cannot give another container more than it has")
	}
	own := req.Caller.SocketPaths()
	if bound := req.spec.PathToEngine(own...); bound != "" && mode == label.ReadOnlySocket {
		return fault.Invalid("label %s=%s holds only for a bind of %s itself, and %s may lead to the node's own socket",
			label.Socket, mode, spec.EngineSocket, bound)
	}
	for _, source := range req.spec.BoundSockets(own...) {
		socket := passport.Socket{Asked: source, Mode: mode}
		if r := req.replaces; r != nil && len(r.passport.Sockets) > 0 {
			socket.Since = r.passport.Sockets[0].Since
		}
		req.sockets = append(req.sockets, socket)
	}
	return nil
}

// isSocket reports whether one of the request's host paths stands for a socket to the cluster.
func (req *request) isSocket(name string) bool {
	return slices.ContainsFunc(req.sockets, func(socket passport.Socket) bool { return path.Clean(socket.Asked) == name })
}

// requireSockets keeps a container that binds the socket to the nodes that can pass it on. If its constraints leave
// none of those, it gets its node's own socket, unless it has asked for a mode.
func (f *finder) requireSockets(req *request, n *needs) error {
	if err := f.checkLentSockets(req); err != nil || len(req.sockets) == 0 {
		return err
	}
	candidates := f.engines.All()
	if len(n.Constraints)+len(n.Whitelists) > 0 {
		candidates = allowed(f.ledger, &node.Request{Constraints: n.Constraints, Whitelists: n.Whitelists}, candidates)
	}
	switch mode := req.sockets[0].Mode; {
	case len(candidates) == 0 || req.replaces != nil && !req.replacesTask() ||
		slices.ContainsFunc(candidates, f.makesSockets):
		unmet := fmt.Sprintf("could not pass the Docker socket on (that needs %s; %s=%s does without)",
			whySocketless, label.Socket, label.NodeSocket)
		n.Requirements = append(n.Requirements, node.Requirement{Unmet: unmet, Met: onEngine(f.engines, f.makesSockets)})
	case mode != "":
		return fault.Invalid("label %s=%s needs managers of this release, and on the container's node %s: %s lacks that",
			label.Socket, mode, whySocketless, view.Names(candidates))
	default:
		req.sockets, req.lacksSocket = nil, view.HasAgent(candidates[0].ID)
		req.spec.GiveReaperItsNodesSocket()
	}
	return nil
}

// checkLentSockets refuses a container that asks for a read-only socket, and would get another by --volumes-from.
func (f *finder) checkLentSockets(req *request) error {
	if req.spec.Labels[label.Socket] != label.ReadOnlySocket {
		return nil
	}
	writes := func(socket passport.Socket) bool { return socket.Mode != label.ReadOnlySocket }
	for lender := range f.volumesFrom(req) {
		if slices.ContainsFunc(lender.Sockets(), writes) || slices.ContainsFunc(lender.Binds, spec.LeadsToEngine) {
			return fault.Invalid("label %s=%s would not hold for the socket that comes with the volumes of container %s",
				label.Socket, label.ReadOnlySocket, lender.Name)
		}
	}
	return nil
}

// provideSockets has e's agent listen for the container, and rewrites the request's binds.
func (p *Placer) provideSockets(ctx context.Context, req *request, e *view.Engine) (err error) {
	for i := range req.sockets {
		socket := &req.sockets[i]
		if socket.Path, err = p.config.Agents.OpenSocket(ctx, e.ID, e.Status().Addr); err != nil {
			return fault.Also(fault.Unavailable("node %s made no Docker socket: %v", e.Name(), err), locality.ErrNotHere)
		}
		if socket.Since.IsZero() {
			socket.Since = time.Now().UTC()
		}
		req.spec.Rebind(socket.Asked, socket.Path)
	}
	return nil
}

func socketWarning(e *view.Engine) string {
	return fmt.Sprintf("the Docker socket in the container is that of node %s alone: to lead to the cluster, "+
		"it needs managers of this release, and on the node %s", e.Name(), whySocketless)
}
