package gateway

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/shoal-cluster/shoal/internal/wire/tunnel"
)

const (
	// maxTries limits how many containers one connection is offered to.
	maxTries = 3
	// acceptPause is the wait after a failed accept, as when the process has run out of file descriptors.
	acceptPause = 100 * time.Millisecond
)

// frontend is one address and port of this machine, and the containers that would answer there.
type frontend struct {
	at netip.AddrPort

	// Gateway.opening guards these.
	listener *net.TCPListener // nil while it is not open
	warned   bool

	// Gateway.mu guards these.
	backends []*backend // in the order of their containers' IDs
	turn     int
}

// set adds or removes a backend.
func (f *frontend) set(b *backend, present bool) {
	if !present {
		f.backends = slices.DeleteFunc(f.backends, func(other *backend) bool { return other == b })
		return
	}
	i, _ := slices.BinarySearchFunc(f.backends, b, func(x, y *backend) int {
		return strings.Compare(x.container.ID, y.container.ID)
	})
	f.backends = slices.Insert(f.backends, i, b)
}

// candidates returns the backends to try for one connection. They are the fittest of the service that owns the
// port, in round-robin order.
func (g *Gateway) candidates(f *frontend) (fittest []*backend) {
	g.mu.Lock()
	defer g.mu.Unlock()
	best := 0
	for _, b := range f.backends {
		switch fitness := b.fitness(); {
		case b.service != g.owners[f.at.Port()].service:
		case fitness > best:
			best, fittest = fitness, []*backend{b}
		case fitness == best:
			fittest = append(fittest, b)
		}
	}
	if len(fittest) == 0 {
		return nil
	}
	f.turn = (f.turn + 1) % len(fittest)
	return slices.Concat(fittest[f.turn:], fittest[:f.turn])[:min(len(fittest), maxTries)]
}

func (g *Gateway) accept(f *frontend, listener *net.TCPListener) {
	for {
		switch client, err := listener.AcceptTCP(); {
		case err == nil:
			candidates := g.candidates(f)
			g.tasks.Go(func() { g.forward(client, candidates) })
		case errors.Is(err, net.ErrClosed):
			return
		default:
			time.Sleep(acceptPause)
		}
	}
}

func (g *Gateway) forward(client *net.TCPConn, candidates []*backend) {
	defer client.Close()
	for _, b := range candidates {
		if server, err := g.dial(b); err == nil {
			defer context.AfterFunc(g.open, func() { tunnel.Abort(client, server) })()
			tunnel.Relay(client, server)
			return
		}
	}
	_ = client.SetLinger(0) // A reset is the closest thing to a refused connection.
}
