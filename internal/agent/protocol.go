// Package agent lets a cluster's managers, and nobody else, reach an engine
// that listens only on its own machine.
//
// A [Server] runs beside the engine and a [Client] in each manager. They speak
// TLS 1.3: the manager pins the agent's key by its node ID, and the agent
// demands a manager's certificate from the CA that its join token names, or from
// the latest that it has seen replace that one.
//
// ALPN chooses what a connection carries: the engine's own bytes, of which the agent
// reads only a create's permit, HTTP to the agent itself or, between managers, the store's log.
package agent

import (
	"time"

	"github.com/shoal-cluster/shoal/internal/store/identity"
)

// UnreachableHeader is set, to 1, on the 502 with which an agent answers in
// place of an engine that it cannot dial. The engine has not seen the request.
const UnreachableHeader = "Shoal-Engine-Unreachable"

const (
	engineProtocol   = "shoal-engine/1"
	storeProtocol    = "shoal-store/1"
	loopbackProtocol = "shoal-loopback/1"
	controlProtocol  = "http/1.1" // its version is in its paths

	introductionPath = "/shoal/v1/introduction"
	pathsPath        = "/shoal/v1/paths"
	loadPath         = "/shoal/v1/load"
	probePath        = "/shoal/v1/knock"
	leasePath        = "/shoal/v1/lease"

	// exchangeTimeout bounds a dial, a handshake, or the wait for a request.
	exchangeTimeout = 10 * time.Second
	// keepAlive is the pace of the TCP probes that find a dead peer behind a quiet stream.
	keepAlive = 15 * time.Second
)

// introductionBody is what an agent answers at introductionPath.
type introductionBody struct {
	Labels   map[string]string    `json:"labels"`
	Proof    []byte               `json:"proof"`
	Version  string               `json:"version"`
	CA       identity.Fingerprint `json:"ca"`
	Removals []identity.Removal   `json:"removals"`
}
