package cluster

import (
	"path/filepath"
	"slices"

	"github.com/shoal-cluster/shoal/internal/manager/access"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/view/passport"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/label"
)

// SocketCaller returns who calls through the socket that a node's agent has at path. It fails unless the node has a
// container to which a manager has given that socket.
func (c *Cluster) SocketCaller(nodeID, path string) (access.Caller, error) {
	e := c.Engines.ByID(nodeID)
	if e == nil {
		return access.Caller{}, fault.Forbidden("this Docker socket is on a node that is not in the cluster")
	}
	// Only the file's random name counts, since the agent may now reach its data folder by another path.
	isAtPath := func(s passport.Socket) bool { return filepath.Base(s.Path) == filepath.Base(path) }
	var holder *view.Container
	var socket passport.Socket
	for _, other := range e.Mirror.Containers() {
		i := slices.IndexFunc(other.Sockets(), isAtPath)
		if i >= 0 && (holder == nil || other.Created.Before(holder.Created)) { // The others have it by --volumes-from.
			holder, socket = other, other.Sockets()[i]
		}
	}
	switch {
	case holder == nil && !e.Healthy():
		return access.Caller{}, view.Reachable(e, "this Docker socket's container")
	case holder == nil:
		return access.Caller{}, fault.Forbidden("this Docker socket belongs to no container of node %s", e.Name())
	}
	caller := access.Caller{
		Name: "container " + holder.Name, Role: access.Admin, Listener: access.ContainerSocket, Machine: nodeID,
	}
	if socket.Mode == label.ReadOnlySocket {
		caller.Role = access.Reader
	}
	for _, mount := range holder.Listed("Mounts").Array() {
		if mount.Get("Source").Str == socket.Asked {
			caller.Socket = mount.Get("Destination").Str
		}
	}
	caller.Container = &access.Container{
		Name: holder.Name, Node: nodeID, Source: socket.Asked, Confined: socket.Mode != label.FullSocket, Since: socket.Since,
	}
	return caller, nil
}
