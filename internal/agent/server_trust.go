package agent

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/moby/sys/atomicwriter"
	"github.com/sirupsen/logrus"

	"github.com/shoal-cluster/shoal/internal/store/identity"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
	"github.com/shoal-cluster/shoal/internal/wire/serve"
)

// Follow has the server accept only the given CA's managers from now on, if that CA has replaced the present one.
func (s *Server) Follow(ca *x509.Certificate) { s.state.follow(ca, s.id) }

// verifyClient decides who may connect.
func (s *Server) verifyClient(state tls.ConnectionState) error {
	chain := state.PeerCertificates
	if state.NegotiatedProtocol == cargoProtocol {
		return s.tickets.expect(identity.PeerOf(chain[0]).ID, time.Now())
	}
	if state.NegotiatedProtocol == socketProtocol {
		// Any node's key will do. Whether that node has a right to a socket is for the manager to say.
		return identity.VerifyNode(chain, identity.PeerOf(chain[0]).ID)
	}
	// A manager that has not yet learnt the new secrets must still reach the other managers, or it could never catch up.
	// This member's own key gets no such exception: it does not need one, and is in every backup that it has taken.
	if id := identity.PeerOf(chain[0]).ID; id != s.id && s.isPeer(id) {
		return nil
	}
	err := identity.VerifyManager(chain, s.state.trust().ca())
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
		return id == t.toldBy || s.isPeer(id) || identity.Inherits(chain[len(chain)-1], t.ca())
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

// maxRemovals bounds the removals that an agent keeps. Only those since the last backup are of any use.
const maxRemovals = 1000

// trust is what the managers have told an agent. Its exported fields are saved.
type trust struct {
	// Lineage starts with the CA whose managers the agent accepts, and goes on with the CAs that this one has replaced.
	Lineage []identity.Fingerprint `json:"lineage"`
	// Removals are kept so that a manager which is restored from an older backup can learn of them.
	Removals []identity.Removal `json:"removals"`

	toldBy   string        // the ID of the manager that first showed this process the CA, if one did
	replaced chan struct{} // closed when the CA is replaced
}

func (t trust) ca() identity.Fingerprint { return t.Lineage[0] }

// savedState keeps what the managers have told an agent, across its restarts. It is safe for concurrent use.
type savedState struct {
	file string // empty if nothing is to be saved
	log  logrus.FieldLogger

	mu      sync.Mutex // guards current
	current trust
}

// openState trusts the join token's CA, unless the file shows that this CA has been replaced. So a new token can move
// an agent to another cluster, or past a replacement of the CA that the agent has missed.
func openState(file string, tokenCA identity.Fingerprint, log logrus.FieldLogger) (*savedState, error) {
	s := &savedState{file: file, log: log, current: trust{replaced: make(chan struct{})}}
	data, err := os.ReadFile(file)
	if err == nil {
		err = json.Unmarshal(data, &s.current)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s: %w: remove it, and give an agent the URL that `shoal token` prints now", file, err)
	}
	if !slices.Contains(s.current.Lineage, tokenCA) {
		s.current.Lineage = []identity.Fingerprint{tokenCA}
	}
	return s, nil
}

func (s *savedState) trust() trust {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.current
}

// follow switches to the given CA if that has replaced the present one, and otherwise does nothing.
func (s *savedState) follow(ca *x509.Certificate, toldBy string) {
	lineage := identity.Lineage(ca)
	s.mu.Lock()
	defer s.mu.Unlock()
	if !slices.Contains(lineage[1:], s.current.ca()) {
		return
	}
	close(s.current.replaced)
	s.current = trust{lineage, s.current.Removals, toldBy, make(chan struct{})}
	s.log.Info("The cluster's secrets have been replaced: managers that have only the old ones are refused from now on")
	s.save()
}

func (s *savedState) addRemoval(removal identity.Removal) {
	s.mu.Lock()
	defer s.mu.Unlock()
	kept := s.current.Removals
	s.current.Removals = slices.Concat(kept[max(len(kept)+1-maxRemovals, 0):], []identity.Removal{removal})
	s.save()
}

// save only logs a failure, since a node with a full disk must go on serving its managers. The caller holds s.mu.
func (s *savedState) save() {
	if s.file == "" {
		return
	}
	if err := atomicwriter.WriteFile(s.file, []byte(rawjson.Encode(s.current)), 0o600); err != nil {
		s.log.WithError(err).Warn("Cannot record what a manager has said: free the disk before the agent restarts")
	}
}
