// Package access says who is calling a manager's API, and lets people call it from other machines.
//
// Every request has a [Caller]. People on other machines hold a context: a certificate from the
// cluster's CA, for which the store has a grant. They connect to a manager's [Gate].
//
// The grant decides what a context may do, not the certificate. Revoking a context therefore needs
// no revocation list, and the other certificates that the CA has signed give no access here.
package access

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/store/identity"
)

const (
	// DefaultPort is the port for contexts. It follows the gossip port and the TLS port of a member.
	DefaultPort = 7952

	// renewAfter is how long the gate uses one server certificate.
	renewAfter = time.Hour
	retryPause = 10 * time.Second
)

// Config describes a gate.
type Config struct {
	Store *store.Store
	// Authority and Advertise return the cluster's CA, and this manager's address. They are not called
	// before there is a context, because a manager whose nodes come from a list has neither until then.
	Authority func() (*identity.Authority, error)
	Advertise func() (netip.Addr, error)
	// Bind is the address to listen on. The zero value means all.
	Bind netip.Addr
	// Port is where contexts connect. Zero means any that is free.
	Port uint16
	Log  logrus.FieldLogger
}

// Gate is one manager's port for contexts, which stays closed until the cluster has a context.
// It is safe for concurrent use.
type Gate struct {
	config  Config
	issuing sync.Mutex    // allows one change to the grants at a time
	opened  chan struct{} // closed once listener is set

	mu       sync.Mutex // guards all below
	listener net.Listener
	cert     serverCertificate
}

// serverCertificate is the certificate that the gate last issued to itself.
type serverCertificate struct {
	*tls.Certificate
	hosts  []string
	ca     identity.Fingerprint
	issued time.Time
}

// NewGate returns a gate whose port is closed.
func NewGate(config Config) *Gate { return &Gate{config: config, opened: make(chan struct{})} }

// Run waits for the cluster to have a context, then opens the port and calls serve with it.
func (g *Gate) Run(ctx context.Context, serve func(context.Context, net.Listener) error) error {
	for warned := false; ; {
		changed := g.config.Store.Raft.Changed()
		var retry <-chan time.Time
		if len(g.config.Store.Access.Grants()) > 0 {
			if _, err := g.open(); err != nil {
				if retry, changed = time.After(retryPause), nil; !warned {
					g.config.Log.WithError(err).Error("Contexts cannot use this manager until it gets their port")
				}
				warned = true
			}
		}
		select {
		case <-g.opened:
			return serve(ctx, g.listener)
		case <-ctx.Done():
			return nil
		case <-changed:
		case <-retry:
		}
	}
}

// Close gives up the port, if the gate has opened.
func (g *Gate) Close() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.listener != nil {
		_ = g.listener.Close() // The server that used it has usually closed it already.
	}
}

// open binds the port, unless it has already, and returns its number.
func (g *Gate) open() (port int, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.listener == nil {
		if _, err := g.config.Authority(); err != nil {
			return 0, err
		}
		socket, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(netip.AddrPortFrom(g.config.Bind, g.config.Port)))
		if err != nil {
			return 0, fmt.Errorf("--context-port: %w", err)
		}
		g.listener = tls.NewListener(socket, &tls.Config{GetConfigForClient: g.tlsConfig})
		g.config.Log.Infof("Serving the Docker API to contexts on tcp://%s", socket.Addr())
		close(g.opened)
	}
	return g.listener.Addr().(*net.TCPAddr).Port, nil
}

// tlsConfig is made for each client, since the CA can be replaced.
func (g *Gate) tlsConfig(hello *tls.ClientHelloInfo) (*tls.Config, error) {
	authority, err := g.config.Authority()
	if err != nil {
		return nil, err
	}
	cert, err := g.certificate(authority, hello.Conn.LocalAddr())
	if err != nil {
		return nil, err
	}
	cas := x509.NewCertPool()
	cas.AddCert(authority.Certificate())
	return &tls.Config{
		MinVersion:   tls.VersionTLS12,
		NextProtos:   []string{"http/1.1"}, // HTTP/2 cannot be hijacked
		ClientAuth:   tls.RequireAndVerifyClientCert,
		ClientCAs:    cas,
		Certificates: []tls.Certificate{*cert},
	}, nil
}

// certificate returns the gate's server certificate. It is valid for each host that a context was told
// to dial, such as a load balancer, and for the address that was dialled. So any manager can stand in for another.
func (g *Gate) certificate(authority *identity.Authority, dialled net.Addr) (*tls.Certificate, error) {
	hosts := []string{dialled.(*net.TCPAddr).IP.String()}
	for _, grant := range g.config.Store.Access.Grants() {
		host, _, _ := net.SplitHostPort(grant.Address)
		hosts = append(hosts, host)
	}
	slices.Sort(hosts)
	hosts = slices.Compact(hosts)

	g.mu.Lock()
	defer g.mu.Unlock()
	// Round drops the monotonic reading. Clients check the dates by the wall clock, which can be set back.
	now, ca := time.Now().Round(0), authority.Token().CA
	if g.cert.ca != ca || !slices.Equal(g.cert.hosts, hosts) || now.Sub(g.cert.issued).Abs() > renewAfter {
		fresh, err := authority.IssueServer(hosts, now)
		if err != nil {
			return nil, err
		}
		g.cert = serverCertificate{Certificate: fresh, hosts: hosts, ca: ca, issued: now}
	}
	return g.cert.Certificate, nil
}
