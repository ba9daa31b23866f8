// Package access lets people use a manager's API from other machines. Each holds a
// context: a certificate from the cluster's CA that the store has a grant for.
//
// The grant decides, not the certificate. So a revocation needs no list that grows, and
// the CA's other certificates open nothing here.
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
	// DefaultPort follows the members' two.
	DefaultPort = 7952

	// renewAfter is how long the gate shows one certificate.
	renewAfter = time.Hour
	retryPause = 10 * time.Second
)

// Config describes a gate.
type Config struct {
	Store *store.Store
	// Authority and Advertise return the cluster's CA, and this manager's address. They are
	// not called before there is a context, since the manager of a list has neither till then.
	Authority func() (*identity.Authority, error)
	Advertise func() (netip.Addr, error)
	// Bind is the address to listen on. The zero value means all.
	Bind netip.Addr
	// Port is where contexts connect. Zero means any that is free.
	Port uint16
	Log  logrus.FieldLogger
}

// Gate is one manager's port for contexts, which stays shut until the cluster has one.
// It is safe for concurrent use.
type Gate struct {
	config  Config
	issuing sync.Mutex    // one change to the grants at a time
	opened  chan struct{} // closed once listener is set

	mu       sync.Mutex // guards all below
	listener net.Listener
	shown    *tls.Certificate
	shownFor []string // the hosts in shown
	shownBy  identity.Fingerprint
	shownAt  time.Time
}

// NewGate returns a gate that is shut.
func NewGate(config Config) *Gate { return &Gate{config: config, opened: make(chan struct{})} }

// Run waits for the cluster to have a context, and then has serve answer on the port.
func (g *Gate) Run(ctx context.Context, serve func(context.Context, net.Listener) error) error {
	for warned := false; ; {
		changed := g.config.Store.Changed()
		var retry <-chan time.Time
		if len(g.config.Store.Grants()) > 0 {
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
		_ = g.listener.Close() // whoever served on it has usually done so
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
	shown, err := g.certificate(authority, hello.Conn.LocalAddr())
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
		Certificates: []tls.Certificate{*shown},
	}, nil
}

// certificate is valid for each host that a context was told to dial, such as a load
// balancer, and for the address that was dialled, so that any manager can stand in for another.
func (g *Gate) certificate(authority *identity.Authority, dialled net.Addr) (_ *tls.Certificate, err error) {
	hosts := []string{dialled.(*net.TCPAddr).IP.String()}
	for _, grant := range g.config.Store.Grants() {
		host, _, _ := net.SplitHostPort(grant.Address)
		hosts = append(hosts, host)
	}
	slices.Sort(hosts)
	hosts = slices.Compact(hosts)

	g.mu.Lock()
	defer g.mu.Unlock()
	now := time.Now().Round(0) // clients judge by the wall clock, which can be set back
	if g.shown == nil || g.shownBy != authority.Token().CA || !slices.Equal(hosts, g.shownFor) || now.Sub(g.shownAt).Abs() > renewAfter {
		g.shown, err = authority.IssueServer(hosts, now)
		g.shownFor, g.shownBy, g.shownAt = hosts, authority.Token().CA, now
	}
	return g.shown, err
}
