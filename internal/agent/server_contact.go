package agent

import (
	"context"
	"errors"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/shoal-cluster/shoal/internal/wire/pace"
)

const (
	// recentContact is longer than a manager waits between two attempts to reach a node.
	recentContact = time.Minute
	// firstDialTimeout is how long gossip may show a manager before the agent warns that it has not been dialled.
	firstDialTimeout = 30 * time.Second
)

// Contact says how far the managers have recently got with an agent.
type Contact int

const (
	// Unreached means that no manager gets through to the agent.
	Unreached Contact = iota
	// Unadmitted means that managers ask the agent about itself, but do not call its engine.
	Unadmitted
	// InUse means that managers call the agent's engine.
	InUse
)

// contacts records when managers last reached the agent. It is safe for concurrent use.
type contacts struct {
	open             atomic.Int64              // connections to the engine
	introduced, used atomic.Pointer[time.Time] // nil until the first time
}

// countUse notes that a connection to the engine has been opened (1) or closed (-1).
func (c *contacts) countUse(change int64) {
	c.used.Store(new(time.Now())) // This comes first, so that a connection which has just closed counts as recent.
	c.open.Add(change)
}

// Contact reports how far the managers have recently got with the agent.
func (s *Server) Contact() Contact {
	isRecent := func(at *time.Time) bool { return at != nil && time.Since(*at) < recentContact }
	switch c := &s.contacts; {
	case c.open.Load() > 0 || isRecent(c.used.Load()):
		return InUse
	case isRecent(c.introduced.Load()):
		return Unadmitted
	}
	return Unreached
}

// WasUsed reports whether a manager has called the engine since the agent started.
func (s *Server) WasUsed() bool { return s.contacts.used.Load() != nil }

// AwaitManager returns once a manager has used the engine, or ctx has ended. If gossip shows a manager that does not do
// so, it logs the likely cause and returns: gossip can work while the advertised TLS address is wrong or firewalled.
func (s *Server) AwaitManager(ctx context.Context, hasManager func() bool, advertised netip.AddrPort) {
	for since := time.Now(); time.Since(since) < firstDialTimeout; {
		if !pace.Pause(ctx, time.Second) {
			return
		}
		if s.WasUsed() {
			// Only an agent that has an engine is ever used. This explains, on its own machine, why that is rejected.
			if err := s.ReachEngine(ctx); errors.Is(err, ErrNotDocker) {
				s.config.Log.WithError(err).Errorf("The managers will not use %s", s.config.Engine)
			}
			return
		}
		if !hasManager() {
			since = time.Now()
		}
	}
	log := s.config.Log
	if s.Contact() == Unadmitted {
		log.Warn("The managers reach this node but do not admit it: give it the join URL that `shoal token` prints now")
		return
	}
	log.Warnf("A manager is in the cluster but has not dialled this node in %s: check that managers can reach "+
		"%s (--advertise) on TCP port %d (--tls-port); a node that was removed needs an empty --data-dir",
		firstDialTimeout, advertised.Addr(), advertised.Port())
}

// HasCloneAt reports whether another process that holds this agent's key answers at addr. That means that a data folder
// was copied.
func (s *Server) HasCloneAt(ctx context.Context, addr string) bool {
	// No certificate is needed: in TLS 1.3 the server has proved its key before it refuses a client.
	conn, err := dialNode(ctx, s.id, addr, controlProtocol, nil)
	if err != nil {
		return false
	}
	defer conn.Close()
	// An old address or a relay may lead back to this process. Each process makes its own certificate, so that tells.
	return !conn.ConnectionState().PeerCertificates[0].Equal(s.cert.Leaf)
}
