// Package agent lets a cluster's managers, and nobody else, reach an engine that listens only on its own machine.
//
// The package has both ends of one protocol. A [Server] runs beside each engine, and its code is in the files named
// server*.go. Each manager has a [Client], which is in client.go. The other files have what both ends use.
//
// The two speak TLS 1.3. The manager checks that the agent's key is the one that its node ID was derived from. The
// agent requires a manager's certificate from the CA that its join token names, or from the latest CA that it has seen
// replace that one.
//
// ALPN chooses what a connection carries: the Docker API, which the agent relays to the engine and reads only for the
// permit of a create; HTTP calls to the agent itself; a stream to a port on the node's loopback; or, between managers,
// the store's log.
//
// An agent dials a manager only for a container that calls through its socket. The agent then shows its node's
// certificate, and the manager its own. Anyone can make a node's certificate, so it opens nothing else on a manager.
//
// One more protocol runs between agents, and carries the cargo of a move. A manager asks the source for a ticket, which
// is good once, for a minute, for one cargo and one node. It hands that to the target, which dials the source with its
// node's certificate. Such a certificate opens nothing else, and nothing at all without a ticket.
package agent

import (
	"net/http"
	"time"

	"github.com/shoal-cluster/shoal/internal/agent/hostpath"
	"github.com/shoal-cluster/shoal/internal/store/identity"
)

// The ALPN protocols.
const (
	engineProtocol   = "shoal-engine/1"
	storeProtocol    = "shoal-store/1"
	loopbackProtocol = "shoal-loopback/1"
	cargoProtocol    = "shoal-cargo/1"
	socketProtocol   = "shoal-socket/1"
	controlProtocol  = "http/1.1" // Its version is in its paths.
)

// The routes of controlProtocol.
const (
	introductionPath = "/shoal/v1/introduction"
	pathsPath        = "/shoal/v1/paths"
	loadPath         = "/shoal/v1/load"
	probePath        = "/shoal/v1/knock"
	leasePath        = "/shoal/v1/lease"
	permitPath       = "/shoal/v1/permit"
	removalsPath     = "/shoal/v1/removals"
	weighPath        = "/shoal/v1/weigh"
	ticketsPath      = "/shoal/v1/tickets"
	fetchPath        = "/shoal/v1/fetch"
	logsPath         = "/shoal/v1/logs"
	socketsPath      = "/shoal/v1/sockets"
)

const (
	// UnreachableHeader is set, to 1, on the 502 with which an agent answers if it cannot connect to its engine. The
	// engine has not seen the request.
	UnreachableHeader = "Shoal-Engine-Unreachable"
	// PeerHeader marks a request that is for the manager which runs in the agent's process, and not for the agent.
	PeerHeader = "Shoal-Peer"

	// PermitParameter carries a permit in the query of a create. A permit is a fencing token: an agent accepts only the
	// last one that it has issued, so a primary that has taken one knows that no create of an earlier primary is still to
	// come. The parameter must come first in the query, and its name sorts before the engine's own. Engines ignore it.
	PermitParameter = "_permit"
	// StatusRevoked answers a create whose permit is not the last one. The engine has not seen the create.
	StatusRevoked = http.StatusPreconditionFailed

	// exchangeTimeout bounds a dial, a handshake, or the wait for a request.
	exchangeTimeout = 10 * time.Second
	// keepAlive is the interval of the TCP probes that detect a dead peer on a quiet stream.
	keepAlive = 15 * time.Second
	// maxDocument bounds a request or an answer, so that a node which is not yet admitted cannot fill a manager's memory.
	// It is more than the labels that fit on an agent's command line.
	maxDocument = 16 << 20
)

// introductionBody is an agent's answer at introductionPath.
type introductionBody struct {
	Labels   map[string]string    `json:"labels"`
	Proof    []byte               `json:"proof"`
	Version  string               `json:"version"`
	CA       identity.Fingerprint `json:"ca"`
	Removals []identity.Removal   `json:"removals"`
	Carries  bool                 `json:"carries,omitempty"`
	Sockets  bool                 `json:"sockets,omitempty"`
}

// socketAnswer is an agent's answer at socketsPath. It has one of its fields.
type socketAnswer struct {
	Path    string `json:"path,omitempty"`
	Failure string `json:"failure,omitempty"`
}

// Load has the shares of a machine that are in use, each from 0 to 1.
type Load struct {
	CPU    float64 `json:"cpu"`
	Memory float64 `json:"memory"`
}

// PathsQuestion asks about absolute paths on an engine's host.
type PathsQuestion struct {
	// EngineRoot is a folder that the engine is sure to have. An agent that does not find it, as may happen in a
	// container, is looking at some other file system, and answers that it knows nothing.
	EngineRoot string   `json:"engineRoot"`
	Paths      []string `json:"paths"`
	// Details has the paths about which more is asked than whether they exist.
	Details map[string]hostpath.Detail `json:"details,omitempty"`
}

// loopbackTarget is what a manager sends first in loopbackProtocol. The agent answers with one byte once it has
// connected to the target, and relays all further bytes.
type loopbackTarget struct {
	IP   [16]byte
	Port uint16
}
