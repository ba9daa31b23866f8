package tunnel_test

import (
	"errors"
	"io"
	"net"
	"syscall"
	"testing"
	"time"

	"github.com/shoal-cluster/shoal/internal/wire/tunnel"
)

// relayed returns the outer ends of a relay between sockets, which must end with the test.
func relayed(t *testing.T) (a, b *net.TCPConn) {
	t.Helper()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	must(err)
	defer listener.Close()
	var outer, inner [2]*net.TCPConn
	for i := range outer {
		outer[i], err = net.DialTCP("tcp", nil, listener.Addr().(*net.TCPAddr))
		must(err)
		must(outer[i].SetDeadline(time.Now().Add(time.Minute)))
		inner[i], err = listener.AcceptTCP()
		must(err)
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		tunnel.Relay(inner[0], inner[1])
	}()
	t.Cleanup(func() {
		_, _ = outer[0].Close(), outer[1].Close()
		if !endsWithin(done, time.Minute) {
			t.Fatal("the relay outlives its peers")
		}
		for _, conn := range inner {
			if conn.Close() == nil {
				t.Error("the relay left a socket open")
			}
		}
	})
	return outer[0], outer[1]
}

func eachWay(t *testing.T, test func(t *testing.T, first, second *net.TCPConn)) {
	t.Helper()
	for name, swap := range map[string]bool{"from a": false, "from b": true} {
		t.Run(name, func(t *testing.T) {
			a, b := relayed(t)
			if swap {
				a, b = b, a
			}
			test(t, a, b)
		})
	}
}

func TestRelayPassesAHalfClose(t *testing.T) {
	eachWay(t, func(t *testing.T, first, second *net.TCPConn) {
		for _, ends := range [][2]*net.TCPConn{{first, second}, {second, first}} {
			_, _ = io.WriteString(ends[0], "last words")
			_ = ends[0].CloseWrite()
			if got, err := io.ReadAll(ends[1]); err != nil || string(got) != "last words" {
				t.Fatalf("read %q, %v", got, err)
			}
		}
	})
}

func TestRelayPassesAReset(t *testing.T) {
	eachWay(t, func(t *testing.T, first, second *net.TCPConn) {
		tunnel.Abort(first)
		if _, err := io.ReadAll(second); !errors.Is(err, syscall.ECONNRESET) {
			t.Errorf("the other peer read %v, want a reset", err)
		}
	})
}
