package agent

import (
	"context"
	"crypto/ed25519"
	"crypto/tls"
	"encoding/binary"
	"encoding/json"
	"io/fs"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"
	"golang.org/x/time/rate"

	"github.com/shoal-cluster/shoal/discovery"
	"github.com/shoal-cluster/shoal/internal/agent/cargo"
	"github.com/shoal-cluster/shoal/internal/agent/fence"
	"github.com/shoal-cluster/shoal/internal/agent/holder"
	"github.com/shoal-cluster/shoal/internal/agent/hostpath"
	"github.com/shoal-cluster/shoal/internal/agent/sockets"
	"github.com/shoal-cluster/shoal/internal/store/identity"
	"github.com/shoal-cluster/shoal/internal/wire/serve"
	"github.com/shoal-cluster/shoal/internal/wire/tunnel"
)

// digestTimeout is how long an agent reads files for one PathsQuestion. It then answers without the digests that it
// lacks, which is better than no answer.
const digestTimeout = 2 * time.Second

// Config describes an agent.
type Config struct {
	Key    ed25519.PrivateKey
	Token  identity.Token
	Engine *Engine // nil on a member that offers none
	Labels map[string]string
	// Version is Shoal's own.
	Version string
	Log     logrus.FieldLogger
	// FenceFile, if set, is where the agent records which fenced containers it has killed.
	FenceFile string
	// StateFile, if set, is where the agent records what the managers have told it about their CA and removed nodes.
	StateFile string
	// LogsFolder, if set, is where the agent keeps the logs that containers wrote on other nodes. An agent without one
	// takes no part in moves.
	LogsFolder string
	// SocketsFolder, if set, is where the agent makes the sockets of containers. It is an absolute path.
	SocketsFolder string
	// Managers returns the members that call themselves managers. It is needed with SocketsFolder.
	Managers func() []discovery.Entry
	// Holder keeps the sockets open between two agents. It is needed with SocketsFolder.
	Holder *holder.Link
	// Proc, if set, is read in place of /proc to measure the host's load.
	Proc fs.FS
}

// Peers is the part of a manager that answers other managers. It shares the port of the agent in the same process.
type Peers interface {
	// IsManager reports whether the node with the given ID shares the store.
	IsManager(id string) bool
	// ServeStore returns when it is done with conn.
	ServeStore(ctx context.Context, peer identity.Peer, conn net.Conn)
	// ServePeer answers a request that has PeerHeader.
	ServePeer(w http.ResponseWriter, r *http.Request, peer identity.Peer)
}

// Server is the agent's end of the protocol. It serves a node's TLS port.
type Server struct {
	config Config
	id     string
	cert   tls.Certificate
	state  *savedState
	guard  *fence.Guard // nil without an engine
	hold   *cargo.Hold  // nil without an engine
	peers  Peers        // nil on a member that is not a manager

	sockets *sockets.Keeper // nil on a member that can make none
	uplink  *uplink         // likewise
	// manager and handleSocket are nil on a member that is not a manager.
	manager      *Client
	handleSocket func(ctx context.Context, nodeID, path string, conn net.Conn)

	labels   atomic.Pointer[map[string]string]
	meter    loadMeter
	contacts contacts
	calls    engineCalls
	tickets  tickets
	silence  time.Duration // longestSilence, but for tests

	// Managers retry and anyone can connect, so these warnings must not be logged each time.
	refusalWarning, engineWarning rate.Sometimes
}

// NewServer prepares an agent. It touches neither the network nor the engine.
func NewServer(config Config) (*Server, error) {
	cert, err := identity.NodeCertificate(config.Key)
	if err != nil {
		return nil, err
	}
	state, err := openState(config.StateFile, config.Token.CA, config.Log)
	if err != nil {
		return nil, err
	}
	s := &Server{config: config, id: identity.KeyID(config.Key), cert: cert, state: state, silence: longestSilence}
	s.calls.unanswered = map[net.Conn]time.Time{}
	if s.meter.proc = config.Proc; config.Proc == nil {
		s.meter.proc = os.DirFS("/proc")
	}
	s.refusalWarning.Interval, s.engineWarning.Interval = time.Minute, time.Minute
	s.SetLabels(config.Labels)
	if config.Engine != nil {
		s.guard = fence.NewGuard(config.Engine.transport(), config.FenceFile, config.Log)
		s.hold = cargo.NewHold(config.Engine.transport(), config.LogsFolder)
	}
	s.prepareSockets()
	return s, nil
}

