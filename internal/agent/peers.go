package agent

import (
	"context"
	"net"
	"net/http"

	"github.com/shoal-cluster/shoal/internal/store/identity"
	"github.com/shoal-cluster/shoal/internal/wire/tunnel"
)

// PeerHeader marks a request that is for the manager in a member, and not for its agent.
const PeerHeader = "Shoal-Peer"

// Peers is the part of a manager that answers other managers on its member's port.
type Peers interface {
	// IsManager reports whether the node with the given ID shares the store.
	IsManager(id string) bool
	// ServeStore returns when it is done with conn.
	ServeStore(ctx context.Context, peer identity.Peer, conn net.Conn)
	ServePeer(w http.ResponseWriter, r *http.Request, peer identity.Peer)
}

// Host has the server answer other managers too. Call it before Serve.
func (s *Server) Host(peers Peers) { s.peers = peers }

// orPeers sends requests with PeerHeader past the agent's own routes.
func (s *Server) orPeers(control http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if s.peers != nil && r.Header.Get(PeerHeader) != "" {
			s.peers.ServePeer(w, r, identity.PeerOf(r.TLS.PeerCertificates[0]))
		} else {
			control.ServeHTTP(w, r)
		}
	})
}

// DialManager opens a connection for requests with PeerHeader to the manager with the given ID, at addr.
func (c *Client) DialManager(ctx context.Context, id, addr string) (net.Conn, error) {
	return c.dialStream(ctx, id, addr, controlProtocol)
}

// DialStore connects to the store of the manager with the given ID, at addr.
func (c *Client) DialStore(ctx context.Context, id, addr string) (net.Conn, error) {
	return c.dialStream(ctx, id, addr, storeProtocol)
}

func (c *Client) dialStream(ctx context.Context, id, addr, protocol string) (net.Conn, error) {
	conn, err := c.dial(ctx, id, addr, protocol)
	if err != nil {
		return nil, explain(addr, err)
	}
	return tunnel.Batch(conn), nil
}
