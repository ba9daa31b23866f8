package agent

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"net/http"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/shoal-cluster/shoal/internal/agent/sockets"
	"github.com/shoal-cluster/shoal/internal/store/identity"
	"github.com/shoal-cluster/shoal/internal/wire/tunnel"
)

// This file has both ends of socketProtocol. The agent sends the socket's path, after its length in two bytes. The
// manager answers with one byte if it takes the connection, and the agent then relays the container's bytes.

const (
	// maxSocketPath is Linux's limit on a path.
	maxSocketPath = 4096
	// pathTimeout is how long a manager waits for the path. An agent dials before it knows that.
	pathTimeout = 30 * time.Second
	// sightTimeout keeps a hung engine from holding up an introduction.
	sightTimeout = 500 * time.Millisecond
)

// prepareSockets gives the server the means to make sockets, if its machine and its configuration allow.
func (s *Server) prepareSockets() {
	if runtime.GOOS != "linux" || !s.hasLocalEngine() || s.config.SocketsFolder == "" {
		return
	}
	config := sockets.Config{
		Folder: s.config.SocketsFolder, Engine: s.config.Engine.transport(), Holder: s.config.Holder,
		Serve: s.relayToManager, LongestCreate: longestCreate, HasLease: s.guard.HasLease, Proc: s.meter.proc,
		Log: s.config.Log,
	}
	if s.config.Engine.network == "unix" {
		config.EngineSocket = s.config.Engine.address
	}
	s.sockets = sockets.New(config)
	s.uplink = &uplink{
		managers: s.config.Managers, cert: s.cert, state: s.state, wait: managerWait,
		spare: make(chan attempt), used: make(chan struct{}, 1),
	}
}

// KeepSockets serves the sockets of containers until ctx ends.
func (s *Server) KeepSockets(ctx context.Context) error {
	if s.sockets != nil {
		var dialling sync.WaitGroup
		defer dialling.Wait()
		dialling.Go(func() { s.uplink.dialAhead(ctx) })
		s.sockets.Run(ctx)
	}
	return nil
}

func (s *Server) makesSockets(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, sightTimeout)
	defer cancel()
	return s.sockets != nil && !errors.Is(s.sockets.CheckSight(ctx), sockets.ErrOutOfSight)
}

func (s *Server) openSocket(w http.ResponseWriter, r *http.Request) {
	if s.sockets == nil {
		writeJSON(w, socketAnswer{Failure: "that needs Linux, a data folder and an engine on its host"})
		return
	}
	s.notePrimary(r)
	if path, err := s.sockets.Open(r.Context()); err != nil {
		writeJSON(w, socketAnswer{Failure: err.Error()})
	} else {
		writeJSON(w, socketAnswer{Path: path})
	}
}

// notePrimary has containers' calls go to the sender of a request that only a primary sends.
func (s *Server) notePrimary(r *http.Request) {
	if s.uplink != nil {
		s.uplink.prefer(identity.PeerOf(r.TLS.PeerCertificates[0]).ID)
	}
}

// relayToManager serves one connection to the socket at path.
func (s *Server) relayToManager(ctx context.Context, path string, conn net.Conn) {
	reached := s.uplink.connect(ctx, path)
	if reached.err != nil {
		message := "this node's Shoal agent reaches no manager: " + reached.err.Error()
		answerAndEnd(conn, errorResponse(http.StatusServiceUnavailable, message))
		return
	}
	if tunnel.HungUp(conn) { // A call that its client gave up while the agent was away must not be done now.
		tunnel.Abort(reached.conn)
		return
	}
	var watching sync.WaitGroup
	defer watching.Wait()
	ctx, end := s.whileTrusted(ctx, reached.conn.ConnectionState())
	defer end()
	watching.Go(func() {
		s.uplink.awaitLoss(ctx, reached.manager)
		tunnel.Abort(reached.conn)
	})
	// Docker takes a plain end of an exec's output for success, and the manager that it asks next may not know better.
	container := &containerConn{tunnel.Resettable(conn.(*net.UnixConn)), &s.calls}
	defer s.calls.end(container)
	tunnel.Join(container, tunnel.Batch(reached.conn))
}

