// Package listen opens the sockets of the Docker API. Whoever reaches one is
// root on every node, so it opens none to strangers unless told to.
package listen

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/netip"
	"strconv"
	"strings"
)

// Policy says how TCP ports are guarded. A unix socket's guard is its mode, 0600.
type Policy struct {
	// TLS, if not nil, is served on every TCP port.
	TLS *tls.Config
	// Insecure allows a port beyond loopback that verifies no client.
	Insecure bool
}

// Listener is an open socket.
type Listener struct {
	net.Listener
	// URL is the DOCKER_HOST of a client on this machine.
	URL string
	// Exposed is whether other machines can use it without a certificate.
	Exposed bool
}

var (
	errSyntax  = errors.New("want unix://PATH, tcp://HOST:PORT or HOST:PORT")
	errExposed = errors.New("anyone who reaches this port would be root on every node: " +
		"accept that with --insecure or, better, leave it out and give each user a file from `shoal context create NAME`; " +
		"--tlsverify with certificates of your own also works (--tls alone verifies nobody), as does 127.0.0.1")
)

// Open listens on host, which has the form of Docker's -H.
func (p Policy) Open(ctx context.Context, host string) (Listener, error) {
	scheme, address, ok := strings.Cut(host, "://")
	switch {
	case !ok:
		return p.openTCP(host)
	case scheme == "tcp":
		return p.openTCP(address)
	case scheme == "unix" && address != "":
		return openUnix(ctx, address)
	}
	return Listener{}, errSyntax
}

func (p Policy) openTCP(address string) (Listener, error) {
	host, port, _ := net.SplitHostPort(address)
	if port == "" {
		return Listener{}, errSyntax
	}
	// Resolve once, so that the address that is judged is the one that is bound.
	resolved, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return Listener{}, err
	}
	exposed := p.exposes(resolved.IP)
	if exposed && !p.Insecure {
		return Listener{}, errExposed
	}
	var listener net.Listener
	if listener, err = net.ListenTCP("tcp", resolved); err != nil {
		return Listener{}, err
	}
	url := localURL(host, listener.Addr().(*net.TCPAddr).Port)
	if p.TLS != nil {
		listener = tls.NewListener(listener, p.TLS)
	}
	return Listener{Listener: listener, URL: url, Exposed: exposed}, nil
}

func (p Policy) exposes(ip net.IP) bool {
	verifies := p.TLS != nil && p.TLS.ClientAuth == tls.RequireAndVerifyClientCert
	return !verifies && !ip.IsLoopback()
}

func localURL(host string, port int) string {
	if ip, _ := netip.ParseAddr(host); host == "" || ip.IsUnspecified() {
		host = "127.0.0.1"
	}
	return "tcp://" + net.JoinHostPort(host, strconv.Itoa(port))
}
