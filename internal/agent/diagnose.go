package agent

import (
	"context"
	"net/netip"
	"time"
)

// dialPatience is how long a manager may be in sight without dialling.
const dialPatience = 30 * time.Second

// AwaitManager returns once a manager has used the engine or ctx has ended,
// or else after one warning that a manager is in sight and does not dial.
// Gossip can work while the advertised TLS address is wrong or firewalled.
func (s *Server) AwaitManager(ctx context.Context, inSight func() bool, advertised netip.AddrPort) {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for since := time.Now(); time.Since(since) < dialPatience; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if s.WasUsed() {
			s.logIfNotDocker(ctx)
			return
		}
		if !inSight() {
			since = time.Now()
		}
	}
	if s.Standing() == Unadmitted {
		s.config.Log.Warn("The managers reach this node but do not admit it: give it the join URL that `shoal token` prints now")
		return
	}
	s.config.Log.Warnf("A manager is in the cluster but has not dialled this node in %s: "+
		"check that managers can reach %s (--advertise) on TCP port %d (--tls-port); a node that was removed needs an empty --data-dir",
		dialPatience, advertised.Addr(), advertised.Port())
}

// HasTwinAt reports whether another process that holds this agent's key
// answers at addr, which means that a data folder was copied.
func (s *Server) HasTwinAt(ctx context.Context, addr string) bool {
	// In TLS 1.3 the server has proved its key before it refuses a client.
	conn, err := dialNode(ctx, s.id, addr, controlProtocol, nil)
	if err != nil {
		return false
	}
	defer conn.Close()
	// An old address, or a relay, may lead back here. Each process makes its own certificate.
	return !conn.ConnectionState().PeerCertificates[0].Equal(s.cert.Leaf)
}
