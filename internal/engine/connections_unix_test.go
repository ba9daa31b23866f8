//go:build unix

package engine

import (
	"context"
	"errors"
	"io"
	"net"
	"syscall"
	"testing"
)

// Loopback loses nothing, but the reset shows that the kernel has let go of the connection.
func TestAbandonedCallIsNotDeliveredLater(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	endpoint := &Endpoint{Dial: func(context.Context) (net.Conn, error) {
		return net.Dial("tcp", listener.Addr().String())
	}}
	ours, err := endpoint.dialForCalls(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	theirs, err := listener.Accept()
	if err != nil {
		t.Fatal(err)
	}
	defer theirs.Close()

	_ = ours.Close()
	if _, err := io.ReadAll(theirs); !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("the connection ended with %v, want a reset", err)
	}
}
