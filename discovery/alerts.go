package discovery

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"
)

const (
	// quietTime is how long a warning that recurs stays out of the log.
	quietTime = 5 * time.Minute

	// blockedAfter is how many probes in a row must fail over UDP and pass over
	// TCP before a firewall is likelier than packet loss.
	blockedAfter = 10
)

// alertKind is a kind of warning. Each is rate-limited apart from the others.
type alertKind int

const (
	seedSilent alertKind = iota
	ourKeyRefused
	theirKeyRefused
	memberRefused
	peersUnsaved
	udpBlocked
	unreachable
)

// alerts tells the operator what is wrong with gossip, without flooding the log.
type alerts struct {
	log logrus.FieldLogger
	// dialled is set if anyone has connected over TCP since tcpOnly left zero.
	dialled atomic.Bool

	mu        sync.Mutex // guards all below
	closed    bool
	warned    map[alertKind]time.Time
	tcpOnly   int                    // probes in a row, to anyone, that only TCP answered
	tcpOnlyTo map[netip.AddrPort]int // the same, by peer
	refusal   error                  // the latest
	refusedAt time.Time
}

func newAlerts(log logrus.FieldLogger) *alerts {
	return &alerts{log: log, warned: map[alertKind]time.Time{}, tcpOnlyTo: map[netip.AddrPort]int{}}
}

// close ends all logging, since memberlist's timers outlive its Shutdown.
func (a *alerts) close() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.closed = true
}

func (a *alerts) debug(line string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.closed {
		a.log.Debug(line)
	}
}

// Write takes a line of memberlist's own log.
func (a *alerts) Write(line []byte) (int, error) {
	a.debug(strings.TrimSpace(string(line)))
	return len(line), nil
}

// warn logs a warning unless it has recently logged one of that kind. A blocked port is logged only
// once, since it goes on until someone changes the network.
func (a *alerts) warn(kind alertKind, format string, args ...any) {
	a.mu.Lock()
	defer a.mu.Unlock()
	last, before := a.warned[kind]
	once := kind == udpBlocked || kind == unreachable
	if a.closed || before && (once || time.Since(last) < quietTime) {
		return
	}
	a.warned[kind] = time.Now()
	a.log.Warnf(format, args...)
}

func (a *alerts) joinFailed(seed string, err error) {
	kind := seedSilent
	if errors.Is(err, ErrWrongKey) {
		kind = ourKeyRefused
	}
	a.warn(kind, "Cannot join the cluster through %s, and will keep trying: %v", seed, err)
}

func (a *alerts) calledWithWrongKey(from net.Addr) {
	a.warn(theirKeyRefused,
		"Refused gossip from %s: it has another gossip key, so its token is not this cluster's", from)
}

func (a *alerts) refused(addr netip.AddrPort, err error) {
	a.warn(memberRefused, "Refused the member at %s: %v", addr, err)
	a.mu.Lock()
	defer a.mu.Unlock()
	a.refusal, a.refusedAt = fmt.Errorf("the member at %s is refused: %w", addr, err), time.Now()
}

// lastRefusal is nil unless a member was refused in the last minute. A refused member keeps trying.
func (a *alerts) lastRefusal() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if time.Since(a.refusedAt) > time.Minute {
		return nil
	}
	return a.refusal
}

func (a *alerts) answeredOverUDP(peer netip.AddrPort) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.tcpOnly = 0
	delete(a.tcpOnlyTo, peer)
}

// answeredOnlyOverTCP tells two faults apart. Answers over UDP go to the
// advertised address, so a wrong one loses them just as a firewall does; but
// behind a firewall for UDP, the peers' own probes still arrive over TCP.
func (a *alerts) answeredOnlyOverTCP(peer, self netip.AddrPort) {
	a.mu.Lock()
	if a.tcpOnly == 0 {
		a.dialled.Store(false)
	}
	a.tcpOnly++
	a.tcpOnlyTo[peer]++
	toAll, toPeer := a.tcpOnly >= blockedAfter, a.tcpOnlyTo[peer] >= blockedAfter
	a.mu.Unlock()

	switch {
	case toAll && !a.dialled.Load():
		a.warn(unreachable, "This machine reaches the other members, but they cannot reach it at %s: "+
			"set --advertise to an address that they can, and open port %d for TCP and UDP", self, self.Port())
	case toAll || toPeer:
		a.warn(udpBlocked, "The member at %s answers over TCP but not over UDP: "+
			"open UDP port %d there and UDP port %d here. "+
			"Until then gossip uses TCP, which is slower", peer, peer.Port(), self.Port())
	}
}