// containerConn reports a container's calls to engineCalls, so that an agent which stops lets them finish.
type containerConn struct {
	net.Conn
	calls *engineCalls
}

func (c *containerConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if n > 0 {
		c.calls.begin(c, "")
	}
	return n, err
}

func (c *containerConn) Write(p []byte) (int, error) {
	defer c.calls.end(c)
	return c.Conn.Write(p)
}

func (c *containerConn) CloseWrite() error {
	return c.Conn.(interface{ CloseWrite() error }).CloseWrite()
}

// NetConn lets the tunnel see when the container has hung up.
func (c *containerConn) NetConn() net.Conn { return c.Conn }

// announce names a socket to a manager, and returns once the manager has taken the connection.
func announce(ctx context.Context, manager *tls.Conn, path string) error {
	stop := context.AfterFunc(ctx, func() { tunnel.Abort(manager) })
	_, err := manager.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(path))), path...))
	if err == nil {
		_, err = io.ReadFull(manager, make([]byte, 1))
	}
	if !stop() {
		return ctx.Err()
	} else if errors.Is(err, io.EOF) {
		return errors.New("it takes no calls, as when it is stopping")
	}
	return err
}

// SetManager has the server show the certificate of the manager that it is part of, where it has to. Call it before
// Serve.
func (s *Server) SetManager(manager *Client) { s.manager = manager }

// ServeSockets has a manager's server take the connections that containers make to their sockets. Call it before Serve,
// and after SetManager.
//
// The TLS handshake has proved nodeID, but anyone can make a key: handle must check that it knows the node and the
// path. It returns when it is done with conn, which has a CloseWrite method. For as long as it has neither read nor
// written, as in a manager that is starting or stopping, the agent tries the other managers.
func (s *Server) ServeSockets(handle func(ctx context.Context, nodeID, path string, conn net.Conn)) {
	s.handleSocket = handle
}

// certificateFor returns the node's certificate, or the manager's for an agent that dials on behalf of a container.
func (s *Server) certificateFor(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	if s.handleSocket != nil && slices.Contains(hello.SupportedProtos, socketProtocol) {
		return s.manager.manager.Load().Certificate()
	}
	return &s.cert, nil
}

// receiveSocket is the manager's end of socketProtocol.
func (s *Server) receiveSocket(ctx context.Context, node *tls.Conn) {
	_ = node.SetDeadline(time.Now().Add(pathTimeout)) // If this fails, so does the read.
	var length uint16
	if binary.Read(node, binary.BigEndian, &length) != nil || length > maxSocketPath {
		return
	}
	path := make([]byte, length)
	if _, err := io.ReadFull(node, path); err != nil {
		return
	}
	_ = node.SetDeadline(time.Time{})
	nodeID := identity.PeerOf(node.ConnectionState().PeerCertificates[0]).ID
	s.handleSocket(ctx, nodeID, string(path), &offeredConn{Conn: tunnel.Batch(node), tls: node})
}

// An offeredConn tells the agent that it is taken when it is first used. Until then, the agent may turn to another
// manager.
type offeredConn struct {
	net.Conn
	tls  *tls.Conn
	once sync.Once
}

// take leaves a failure to the read or the write that follows.
func (c *offeredConn) take() { c.once.Do(func() { _, _ = c.Conn.Write([]byte{1}) }) }

func (c *offeredConn) Read(p []byte) (int, error) {
	c.take()
	return c.Conn.Read(p)
}

func (c *offeredConn) Write(p []byte) (int, error) {
	c.take()
	return c.Conn.Write(p)
}

func (c *offeredConn) CloseWrite() error { return c.tls.CloseWrite() }
func (c *offeredConn) NetConn() net.Conn { return c.Conn }
