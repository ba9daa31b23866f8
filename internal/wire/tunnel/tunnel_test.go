package tunnel_test

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/shoal-cluster/shoal/internal/wire/tunnel"
)

// duplex is a connection in memory that can be closed one way. It has no
// buffers, so a write waits until it is read.
type duplex struct {
	net.Conn // the incoming direction
	out      net.Conn
}

func newDuplex() (near, far *duplex) {
	nearIn, farOut := net.Pipe()
	farIn, nearOut := net.Pipe()
	return &duplex{nearIn, nearOut}, &duplex{farIn, farOut}
}

func (d *duplex) Write(p []byte) (int, error)        { return d.out.Write(p) }
func (d *duplex) SetWriteDeadline(t time.Time) error { return d.out.SetWriteDeadline(t) }
func (d *duplex) CloseRead() error                   { return d.Conn.Close() }
func (d *duplex) CloseWrite() error                  { return d.out.Close() }
func (d *duplex) Close() error                       { return errors.Join(d.CloseRead(), d.CloseWrite()) }

// join returns a channel that is closed when Join returns.
func join(client, server net.Conn) <-chan struct{} {
	done := make(chan struct{})
	go func() {
		defer close(done)
		tunnel.Join(client, server)
	}()
	return done
}

// inMemory gives test the outer ends of a tunnel, on a simulated clock.
func inMemory(t *testing.T, test func(t *testing.T, client, server *duplex, done <-chan struct{})) {
	t.Helper()
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1)) // Go 1.26 crashes under -race if two threads fire a bubble's timers
	synctest.Test(t, func(t *testing.T) {
		client, clientSide := newDuplex()
		server, serverSide := newDuplex()
		defer client.Close()
		defer server.Close()
		test(t, client, server, join(clientSide, serverSide))
	})
}

func endsWithin(done <-chan struct{}, limit time.Duration) bool {
	select {
	case <-done:
		return true
	case <-time.After(limit):
		return false
	}
}

// sendLast writes text to from and closes that direction, and checks that to gets both.
func sendLast(t *testing.T, from, to *duplex, text string) {
	t.Helper()
	go func() {
		_, _ = io.WriteString(from, text)
		_ = from.CloseWrite()
	}()
	if got, err := io.ReadAll(to); err != nil || string(got) != text {
		t.Fatalf("read %q, %v; want %q and its end", got, err, text)
	}
}

func TestOutputFlowsLongAfterInputHasEnded(t *testing.T) {
	inMemory(t, func(t *testing.T, client, server *duplex, done <-chan struct{}) {
		sendLast(t, client, server, "input")
		if endsWithin(done, 24*time.Hour) {
			t.Fatal("the tunnel closed while the server was still working")
		}
		sendLast(t, server, client, "output")
		if !endsWithin(done, time.Second) {
			t.Error("the tunnel outlasts both directions")
		}
	})
}

func TestInputFlowsAfterOutputHasEnded(t *testing.T) {
	inMemory(t, func(t *testing.T, client, server *duplex, done <-chan struct{}) {
		sendLast(t, server, client, "output")
		sendLast(t, client, server, "input")
		if !endsWithin(done, time.Second) {
			t.Error("the tunnel outlasts both directions")
		}
	})
}

func TestClientThatNeverHangsUpIsDroppedAfterHalfAMinute(t *testing.T) {
	inMemory(t, func(t *testing.T, client, server *duplex, done <-chan struct{}) {
		sendLast(t, server, client, "output")
		if endsWithin(done, 29*time.Second) {
			t.Error("the client was dropped early")
		}
		if !endsWithin(done, 2*time.Second) {
			t.Error("the client was not dropped")
		}
	})
}

func TestInputThatTheServerRefusesIsDiscarded(t *testing.T) {
	inMemory(t, func(t *testing.T, client, server *duplex, _ <-chan struct{}) {
		_ = server.CloseRead()
		if _, err := client.Write(make([]byte, 1<<20)); err != nil {
			t.Fatalf("the client could not finish its input: %v", err)
		}
		sendLast(t, server, client, "output")
	})
}

func TestClientThatTakesNoOutputEndsTheTunnel(t *testing.T) {
	inMemory(t, func(t *testing.T, client, server *duplex, done <-chan struct{}) {
		_ = client.CloseRead()
		_, _ = io.WriteString(server, "output")
		if !endsWithin(done, time.Second) {
			t.Error("the tunnel is still open")
		}
	})
}

func TestConnectionThatCannotCloseOneWayIsClosedWhole(t *testing.T) {
	client, clientSide := net.Pipe()
	server, serverSide := newDuplex()
	done := join(clientSide, serverSide)
	_ = server.CloseWrite()
	if _, err := client.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("the client read %v, want the end of the output", err)
	}
	<-done
}

func socketPair(t testing.TB) (near, far *net.TCPConn) {
	t.Helper()
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	if near, err = net.DialTCP("tcp", nil, listener.Addr().(*net.TCPAddr)); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = near.Close() })
	_ = near.SetDeadline(time.Now().Add(90 * time.Second))
	if far, err = listener.AcceptTCP(); err != nil {
		t.Fatal(err)
	}
	return near, far
}

// Closing a socket with unread input resets it, which only a real one can show.
func TestOutputSurvivesUnreadInput(t *testing.T) {
	client, clientSide := socketPair(t)
	server, serverSide := newDuplex()
	done := join(clientSide, serverSide)
	output := make([]byte, 4<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(output)

	var peers sync.WaitGroup
	peers.Go(func() {
		_, _ = server.Write(output)
		_ = server.Close()
	})
	peers.Go(func() {
		for input := make([]byte, 4096); ; {
			if _, err := client.Write(input); err != nil {
				return
			}
		}
	})
	if got, err := io.ReadAll(client); err != nil || !bytes.Equal(got, output) {
		t.Errorf("read %d bytes, %v; want the %d that were sent", len(got), err, len(output))
	}
	_ = client.Close()
	peers.Wait()
	<-done
}

func TestResetClientEndsTheTunnelThoughTheServerIsQuiet(t *testing.T) {
	client, clientSide := socketPair(t)
	server, serverSide := newDuplex()
	defer server.Close()
	done := join(clientSide, serverSide)
	_ = client.SetLinger(0)
	_ = client.Close()
	if !endsWithin(done, 90*time.Second) {
		t.Fatal("the tunnel is still open")
	}
	if _, err := io.WriteString(server, "output"); err == nil {
		t.Error("the server's connection is still open")
	}
}
