package agent

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net/http"

	"github.com/shoal-cluster/shoal/internal/store/identity"
	"github.com/shoal-cluster/shoal/internal/wire/serve"
)

// Follow has the server accept only the given CA's managers from now on, if that CA has replaced the present one.
func (s *Server) Follow(ca *x509.Certificate) { s.state.follow(ca, s.id) }

// verifyManager decides who may connect.
func (s *Server) verifyManager(state tls.ConnectionState) error {
	chain := state.PeerCertificates
	// A manager that has not yet learnt the new secrets must still reach the other managers, or it could never catch up.
	// This member's own key gets no such exception: it does not need one, and is in every backup that it has taken.
	if id := identity.PeerOf(chain[0]).ID; id != s.id && s.isPeer(id) {
		return nil
	}
	err := identity.VerifyManager(chain, s.state.trust().ca)
	if err != nil {
		s.refusalWarning.Do(func() { s.config.Log.WithError(err).Warn("Refused a client") })
	}
	return err
}

func (s *Server) isPeer(id string) bool { return s.peers != nil && s.peers.IsManager(id) }

// whileTrusted returns a context that also ends when the secrets that a connection was made with are replaced.
// Otherwise, whoever has the old secrets could keep the connection open for ever. The connections of managers that are
// known to be still in the cluster are kept, so that the streams which the primary relays go on.
func (s *Server) whileTrusted(ctx context.Context, state tls.ConnectionState) (context.Context, context.CancelFunc) {
	chain := state.PeerCertificates
	id := identity.PeerOf(chain[0]).ID
	isTrusted := func(t trust) bool {
		return id == t.toldBy || s.isPeer(id) || identity.Inherits(chain[len(chain)-1], t.ca)
	}
	ctx, end := context.WithCancel(ctx)
	t := s.state.trust()
	if !isTrusted(t) {
		end()
		return ctx, end
	}
	go func() {
		defer end()
		for ok := true; ok; ok = isTrusted(t) {
			select {
			case <-t.replaced:
				t = s.state.trust()
			case <-ctx.Done():
				return
			}
		}
	}()
	return ctx, end
}

// protocolHandler serves a connection whose ALPN protocol is not HTTP.
type protocolHandler = func(*http.Server, *tls.Conn, http.Handler)

// trustedStream returns a handler that calls relay with the context of whileTrusted.
func (s *Server) trustedStream(ctx context.Context, relay func(context.Context, *tls.Conn)) protocolHandler {
	return func(_ *http.Server, manager *tls.Conn, _ http.Handler) {
		ctx, end := s.whileTrusted(ctx, manager.ConnectionState())
		defer end()
		if ctx.Err() == nil {
			relay(ctx, manager)
		}
	}
}

// trustedRequests is trustedStream for HTTP.
func (s *Server) trustedRequests(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		trusted, end := s.whileTrusted(context.Background(), *r.TLS)
		defer end()
		if trusted.Err() != nil {
			panic(http.ErrAbortHandler) // This closes the connection, so the client has to connect again.
		}
		r, done := serve.Until(trusted, r)
		defer done()
		next.ServeHTTP(w, r)
	})
}
