// Package peers connects a manager to the cluster's other managers, over the TLS port that every
// member has. Managers use it to replicate the store's Raft log, to join the Raft group, and to
// forward requests to the primary. A [Link] makes the calls, and a [Host] answers them.
//
// Managers are addressed by their IDs, and gossip says where each one is at present. A manager may
// therefore change its address. A false address in gossip does no harm, because every dial checks
// that the other end has the key that belongs to the ID.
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
	"github.com/shoal-cluster/shoal/internal/manager/access"
	"github.com/shoal-cluster/shoal/internal/wire/pace"
)

const (
	dialTimeout  = 2 * time.Second
	pingInterval = 500 * time.Millisecond
	pingTimeout  = 2 * time.Second
)

// ErrUnreachable marks a request that is known not to have reached the other manager.
var ErrUnreachable = errors.New("manager unreachable")

// Link makes one manager's connections to the others. It is safe for concurrent use.
type Link struct {
	id        string
	agents    *agent.Client
	inGossip  func() map[string]string
	transport *http.Transport
	streams   *streams
	pings     singleflight.Group // by manager ID

	mu sync.Mutex
	// addrs keeps each manager's last address even after gossip has declared it dead, which may be a mistake.
	addrs map[string]string
}

// NewLink returns the link of the manager with the given ID. InGossip returns the TLS
// addresses of the live managers, by ID.
func NewLink(id string, agents *agent.Client, inGossip func() map[string]string) *Link {
	l := &Link{id: id, agents: agents, inGossip: inGossip, addrs: map[string]string{}}
	l.streams = &streams{link: l, incoming: make(chan net.Conn)}
	l.streams.open, l.streams.close = context.WithCancel(context.Background())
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

// Addr returns where a manager was last seen, or "" if it has never been seen.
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

type dialFunc func(ctx context.Context, id, addr string) (net.Conn, error)

func (l *Link) dial(ctx context.Context, id string, dial dialFunc) (net.Conn, error) {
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

// call sends a request of this manager's own, which has no body, to the manager with the given ID.
func (l *Link) call(ctx context.Context, id, method, path string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, path, nil)
	if err != nil {
		return nil, err
	}
	Address(request, id, access.Caller{})
	return l.RoundTrip(request)
}

// AwaitSilence pings another manager until it fails to answer, and then returns true, or until ctx
// ends. A manager that is paused or partitioned closes no connection, so nothing else would end a request to it.
func (l *Link) AwaitSilence(ctx context.Context, id string) bool {
	for {
		// However many requests wait for a manager, they share one ping.
		pinged := l.pings.DoChan(id, func() (any, error) { return nil, l.ping(id) })
		select {
		case result := <-pinged:
			if result.Err != nil {
				return true
			}
		case <-ctx.Done():
			return false
		}
	}
}

// ping pauses before it asks. That spaces the pings out, and leaves time to read the last responses
// of a manager that has stopped.
func (l *Link) ping(id string) error {
	pace.Pause(l.streams.open, pingInterval)
	ctx, cancel := context.WithTimeout(l.streams.open, pingTimeout)
	defer cancel()
	response, err := l.call(ctx, id, http.MethodHead, "/_ping")
	if err != nil {
		return err
	}
	return response.Body.Close()
}
