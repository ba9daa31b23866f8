package agent

import (
	"context"
	"net"
	"sync/atomic"
	"time"

	"github.com/shoal-cluster/shoal/internal/wire/pace"
)

// Drain returns when no call waits for the engine's answer, or ctx has ended. New calls are
// served meanwhile, since one request of a client may take several. A stream holds it up
// only if its input came after its last output.
func (s *Server) Drain(ctx context.Context) {
	pace.Until(ctx, 10*time.Millisecond, func() bool { return s.unanswered.Load() == 0 })
}

// engineConn counts itself as unanswered while the manager has spoken last, which is all
// that can be told of a call without parsing it.
type engineConn struct {
	net.Conn
	unanswered *atomic.Int64
	waiting    atomic.Bool
}

func (c *engineConn) Write(p []byte) (int, error) {
	if !c.waiting.Swap(true) {
		c.unanswered.Add(1)
	}
	return c.Conn.Write(p)
}

func (c *engineConn) Read(p []byte) (int, error) {
	defer c.settle()
	return c.Conn.Read(p)
}

func (c *engineConn) settle() {
	if c.waiting.Swap(false) {
		c.unanswered.Add(-1)
	}
}

func (c *engineConn) CloseWrite() error {
	return c.Conn.(interface{ CloseWrite() error }).CloseWrite() // both kinds of socket have it
}
