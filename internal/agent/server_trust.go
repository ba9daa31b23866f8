package agent

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net/http"

	"github.com/shoal-cluster/shoal/internal/store/identity"
	"github.com/shoal-cluster/shoal/internal/wire/serve"
)

// Follow has the server obey only the given CA's managers, if that CA has replaced the present one.
func (s *Server) Follow(ca *x509.Certificate) { s.memory.follow(ca, s.id) }

// verifyManager decides who may connect.
func (s *Server) verifyManager(state tls.ConnectionState) error {
	chain := state.PeerCertificates
	// A manager that has yet to read of new secrets must still reach the others, or it could not
	// catch up. This member's own key needs no such help, and is in every backup that it has taken.
	if id := identity.PeerOf(chain[0]).ID; id != s.id && s.isFellowManager(id) {
		return nil
	}
	err := identity.VerifyManager(chain, s.memory.trust().ca)
	if err != nil {
		s.refusalWarning.Do(func() { s.config.Log.WithError(err).Warn("Refused a client") })
	}
	return err
}

func (s *Server) isFellowManager(id string) bool { return s.peers != nil && s.peers.IsManager(id) }

// whileTrusted returns a context that also ends when the secrets that a connection was made with
// are replaced, since whoever has those could keep it open for ever. It spares the managers that
// are known to have stayed, and so the streams that the primary carries.
func (s *Server) whileTrusted(ctx context.Context, state tls.ConnectionState) (context.Context, context.CancelFunc) {
	chain := state.PeerCertificates
	id := identity.PeerOf(chain[0]).ID
	holds := func(t trust) bool {
		return id == t.toldBy || s.isFellowManager(id) || identity.Inherits(chain[len(chain)-1], t.ca)
	}
	ctx, end := context.WithCancel(ctx)
	t := s.memory.trust()
	if !holds(t) {
		end()
		return ctx, end
	}
	go func() {
		defer end()
		for ok := true; ok; ok = holds(t) {
			select {
			case <-t.replaced:
				t = s.memory.trust()
			case <-ctx.Done():
				return
			}
		}
	}()
	return ctx, end
}

// trustedStream serves a protocol other than HTTP under the context of whileTrusted.
func (s *Server) trustedStream(ctx context.Context, pass func(context.Context, *tls.Conn)) func(*http.Server, *tls.Conn, http.Handler) {
	return func(_ *http.Server, manager *tls.Conn, _ http.Handler) {
		ctx, end := s.whileTrusted(ctx, manager.ConnectionState())
		defer end()
		if ctx.Err() == nil {
			pass(ctx, manager)
		}
	}
}

// trustedRequests is trustedStream for HTTP.
func (s *Server) trustedRequests(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		trusted, end := s.whileTrusted(context.Background(), *r.TLS)
		defer end()
		if trusted.Err() != nil {
			panic(http.ErrAbortHandler) // hangs up, so that the client dials afresh
		}
		r, done := serve.Until(trusted, r)
		defer done()
		next.ServeHTTP(w, r)
	})
}
