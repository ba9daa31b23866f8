package manager

import (
	"context"
	"net"
	"net/http"
	"time"

	"github.com/containerd/errdefs/pkg/errhttp"

	"github.com/shoal-cluster/shoal/cluster"
	"github.com/shoal-cluster/shoal/internal/manager/access"
	"github.com/shoal-cluster/shoal/internal/wire/pace"
	"github.com/shoal-cluster/shoal/internal/wire/serve"
	"github.com/shoal-cluster/shoal/internal/wire/tunnel"
)

const (
	// A container may call before a replica's view shows it, or before its node has been read again after a restart
	// of the agent. Its call waits up to socketTimeout for that.
	socketTimeout = 5 * time.Second
	socketPoll    = 10 * time.Millisecond
	// socketCheckInterval is how long a stream may outlast its socket's container, if its node does not end it.
	socketCheckInterval = 2 * time.Second
)

// socketPort is the listener for the connections that agents pass on from containers' Docker sockets.
type socketPort struct {
	cluster  *cluster.Cluster
	incoming chan net.Conn
	open     context.Context // ends at Close
	close    context.CancelFunc
}

func newSocketPort(c *cluster.Cluster) *socketPort {
	p := &socketPort{cluster: c, incoming: make(chan net.Conn)}
	p.open, p.close = context.WithCancel(context.Background())
	return p
}

// take hands a connection to the API's server. It returns when that is done with it, or its container has gone.
func (p *socketPort) take(ctx context.Context, nodeID, path string, conn net.Conn) {
	addr := socketAddr{nodeID, path}
	if p.cluster.Leadership.AwaitReady(ctx) != nil {
		return
	}
	if e := p.cluster.Engines.ByID(nodeID); e != nil {
		waiting, cancel := context.WithTimeout(ctx, socketTimeout)
		pace.Until(waiting, socketPoll, func() bool { return e.Healthy() && p.knows(addr) })
		cancel()
	}
	ctx, end := context.WithCancel(ctx)
	defer end()
	select {
	case p.incoming <- &socketConn{conn, addr, end}:
	case <-p.open.Done():
		return
	case <-ctx.Done():
		return
	}
	for pace.Pause(ctx, socketCheckInterval) {
		if !p.knows(addr) {
			tunnel.Abort(conn)
			return
		}
	}
}

func (p *socketPort) knows(addr socketAddr) bool {
	_, err := p.cluster.SocketCaller(addr.nodeID, addr.path)
	return err == nil
}

// identify passes each request to api as that of its socket's container.
func (p *socketPort) identify(api http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		addr := r.Context().Value(http.LocalAddrContextKey).(socketAddr)
		caller, err := p.cluster.SocketCaller(addr.nodeID, addr.path)
		if err != nil {
			serve.Refusal(errhttp.ToHTTP(err), err.Error()).ServeHTTP(w, r)
			return
		}
		api.ServeHTTP(w, access.WithCaller(r, caller))
	})
}

func (p *socketPort) Accept() (net.Conn, error) {
	select {
	case conn := <-p.incoming:
		return conn, nil
	case <-p.open.Done():
		return nil, net.ErrClosed
	}
}

func (p *socketPort) Close() error {
	p.close()
	return nil
}

func (p *socketPort) Addr() net.Addr { return socketAddr{} }

// socketAddr is one socket of one node.
type socketAddr struct{ nodeID, path string }

func (socketAddr) Network() string { return "shoal" }

// String has the form HOST:PORT, with a host for each socket, so that each has a quota of connections to itself.
func (a socketAddr) String() string { return net.JoinHostPort(a.nodeID+a.path, "0") }

// socketConn is a connection from a socket, at both ends of which is that socket's address.
type socketConn struct {
	net.Conn
	addr   socketAddr
	closed func()
}

func (c *socketConn) LocalAddr() net.Addr  { return c.addr }
func (c *socketConn) RemoteAddr() net.Addr { return c.addr }
func (c *socketConn) NetConn() net.Conn    { return c.Conn }

func (c *socketConn) CloseWrite() error { return c.Conn.(interface{ CloseWrite() error }).CloseWrite() }

func (c *socketConn) Close() error {
	defer c.closed()
	return c.Conn.Close()
}
