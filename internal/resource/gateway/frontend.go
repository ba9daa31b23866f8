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
	// maxTries bounds how many containers one connection is offered to.
	maxTries = 3
	// acceptPause is for a process that has run out of files.
	acceptPause = 100 * time.Millisecond
)

// door is one address of this machine, and the containers that would answer there.
type door struct {
	at netip.AddrPort

	// Gateway.opening guards these.
	listener *net.TCPListener // nil while it is not open
	warned   bool

	// Gateway.mu guards these.
	backends []*backend // in the order of their containers' IDs
	turn     int
}

func (d *door) enter(b *backend, present bool) {
	if !present {
		d.backends = slices.DeleteFunc(d.backends, func(other *backend) bool { return other == b })
		return
	}
	i, _ := slices.BinarySearchFunc(d.backends, b, func(x, y *backend) int { return strings.Compare(x.container.ID, y.container.ID) })
	d.backends = slices.Insert(d.backends, i, b)
}

// candidates returns the backends for one connection: the fittest of the service that has
// the port, starting with the one whose turn it is.
func (g *Gateway) candidates(d *door) (fittest []*backend) {
	g.mu.Lock()
	defer g.mu.Unlock()
	best := 0
	for _, b := range d.backends {
		switch fitness := b.fitness(); {
		case b.service != g.claims[d.at.Port()].service:
		case fitness > best:
			best, fittest = fitness, []*backend{b}
		case fitness == best:
			fittest = append(fittest, b)
		}
	}
	if len(fittest) == 0 {
		return nil
	}
	d.turn = (d.turn + 1) % len(fittest)
	return slices.Concat(fittest[d.turn:], fittest[:d.turn])[:min(len(fittest), maxTries)]
}

func (g *Gateway) accept(d *door, listener *net.TCPListener) {
	for {
		switch client, err := listener.AcceptTCP(); {
		case err == nil:
			candidates := g.candidates(d)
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
	_ = client.SetLinger(0) // a reset is the nearest thing to a refusal
}
