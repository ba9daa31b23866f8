package discovery

import (
	"bytes"
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/memberlist"
)

// network carries gossip in memory, with faults. Real memberlist runs on it at
// its real timings under a fake clock, so that minutes pass in milliseconds and
// a busy machine causes no false deaths.
type network struct {
	t *testing.T

	mu           sync.Mutex // guards all below
	sockets      map[string]*socket
	cutOff       map[string]bool // one side of a partition
	noUDP        map[string]bool
	noUDPBetween [2]string
	dials        map[string]int // by the address dialled
}

func simulate(t *testing.T, test func(*testing.T, *network)) {
	t.Helper()
	// Go 1.26 gives all the timers of a bubble one race detector context, and
	// crashes under -race when two threads fire timers at once.
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	synctest.Test(t, func(t *testing.T) {
		t.Cleanup(func() { advance(time.Minute) }) // memberlist's last probes must time out
		test(t, &network{
			t: t, sockets: map[string]*socket{},
			cutOff: map[string]bool{}, noUDP: map[string]bool{}, dials: map[string]int{},
		})
	})
}

// advance moves the fake clock.
func advance(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// within fails the test unless check passes before limit, on the fake clock.
func within(t *testing.T, limit time.Duration, check func() error) {
	t.Helper()
	deadline := time.Now().Add(limit)
	for check() != nil && time.Now().Before(deadline) {
		advance(100 * time.Millisecond)
	}
	if err := check(); err != nil {
		t.Fatalf("after %s: %v", limit, err)
	}
}

func agentAt(ip string, seeds ...string) GossipConfig {
	addr := netip.MustParseAddr(ip)
	return GossipConfig{
		Secret: secret, Key: keyOf(ip), Engine: true, Seeds: seeds,
		Advertise: addr, Bind: addr, Port: DefaultGossipPort, TLSPort: 7951,
	}
}

func managerAt(ip string, seeds ...string) GossipConfig {
	config := agentAt(ip, seeds...)
	config.Manager = true
	return config
}

func (n *network) start(config GossipConfig) *running {
	n.t.Helper()
	return start(n.t, config, n.listen)
}

// crash stops a member without a goodbye.
func (n *network) crash(m *running) {
	n.mu.Lock()
	delete(n.sockets, m.Addr())
	n.mu.Unlock()
	m.stop()
}

// partition parts side from the rest.
func (n *network) partition(side ...*running) (heal func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, m := range side {
		n.cutOff[m.Addr()] = true
	}
	return func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		clear(n.cutOff)
	}
}

// blockUDP drops the packets to and from these hosts.
func (n *network) blockUDP(ips ...string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, ip := range ips {
		n.noUDP[net.JoinHostPort(ip, "7950")] = true
	}
}

// blockUDPBetween drops the packets between two members only.
func (n *network) blockUDPBetween(a, b *running) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.noUDPBetween = [2]string{a.Addr(), b.Addr()}
}

func (n *network) dialsTo(addr string) int {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.dials[addr]
}

// route returns nil where the traffic is lost.
func (n *network) route(from *socket, to string, udp bool) *socket {
	n.mu.Lock()
	defer n.mu.Unlock()
	if !udp {
		n.dials[to]++
	}
	source := from.addr.String()
	if udp && (n.noUDPBetween == [2]string{source, to} || n.noUDPBetween == [2]string{to, source}) {
		return nil
	}
	if n.sockets[source] != from || n.cutOff[source] != n.cutOff[to] || udp && (n.noUDP[source] || n.noUDP[to]) {
		return nil
	}
	return n.sockets[to]
}

func (n *network) listen(bind netip.Addr, port int) (sockets, error) {
	s := &socket{
		network: n, addr: netip.AddrPortFrom(bind, uint16(port)),
		packets: make(chan *memberlist.Packet, 256), streams: make(chan net.Conn), closed: make(chan struct{}),
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.sockets[s.addr.String()] = s
	return sockets{port: port, udp: s, tcp: s, dial: s.dial}, nil
}

// socket is a port on a network, for both TCP and UDP.
type socket struct {
	net.PacketConn // nil; the transport calls only the methods below

	network *network
	addr    netip.AddrPort
	packets chan *memberlist.Packet
	streams chan net.Conn
	closed  chan struct{}
	closing sync.Once
}

func (s *socket) Addr() net.Addr { return net.UDPAddrFromAddrPort(s.addr) }

func (s *socket) ReadFrom(buffer []byte) (int, net.Addr, error) {
	select {
	case packet := <-s.packets:
		return copy(buffer, packet.Buf), packet.From, nil
	case <-s.closed:
		return 0, nil, net.ErrClosed
	}
}

func (s *socket) WriteTo(data []byte, to net.Addr) (int, error) {
	s.send(data, to.String())
	return len(data), nil
}

func (s *socket) send(data []byte, to string) {
	if peer := s.network.route(s, to, true); peer != nil {
		select {
		case peer.packets <- &memberlist.Packet{Buf: bytes.Clone(data), From: s.Addr()}:
		default:
		}
	}
}

func (s *socket) Accept() (net.Conn, error) {
	select {
	case conn := <-s.streams:
		return conn, nil
	case <-s.closed:
		return nil, net.ErrClosed
	}
}

func (s *socket) dial(ctx context.Context, addr string, timeout time.Duration) (net.Conn, error) {
	peer := s.network.route(s, addr, false)
	if peer == nil {
		select {
		case <-time.After(min(timeout, dialTimeout)):
		case <-ctx.Done():
		}
		return nil, os.ErrDeadlineExceeded
	}
	near, far := net.Pipe()
	select {
	case peer.streams <- far:
		return near, nil
	case <-peer.closed:
		return nil, errors.New("connection refused")
	}
}

func (s *socket) Close() error {
	s.closing.Do(func() { close(s.closed) })
	return nil
}
