package buildkit

import (
	"context"
	"net"
	"net/http"
)

// engineHost stands in for an address that is never dialled.
const engineHost = "engine:80"

func onlyHTTP2() *http.Protocols {
	var protocols http.Protocols
	protocols.SetUnencryptedHTTP2(true)
	return &protocols
}

// connect starts HTTP/2 on an open connection.
func connect(ctx context.Context, conn net.Conn) (*http.ClientConn, error) {
	transport := &http.Transport{
		Protocols:          onlyHTTP2(),
		DialContext:        func(context.Context, string, string) (net.Conn, error) { return conn, nil },
		DisableCompression: true,
	}
	return transport.NewClientConn(ctx, "http", engineHost)
}

// soleListener hands a server one connection.
type soleListener struct {
	conn     net.Conn
	accepted bool
}

func (l *soleListener) Accept() (net.Conn, error) {
	if l.accepted {
		return nil, net.ErrClosed
	}
	l.accepted = true
	// The wrapper hides TLS, whose handshake settled on HTTP/1.1.
	return struct{ net.Conn }{l.conn}, nil
}

func (l *soleListener) Addr() net.Addr { return l.conn.LocalAddr() }
func (l *soleListener) Close() error   { return nil }
