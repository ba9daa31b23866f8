package peers

import (
	"context"
	"net"
	"time"

	"github.com/hashicorp/raft"
)

// streams is the raft.StreamLayer. It has no listener of its own: its connections come from the
// member's TLS port, which has already done the handshake.
type streams struct {
	link     *Link
	incoming chan net.Conn
	open     context.Context // ends at Close, which also closes every connection
	close    context.CancelFunc
}

// Network returns the transport over which Raft reaches the other managers.
func (l *Link) Network() raft.StreamLayer { return l.streams }

func (s *streams) Dial(id raft.ServerAddress, _ time.Duration) (net.Conn, error) {
	conn, err := s.link.dial(s.open, string(id), s.link.agents.DialStore)
	if err != nil {
		return nil, err
	}
	return s.adopt(conn), nil
}

// serve hands conn to Raft, and returns once that is done with it or ctx has ended.
func (s *streams) serve(ctx context.Context, conn net.Conn) {
	adopted := s.adopt(conn)
	defer adopted.Close()
	defer context.AfterFunc(ctx, adopted.end)()
	select {
	case s.incoming <- adopted:
		<-adopted.ctx.Done()
	case <-adopted.ctx.Done():
	}
}

func (s *streams) Accept() (net.Conn, error) {
	select {
	case conn := <-s.incoming:
		return conn, nil
	case <-s.open.Done():
		return nil, net.ErrClosed
	}
}

func (s *streams) Close() error {
	s.close()
	return nil
}

func (s *streams) Addr() net.Addr { return managerID(s.link.id) }

type managerID string

func (managerID) Network() string   { return "shoal" }
func (id managerID) String() string { return string(id) }

// A stream is a connection that is closed when its context ends.
type stream struct {
	net.Conn
	ctx context.Context
	end context.CancelFunc
}

func (s *streams) adopt(conn net.Conn) *stream {
	ctx, end := context.WithCancel(s.open)
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	return &stream{Conn: conn, ctx: ctx, end: end}
}

func (s *stream) Close() error {
	s.end()
	return nil
}
