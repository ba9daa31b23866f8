// Package peers connects a manager to the cluster's other managers, over the TLS port
// that every member has: for the store's log, to join it, and to pass requests on to the
// primary.
//
// Managers go by their IDs, and gossip says where each is today. So a manager may change
// its address, and a false claim in gossip leads nowhere: a dial pins the key.
package peers

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/shoal-cluster/shoal/internal/agent"
)

const dialTimeout = 2 * time.Second

// ErrUnreachable marks a request that is known not to have reached the other manager.
var ErrUnreachable = errors.New("manager unreachable")

// Link is one manager's end. It is safe for concurrent use.
type Link struct {
	id        string
	agents    *agent.Client
	inGossip  func() map[string]string
	transport *http.Transport
	streams   *streams
	pings     singleflight.Group // by manager ID

	mu sync.Mutex
	// addrs outlast gossip, which may be wrong about a death.
	addrs map[string]string
}

// NewLink returns the link of the manager with the given ID. InGossip returns the TLS
// addresses of the live managers, by ID.
func NewLink(id string, agents *agent.Client, inGossip func() map[string]string) *Link {
	l := &Link{id: id, agents: agents, inGossip: inGossip, addrs: map[string]string{}}
	l.streams = newStreams(l)
	l.transport = &http.Transport{
		DialContext: func(ctx context.Context, _, hostPort string) (net.Conn, error) {
			id, _, _ := net.SplitHostPort(hostPort)
			return l.Dial(ctx, id)
		},
		MaxIdleConnsPerHost: 64,
		IdleConnTimeout:     30 * time.Second,
		DisableCompression:  true,
	}
	return l
}

// Addr returns where a manager was last seen, or nothing.
func (l *Link) Addr(id string) string {
	live := l.inGossip()
	l.mu.Lock()
	defer l.mu.Unlock()
	maps.Copy(l.addrs, live)
	return l.addrs[id]
}

// Dial opens a connection on which another manager speaks HTTP.
func (l *Link) Dial(ctx context.Context, id string) (net.Conn, error) {
	return l.dial(ctx, id, l.agents.DialManager)
}

func (l *Link) dial(ctx context.Context, id string, dial func(ctx context.Context, id, addr string) (net.Conn, error)) (net.Conn, error) {
	addr := l.Addr(id)
	if addr == "" {
		return nil, fmt.Errorf("%w: %s has not been seen in gossip", ErrUnreachable, id)
	}
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	conn, err := dial(ctx, id, addr)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnreachable, err)
	}
	return conn, nil
}

// RoundTrip sends a request to the manager whose ID is the host of its URL.
func (l *Link) RoundTrip(r *http.Request) (*http.Response, error) { return l.transport.RoundTrip(r) }

// CloseIdleConnections drops the connections that are kept for later requests.
func (l *Link) CloseIdleConnections() { l.transport.CloseIdleConnections() }
