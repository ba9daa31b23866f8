package access

import (
	"context"
	"net/http"
	"net/netip"
	"time"

	"github.com/shoal-cluster/shoal/internal/wire/serve"
)

// Caller says who sent a request to the API, and how the request reached this manager.
type Caller struct {
	// Name identifies the client, whichever manager it called: "uid 1000", "context alice",
	// "address 192.0.2.1". The audit log shows it, and each name has a builder of its own.
	Name string
	// Role is what the caller may do here. A forwarded request has the role Admin, because the
	// manager that the client called applies the client's own role.
	Role Role
	// Listener is where the request arrived at this manager.
	Listener Listener
	// Machine is the ID of the manager on whose machine the client runs, or "remote" for any other
	// machine. It is empty if a manager of the first release forwarded the request.
	Machine string
	// Hops counts the managers that have forwarded the request.
	Hops int
	Origin
}

// Origin is where a client stands. It is zero if a manager of the first release forwarded the request.
type Origin struct {
	// Manager is the ID of the manager that the client called. It is empty for a container's socket.
	Manager string `json:"manager,omitzero"`
	// From and To are the two ends of the client's TCP connection, as that manager saw them.
	From netip.Addr `json:"from,omitzero"`
	To   netip.Addr `json:"to,omitzero"`
	// Socket is the path of the unix socket that the client called, as the client knows it.
	Socket string `json:"socket,omitzero"`
	// Container is nil unless that socket is a container's.
	Container *Container `json:"container,omitzero"`
}

// Container is a caller that reaches the cluster through the Docker socket that it has bound.
type Container struct {
	Name string `json:"name"`
	// Node is the ID of its node.
	Node string `json:"node"`
	// Source is the path that its bind of the socket asked for.
	Source string `json:"source"`
	// Confined keeps it from changing what is on other nodes and older than Since, and from other nodes' hosts.
	Confined bool      `json:"confined,omitzero"`
	Since    time.Time `json:"since"`
}

// Forwarded reports whether the request came from another manager, and not straight from its client.
func (c Caller) Forwarded() bool { return c.Listener == PeerPort }

// SocketPaths returns the paths by which the client would name the socket that it has called, in a bind.
func (o Origin) SocketPaths() []string {
	if o.Container != nil {
		return []string{o.Socket, o.Container.Source}
	}
	return []string{o.Socket}
}

// Role is a level of permission. Each role may do all that the lower ones may, and the zero Role may do nothing.
type Role int

const (
	// Reader is a read-only context. It may list, inspect, and read logs, stats and events.
	Reader Role = iota + 1
	// Admin may do everything, which makes it root on every node.
	Admin
)

// Listener is a kind of socket on which a manager serves the API.
type Listener int

const (
	// APISocket is a unix socket or a TCP port that was given with -H.
	APISocket Listener = iota
	// ContextPort is the port of a [Gate].
	ContextPort
	// PeerPort is the TLS port of a member, on which other managers call.
	PeerPort
	// ContainerSocket is the Docker socket in a container, whose connections its node's agent passes on.
	ContainerSocket
)

type callerKey struct{}

// WithCaller is how a listener that has authenticated a request tells the API who sent it.
// An http.Handler takes no further arguments, so the request's context carries the caller that far.
func WithCaller(r *http.Request, caller Caller) *http.Request {
	return r.WithContext(context.WithValue(r.Context(), callerKey{}, caller))
}

// CallerOf returns the caller that was given to [WithCaller]. Any other request came through an
// APISocket, whose file mode or TLS settings let only admins connect.
func CallerOf(r *http.Request) Caller {
	if caller, ok := r.Context().Value(callerKey{}).(Caller); ok {
		return caller
	}
	return Caller{Name: serve.Client(r), Role: Admin, Listener: APISocket}
}
