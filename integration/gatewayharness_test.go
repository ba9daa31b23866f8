package integration

import (
	"errors"
	"io"
	"net"
	"net/netip"
	"syscall"
	"testing"
	"time"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
)

// sitePort is published as `site` says. Simulated engines open no ports, so tests listen for them.
const (
	sitePort = 18080
	site     = "-p 18080:80 "
)

// An endpoint is a port at a gateway, or at a node.
type endpoint struct {
	t  *testing.T
	at netip.AddrPort
}

func siteAt(t *testing.T, ip netip.Addr) endpoint {
	return endpoint{t, netip.AddrPortFrom(ip, sitePort)}
}

// newGateway returns sitePort at a fresh address, and the flags that put a gateway there.
func newGateway(t *testing.T, flags ...string) (endpoint, []string) {
	t.Helper()
	ip := rig.NewAddress(t).Addr()
	return siteAt(t, ip), append([]string{"--gateway", ip.String()}, flags...)
}

func (e endpoint) listen() *net.TCPListener {
	e.t.Helper()
	listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(e.at))
	rig.Check(e.t, err)
	e.t.Cleanup(func() { _ = listener.Close() })
	return listener
}

// serve answers each connection with text.
func (e endpoint) serve(text string) *net.TCPListener {
	e.t.Helper()
	listener := e.listen()
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_, _ = io.WriteString(conn, text)
			_ = conn.Close()
		}
	}()
	return listener
}

// serveNames has each engine's site answer with the engine's name.
func serveNames(t *testing.T, engines []*rig.Engine) (listeners []*net.TCPListener) {
	t.Helper()
	for _, e := range engines {
		listeners = append(listeners, siteAt(t, e.Addr.Addr()).serve(e.Name()))
	}
	return listeners
}

// answer returns all that a connection gives, or else "refused", "reset" or the error.
func (e endpoint) answer() string {
	var text []byte
	conn, err := net.Dial("tcp", e.at.String())
	if err == nil {
		defer conn.Close()
		_ = conn.SetDeadline(time.Now().Add(time.Minute))
		text, err = io.ReadAll(conn)
	}
	switch {
	case err == nil:
		return string(text)
	case errors.Is(err, syscall.ECONNREFUSED):
		return "refused"
	case errors.Is(err, syscall.ECONNRESET):
		return "reset"
	}
	return err.Error()
}

// answers counts what six connections give.
func (e endpoint) answers() map[string]int {
	counts := map[string]int{}
	for range 6 {
		counts[e.answer()]++
	}
	return counts
}

// connect returns both ends of a connection through the endpoint to a listener.
func (e endpoint) connect(to *net.TCPListener) (client, server *net.TCPConn) {
	e.t.Helper()
	deadline := time.Now().Add(time.Minute)
	client, err := net.DialTCP("tcp", nil, net.TCPAddrFromAddrPort(e.at))
	rig.Check(e.t, errors.Join(err, to.SetDeadline(deadline)))
	server, err = to.AcceptTCP()
	rig.Check(e.t, err)
	rig.Check(e.t, errors.Join(client.SetDeadline(deadline), server.SetDeadline(deadline)))
	e.t.Cleanup(func() { _, _ = client.Close(), server.Close() })
	return client, server
}