// SetLabels replaces the agent's labels. Managers learn of that when they next ask.
func (s *Server) SetLabels(labels map[string]string) { s.labels.Store(&labels) }

// SetPeers has the server answer other managers too. Call it before Serve.
func (s *Server) SetPeers(peers Peers) { s.peers = peers }

// Guard kills the engine's fenced containers when their leases run out, until ctx ends.
func (s *Server) Guard(ctx context.Context) error {
	s.guard.Run(ctx)
	return nil
}

// LeaveLeases returns once the agent can exit without the risk that a fenced container runs twice. Guard and Serve
// must keep running until then.
func (s *Server) LeaveLeases() { s.guard.Leave() }

// Serve answers managers on a TCP listener until ctx ends. It then closes the listener and every connection, and waits
// for their handlers.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	streams := map[string]protocolHandler{}
	if s.config.Engine != nil {
		streams[engineProtocol] = s.trustedStream(ctx, s.relayToEngine)
	}
	if s.hasLocalEngine() {
		streams[loopbackProtocol] = s.trustedStream(ctx, relayToLoopback)
	}
	if s.carries() {
		streams[cargoProtocol] = func(_ *http.Server, target *tls.Conn, _ http.Handler) { s.sendCargo(ctx, target) }
	}
	if s.peers != nil {
		streams[storeProtocol] = s.trustedStream(ctx, func(ctx context.Context, manager *tls.Conn) {
			s.peers.ServeStore(ctx, identity.PeerOf(manager.ConnectionState().PeerCertificates[0]), tunnel.Batch(manager))
		})
	}
	if s.handleSocket != nil {
		streams[socketProtocol] = func(_ *http.Server, node *tls.Conn, _ http.Handler) { s.receiveSocket(ctx, node) }
	}
	// net/http does each TLS handshake in the connection's own goroutine, and limits it to ReadHeaderTimeout.
	server := &http.Server{
		Handler: s.trustedRequests(s.routes()), ReadHeaderTimeout: exchangeTimeout, TLSNextProto: streams,
	}
	listener = tls.NewListener(tunnel.WireListener{Listener: listener}, &tls.Config{
		MinVersion:     tls.VersionTLS13,
		GetCertificate: s.certificateFor,
		NextProtos:     slices.AppendSeq([]string{controlProtocol}, maps.Keys(streams)),
		// The agent knows its CA only by fingerprint, so it verifies the chain itself.
		ClientAuth:             tls.RequireAnyClientCert,
		VerifyConnection:       s.verifyClient,
		SessionTicketsDisabled: true,
	})
	return serve.HTTP(ctx, server, 0, s.config.Log, listener)
}

// hasLocalEngine reports whether what the agent sees of its own machine is also true of its engine's.
func (s *Server) hasLocalEngine() bool {
	return s.config.Engine != nil && s.config.Engine.IsOnThisHost()
}

// routes returns the handler of controlProtocol.
func (s *Server) routes() http.HandlerFunc {
	own := http.NewServeMux()
	own.HandleFunc("GET "+introductionPath, s.introduce)
	own.HandleFunc("GET "+loadPath, s.reportLoad)
	own.HandleFunc("POST "+permitPath, s.issuePermit)
	own.HandleFunc("POST "+socketsPath, s.openSocket)
	own.Handle("POST "+pathsPath, jsonRoute(s.lookUpPaths))
	own.Handle("POST "+probePath, jsonRoute(func(ctx context.Context, target string) bool {
		return HostAnswers(ctx, target, QuickProbes)
	}))
	own.Handle("POST "+removalsPath, jsonRoute(func(_ context.Context, removal identity.Removal) struct{} {
		s.state.addRemoval(removal)
		return struct{}{}
	}))
	own.Handle("POST "+weighPath, cargoRoute(s, s.weigh))
	own.Handle("POST "+ticketsPath, cargoRoute(s, s.issueTicket))
	own.Handle("POST "+fetchPath, cargoRoute(s, s.fetch))
	if s.config.Engine != nil {
		own.HandleFunc("POST "+logsPath, s.serveLogs)
		own.Handle("POST "+leasePath, jsonRoute(func(_ context.Context, grant fence.Grant) fence.Receipt {
			return s.guard.Accept(grant)
		}))
	}
	return func(w http.ResponseWriter, r *http.Request) {
		if s.peers != nil && r.Header.Get(PeerHeader) != "" {
			s.peers.ServePeer(w, r, identity.PeerOf(r.TLS.PeerCertificates[0]))
		} else {
			own.ServeHTTP(w, r)
		}
	}
}

