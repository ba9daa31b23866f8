package agent

import (
	"context"
	"crypto/ed25519"
	"crypto/tls"
	"encoding/json"
	"net"
	"net/http"
	"os"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"
	"golang.org/x/time/rate"

	"github.com/shoal-cluster/shoal/internal/agent/fence"
	"github.com/shoal-cluster/shoal/internal/store/identity"
	"github.com/shoal-cluster/shoal/internal/wire/serve"
	"github.com/shoal-cluster/shoal/internal/wire/tunnel"
)

// Config describes an agent.
type Config struct {
	Key    ed25519.PrivateKey
	Token  identity.Token
	Engine *Engine // nil on a member that offers none
	Labels map[string]string
	// Version is Shoal's own.
	Version string
	Log     logrus.FieldLogger
	// FenceFile, if set, keeps which fenced containers the agent has killed.
	FenceFile string
	// MemoryFile, if set, keeps what the managers have said of their CA and of removed nodes.
	MemoryFile string
}

// Server is the agent's end: a node's TLS port.
type Server struct {
	config Config
	id     string
	cert   tls.Certificate
	meter  LoadMeter
	memory *memory
	guard  *fence.Guard // nil without an engine
	peers  Peers        // nil on a member that is no manager

	labels     atomic.Pointer[map[string]string]
	contacts   contacts
	permits    permits
	unanswered atomic.Int64 // calls to the engine

	// Managers retry and strangers can probe, so neither may fill the log.
	refusalWarning, engineWarning rate.Sometimes
}

// NewServer prepares an agent. It touches neither the network nor the engine.
func NewServer(config Config) (*Server, error) {
	cert, err := identity.NodeCertificate(config.Key)
	if err != nil {
		return nil, err
	}
	memory, err := openMemory(config.MemoryFile, config.Token.CA, config.Log)
	if err != nil {
		return nil, err
	}
	s := &Server{
		config:         config,
		memory:         memory,
		id:             identity.KeyID(config.Key),
		cert:           cert,
		meter:          LoadMeter{Proc: os.DirFS("/proc")},
		refusalWarning: rate.Sometimes{Interval: time.Minute},
		engineWarning:  rate.Sometimes{Interval: time.Minute},
	}
	s.SetLabels(config.Labels)
	if config.Engine != nil {
		s.guard = fence.NewGuard(config.Engine.dial, config.FenceFile, config.Log)
	}
	return s, nil
}

// SetLabels replaces the agent's labels. Managers learn of that when they next ask.
func (s *Server) SetLabels(labels map[string]string) { s.labels.Store(&labels) }

// Serve answers managers on a TCP listener until ctx ends. It then closes the
// listener and every connection, and waits for them.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	control := http.NewServeMux()
	control.HandleFunc("GET "+introductionPath, s.introduce)
	control.HandleFunc("POST "+pathsPath, s.lookUpPaths)
	control.HandleFunc("GET "+loadPath, s.reportLoad)
	control.HandleFunc("POST "+probePath, probeFor)
	control.HandleFunc("POST "+permitPath, s.permits.issue)
	control.HandleFunc("POST "+removalsPath, s.rememberRemoval)
	if s.guard != nil {
		control.HandleFunc("POST "+leasePath, s.renewLease)
	}

	// net/http shakes hands off the accept loop, within ReadHeaderTimeout.
	server := &http.Server{
		Handler:           s.trustedRequests(s.orPeers(control)),
		ReadHeaderTimeout: exchangeTimeout,
		TLSNextProto: map[string]func(*http.Server, *tls.Conn, http.Handler){
			engineProtocol:   s.trustedStream(ctx, s.passToEngine),
			loopbackProtocol: s.trustedStream(ctx, func(ctx context.Context, manager *tls.Conn) { passToLoopback(ctx, tunnel.Batch(manager)) }),
			storeProtocol: s.trustedStream(ctx, func(ctx context.Context, manager *tls.Conn) {
				s.peers.ServeStore(ctx, identity.PeerOf(manager.ConnectionState().PeerCertificates[0]), tunnel.Batch(manager))
			}),
		},
	}
	return serve.HTTP(ctx, server, 0, s.config.Log, tls.NewListener(tunnel.WireListener{Listener: listener}, s.tlsConfig()))
}

func (s *Server) tlsConfig() *tls.Config {
	protocols := []string{controlProtocol}
	if s.config.Engine != nil {
		protocols = append(protocols, engineProtocol)
	}
	if s.config.Engine != nil && s.config.Engine.IsOnThisHost() {
		protocols = append(protocols, loopbackProtocol)
	}
	if s.peers != nil {
		protocols = append(protocols, storeProtocol)
	}
	return &tls.Config{
		MinVersion:   tls.VersionTLS13,
		Certificates: []tls.Certificate{s.cert},
		NextProtos:   protocols,
		// The agent knows its CA only by fingerprint, so it verifies the chain itself.
		ClientAuth:             tls.RequireAnyClientCert,
		VerifyConnection:       s.verifyManager,
		SessionTicketsDisabled: true,
	}
}

func (s *Server) passToEngine(ctx context.Context, manager *tls.Conn) {
	defer s.contacts.use()()
	if err := s.config.Engine.splice(ctx, manager, &s.unanswered, &s.permits); err != nil && ctx.Err() == nil {
		s.engineWarning.Do(func() {
			s.config.Log.WithError(err).Warn("Cannot reach the engine: check that it runs, and --engine")
		})
	}
}

func (s *Server) introduce(w http.ResponseWriter, r *http.Request) {
	s.contacts.introduce()
	chain := r.TLS.PeerCertificates
	s.memory.follow(chain[len(chain)-1], identity.PeerOf(chain[0]).ID)
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(introductionBody{
		Labels: *s.labels.Load(), Proof: s.config.Token.Proof(s.id), Version: s.config.Version,
		CA: s.memory.trust().ca, Removals: s.memory.removals(),
	})
}

// answerQuestion serves a route that takes JSON and gives JSON.
func answerQuestion[Question, Answer any](w http.ResponseWriter, r *http.Request, answer func(Question) Answer) {
	var question Question
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxDocument)).Decode(&question); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(answer(question)) // a manager that has gone cannot be told
}
