package discovery

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/memberlist"

	"github.com/shoal-cluster/shoal/internal/wire/pace"
)

// errorPause keeps a lasting error, such as a lack of file descriptors, from spinning.
const errorPause = 100 * time.Millisecond

// transport is a memberlist.Transport. The library's own does not serve, for three reasons:
//
//   - memberlist trusts whatever it can decrypt, and panics over some of it on goroutines of its own, where nothing can
//     recover. This transport passes on only messages that are well formed: see [wire].
//   - memberlist has no hook for a caller with the wrong key, or for a probe that only TCP answered. Here both show.
//   - Its transport allocates 64 KiB for each packet, and leaves outgoing streams open at Shutdown, so that a silent
//     peer would hold up our exit.
type transport struct {
	sockets sockets
	wire    wire
	alerts  *alerts
	// onlyTCPAnswered is called after a probe that had an answer over TCP and none over UDP. It must not block.
	onlyTCPAnswered func(peer netip.AddrPort)

	packets chan *memberlist.Packet
	streams chan net.Conn
	// udpAcks has the sequence numbers of the latest pings that were answered over UDP, each at its own remainder.
	udpAcks [64]atomic.Uint32

	ctx     context.Context // ends at Shutdown
	stop    context.CancelFunc
	readers sync.WaitGroup
}

// newTransport returns a transport that can dial. It lets nothing else in until it is opened.
func newTransport(ctx context.Context, s sockets, w wire, a *alerts, onlyTCPAnswered func(netip.AddrPort)) *transport {
	t := &transport{
		sockets: s, wire: w, alerts: a, onlyTCPAnswered: onlyTCPAnswered,
		packets: make(chan *memberlist.Packet), streams: make(chan net.Conn),
	}
	t.ctx, t.stop = context.WithCancel(ctx)
	return t
}

// open starts to receive. Call it only after memberlist.Create, which listens before it has listed its own member, and
// may fail to list it if a rumour about an earlier run arrives first.
func (t *transport) open() {
	t.readers.Go(t.receivePackets)
	t.readers.Go(t.acceptStreams)
}

func (t *transport) receivePackets() {
	buffer := make([]byte, math.MaxUint16)
	for t.ctx.Err() == nil {
		size, from, err := t.sockets.udp.ReadFrom(buffer)
		if err != nil {
			t.pauseAfter(err)
			continue
		}
		ack, err := t.wire.checkPacket(buffer[:size])
		if errors.Is(err, ErrWrongKey) {
			t.alerts.calledWithWrongKey(from)
		}
		if err != nil {
			t.alerts.debug(fmt.Sprintf("Dropped a packet from %s: %v", from, err))
			continue
		}
		if ack != noAck {
			t.udpAck(ack).Store(ack)
		}
		select {
		case t.packets <- &memberlist.Packet{Buf: bytes.Clone(buffer[:size]), From: from, Timestamp: time.Now()}:
		case <-t.ctx.Done():
		}
	}
}

func (t *transport) udpAck(ack uint32) *atomic.Uint32 { return &t.udpAcks[ack%uint32(len(t.udpAcks))] }

func (t *transport) acceptStreams() {
	for t.ctx.Err() == nil {
		conn, err := t.sockets.tcp.Accept()
		if err != nil {
			t.pauseAfter(err)
			continue
		}
		t.alerts.dialled.Store(true)
		select {
		case t.streams <- &checkedConn{Conn: conn, readFrame: t.readRequest}:
		case <-t.ctx.Done():
			_ = conn.Close()
		}
	}
}

// readRequest also passes on a frame that has the wrong key. memberlist answers that with an error under our key, and
// so the caller learns why it is refused.
func (t *transport) readRequest(conn net.Conn) ([]byte, error) {
	frame, _, err := t.wire.readFrame(conn)
	if errors.Is(err, ErrWrongKey) {
		t.alerts.calledWithWrongKey(conn.RemoteAddr())
		return frame, nil
	}
	return frame, err
}

func (t *transport) pauseAfter(err error) {
	if pace.Pause(t.ctx, errorPause) {
		t.alerts.debug(err.Error())
	}
}

// DialTimeout opens a stream to exchange lists, or to repeat a ping that has had no prompt answer over UDP. For a
// ping, timeout is what remains of the probe. Until then an answer may still arrive over UDP, through another member.
func (t *transport) DialTimeout(addr string, timeout time.Duration) (net.Conn, error) {
	probeEnd := time.Now().Add(timeout)
	conn, err := t.sockets.dial(t.ctx, addr, timeout)
	if err != nil {
		return nil, err
	}
	return &checkedConn{Conn: conn, readFrame: func(conn net.Conn) ([]byte, error) {
		frame, ack, err := t.wire.readFrame(conn)
		if ack != noAck {
			time.AfterFunc(time.Until(probeEnd), func() { t.endProbe(addr, ack) })
		}
		return frame, err
	}}, nil
}

// endProbe is called at the end of a probe that was answered over TCP.
func (t *transport) endProbe(addr string, ack uint32) {
	if peer, err := netip.ParseAddrPort(addr); err == nil && t.ctx.Err() == nil && t.udpAck(ack).Load() != ack {
		t.onlyTCPAnswered(peer)
	}
}

func (t *transport) PacketCh() <-chan *memberlist.Packet { return t.packets }
func (t *transport) StreamCh() <-chan net.Conn           { return t.streams }

func (t *transport) FinalAdvertiseAddr(ip string, port int) (net.IP, int, error) {
	addr, err := netip.ParseAddr(ip)
	return addr.AsSlice(), port, err
}

func (t *transport) WriteTo(data []byte, addr string) (time.Time, error) {
	to, err := netip.ParseAddrPort(addr)
	if err == nil {
		_, err = t.sockets.udp.WriteTo(data, net.UDPAddrFromAddrPort(to))
	}
	return time.Now(), err
}

func (t *transport) Shutdown() error {
	t.stop()
	defer t.readers.Wait()
	return errors.Join(t.sockets.tcp.Close(), t.sockets.udp.Close())
}

// checkedConn yields the one message that a stream carries each way, once readFrame has read and checked all of it.
type checkedConn struct {
	net.Conn
	readFrame func(net.Conn) ([]byte, error)
	message   io.Reader // nil until the first Read
}

func (c *checkedConn) Read(p []byte) (int, error) {
	if c.message == nil {
		c.message = bytes.NewReader(nil)
		frame, err := c.readFrame(c.Conn)
		if err != nil {
			return 0, err
		}
		c.message = bytes.NewReader(frame)
	}
	return c.message.Read(p)
}