// jsonRoute returns the handler of a route that takes JSON and answers with JSON.
func jsonRoute[Question, Answer any](answer func(context.Context, Question) Answer) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if question, ok := readQuestion[Question](w, r); ok {
			writeJSON(w, answer(r.Context(), question))
		}
	}
}

// readQuestion decodes a request's body. If it cannot, it answers the request.
func readQuestion[Question any](w http.ResponseWriter, r *http.Request) (question Question, ok bool) {
	err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxDocument)).Decode(&question)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
	}
	return question, err == nil
}

func writeJSON(w http.ResponseWriter, answer any) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(answer) // A manager that has gone cannot be told.
}

func (s *Server) introduce(w http.ResponseWriter, r *http.Request) {
	s.contacts.introduced.Store(new(time.Now()))
	chain := r.TLS.PeerCertificates
	s.state.follow(chain[len(chain)-1], identity.PeerOf(chain[0]).ID)
	trust := s.state.trust()
	writeJSON(w, introductionBody{
		Labels: *s.labels.Load(), Proof: s.config.Token.Proof(s.id), Version: s.config.Version,
		CA: trust.ca(), Removals: trust.Removals, Carries: s.carries(), Sockets: s.makesSockets(r.Context()),
	})
}

func (s *Server) reportLoad(w http.ResponseWriter, r *http.Request) {
	if !s.hasLocalEngine() {
		http.Error(w, "the engine is on another host", http.StatusNotImplemented)
	} else if load, err := s.meter.read(r.Context()); err != nil {
		http.Error(w, err.Error(), http.StatusNotImplemented)
	} else {
		writeJSON(w, load)
	}
}

func (s *Server) issuePermit(w http.ResponseWriter, r *http.Request) {
	s.notePrimary(r)
	permit := s.calls.newPermit(r.Context())
	if r.Context().Err() != nil {
		// A create may still be under way. The manager would take any answer, even an error status, to mean that none is.
		panic(http.ErrAbortHandler)
	}
	writeJSON(w, permit)
}

func (s *Server) lookUpPaths(ctx context.Context, question PathsQuestion) []hostpath.State {
	ctx, cancel := context.WithTimeout(ctx, digestTimeout)
	defer cancel()
	answer := make([]hostpath.State, len(question.Paths))
	if s.hasLocalEngine() && hostpath.Describe(ctx, question.EngineRoot, hostpath.Existence).Exists() {
		for i, name := range question.Paths {
			answer[i] = hostpath.Describe(ctx, name, question.Details[name])
		}
	}
	return answer
}

// relayToLoopback serves loopbackProtocol. It connects to no address other than a loopback one.
func relayToLoopback(ctx context.Context, conn *tls.Conn) {
	manager := tunnel.Batch(conn)
	var target loopbackTarget
	_ = manager.SetReadDeadline(time.Now().Add(exchangeTimeout))
	if binary.Read(manager, binary.BigEndian, &target) != nil {
		return
	}
	_ = manager.SetReadDeadline(time.Time{})
	addr := netip.AddrPortFrom(netip.AddrFrom16(target.IP).Unmap(), target.Port)
	if !addr.Addr().IsLoopback() {
		return
	}
	local, err := (&net.Dialer{Timeout: exchangeTimeout}).DialContext(ctx, "tcp", addr.String())
	if err != nil {
		return
	}
	defer context.AfterFunc(ctx, func() { tunnel.Abort(local, manager) })()
	_, _ = manager.Write([]byte{1}) // If this fails, so does the relay.
	tunnel.Relay(manager, local)
}
