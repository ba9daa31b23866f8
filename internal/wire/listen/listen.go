// Package listen opens the sockets of the Docker API. Whoever reaches one is root on every node,
// so the package refuses to open an unauthenticated port to other machines unless it is told to.
package listen

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

// Policy says how TCP ports are protected. A unix socket is protected by its mode, 0600.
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
	// Resolve once, so that the address that is checked is the one that is bound.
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

const (
	socketMode = 0o600
	// maxSocketPath is the kernel's limit, less the closing NUL.
	maxSocketPath = len(syscall.RawSockaddrUnix{}.Path) - 1
)

func openUnix(ctx context.Context, path string) (Listener, error) {
	// This also turns "@name" into a file. It would otherwise be an abstract socket, which any user can open.
	path, err := filepath.Abs(path)
	if err != nil {
		return Listener{}, err
	}
	if len(path) > maxSocketPath {
		return Listener{}, fmt.Errorf("the path has %d bytes and a unix socket's can have %d: "+
			"choose a shorter one with -H unix://PATH", len(path), maxSocketPath)
	}
	if err := removeStale(ctx, path); err != nil {
		return Listener{}, err
	}
	listener, err := listenPrivately(ctx, path)
	if err != nil {
		return Listener{}, err
	}
	return Listener{Listener: listener, URL: "unix://" + path}, nil
}

// removeStale removes a socket that a killed process left at path. It removes no other kind of file.
func removeStale(ctx context.Context, path string) error {
	info, err := os.Lstat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	if info.Mode().Type() != fs.ModeSocket {
		return errors.New("a file that is not a socket is in the way")
	}
	conn, err := new(net.Dialer).DialContext(ctx, "unix", path)
	if errors.Is(err, syscall.ECONNREFUSED) {
		return os.Remove(path)
	}
	if err != nil {
		return fmt.Errorf("the socket may be in use: %w", err)
	}
	_ = conn.Close()
	return errors.New("another process is listening there")
}
