package peers

import (
	"context"
	"net"
	"time"

	"github.com/hashicorp/raft"
)

// streams is the raft.StreamLayer. Its connections come from the member's TLS port,
// which has shaken hands already.
type streams struct {
	link     *Link
	incoming chan net.Conn
	open     context.Context // ends at Close, and every connection with it
	close    context.CancelFunc
}

func newStreams(link *Link) *streams {
	open, closeAll := context.WithCancel(context.Background())
	return &streams{link: link, incoming: make(chan net.Conn), open: open, close: closeAll}
}

// Network returns what the store reaches the other managers' stores through.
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
		<-adopted.life.Done()
	case <-adopted.life.Done():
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

// stream is a connection that ends with its life.
type stream struct {
	net.Conn
	life context.Context
	end  context.CancelFunc
}

func (s *streams) adopt(conn net.Conn) *stream {
	life, end := context.WithCancel(s.open)
	context.AfterFunc(life, func() { _ = conn.Close() })
	return &stream{Conn: conn, life: life, end: end}
}

func (s *stream) Close() error {
	s.end()
	return nil
}
