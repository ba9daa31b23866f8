package agent

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"

	"github.com/shoal-cluster/shoal/internal/store/identity"
	"github.com/shoal-cluster/shoal/internal/wire/tunnel"
)

var (
	// ErrProtocol marks an agent and a manager that are too many versions apart.
	ErrProtocol = errors.New("it does not speak this manager's protocol: run the same version of Shoal on both")
	// ErrUninvited marks a new node whose token is not the present one.
	ErrUninvited = errors.New("its join token does not admit new nodes: give it the one that `shoal token` prints")

	errRefused = errors.New("it refused this manager's certificate: check that it joined with this cluster's token, that the secrets here are the latest, and both clocks")
	errNotTLS  = errors.New("something other than a Shoal agent listens there")
)

// The TLS alerts that have a likely cause (RFC 8446, section 6).
const (
	alertBadCertificate        = 42
	alertNoApplicationProtocol = 120
)

// dialNode returns a connection whose other end has proved the key of the given ID.
func dialNode(ctx context.Context, id, addr, protocol string, certs []tls.Certificate) (*tls.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, exchangeTimeout)
	defer cancel()
	socket, err := (&net.Dialer{KeepAlive: keepAlive}).DialContext(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	conn := tls.Client(tunnel.Wire(socket), &tls.Config{
		MinVersion:   tls.VersionTLS13,
		Certificates: certs,
		NextProtos:   []string{protocol},
		// The pin below takes the place of a CA and a host name.
		InsecureSkipVerify: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			if err := identity.VerifyNode(state.PeerCertificates, id); err != nil {
				return err
			}
			if state.NegotiatedProtocol != protocol {
				return ErrProtocol
			}
			return nil
		},
	})
	if err := conn.HandshakeContext(ctx); err != nil {
		_ = socket.Close()
		return nil, err
	}
	return conn, nil
}

// explain words a failure for the operator who reads it in `docker info`.
func explain(addr string, err error) error {
	switch {
	case isAlert(err, alertBadCertificate):
		err = errRefused
	case isAlert(err, alertNoApplicationProtocol):
		err = ErrProtocol
	case errors.As(err, new(tls.RecordHeaderError)):
		err = errNotTLS
	}
	return fmt.Errorf("agent at %s: %w", addr, err)
}

// isAlert compares text because crypto/tls does not export the type of an alert that it received.
func isAlert(err error, alert tls.AlertError) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Err.Error() == alert.Error()
}
