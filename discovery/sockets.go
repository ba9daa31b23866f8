package discovery

import (
	"bytes"
	"context"
	"errors"
	"log"
	"math"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/hashicorp/memberlist"
)

const (
	// receiveBuffer holds a burst of packets. The kernel may grant less.
	receiveBuffer = 2 << 20

	// errorPause keeps a lasting error, such as a lack of descriptors, from spinning.
	errorPause = 100 * time.Millisecond
)

// sockets is a memberlist.Transport. memberlist's own allocates 64 KiB for each
// packet, and its Shutdown leaves outgoing streams open, so that a silent peer
// would hold up our exit.
type sockets struct {
	tcp     *net.TCPListener
	udp     *net.UDPConn
	logger  *log.Logger
	packets chan *memberlist.Packet
	streams chan net.Conn

	ctx     context.Context
	hangUp  context.CancelFunc
	readers sync.WaitGroup
}

func openSockets(addr netip.AddrPort, logger *log.Logger) (*sockets, error) {
	tcp, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(addr))
	if err != nil {
		return nil, err
	}
	s := &sockets{tcp: tcp, logger: logger, packets: make(chan *memberlist.Packet), streams: make(chan net.Conn)}
	s.udp, err = net.ListenUDP("udp", net.UDPAddrFromAddrPort(netip.AddrPortFrom(addr.Addr(), uint16(s.port()))))
	if err != nil {
		_ = tcp.Close()
		return nil, err
	}
	_ = s.udp.SetReadBuffer(receiveBuffer) // the default will do
	s.ctx, s.hangUp = context.WithCancel(context.Background())
	s.readers.Go(s.receive)
	s.readers.Go(s.accept)
	return s, nil
}

func (s *sockets) port() int { return s.tcp.Addr().(*net.TCPAddr).Port }

func (s *sockets) receive() {
	buffer := make([]byte, math.MaxUint16)
	for s.ctx.Err() == nil {
		size, from, err := s.udp.ReadFrom(buffer)
		if err != nil {
			s.pauseAfter(err)
		} else if size > 0 {
			select {
			case s.packets <- &memberlist.Packet{Buf: bytes.Clone(buffer[:size]), From: from, Timestamp: time.Now()}:
			case <-s.ctx.Done():
			}
		}
	}
}

func (s *sockets) accept() {
	for s.ctx.Err() == nil {
		conn, err := s.tcp.Accept()
		if err != nil {
			s.pauseAfter(err)
			continue
		}
		select {
		case s.streams <- conn:
		case <-s.ctx.Done():
			_ = conn.Close()
		}
	}
}

func (s *sockets) pauseAfter(err error) {
	select {
	case <-time.After(errorPause):
		s.logger.Print(err)
	case <-s.ctx.Done():
	}
}

func (s *sockets) PacketCh() <-chan *memberlist.Packet { return s.packets }
func (s *sockets) StreamCh() <-chan net.Conn           { return s.streams }

func (s *sockets) FinalAdvertiseAddr(ip string, port int) (net.IP, int, error) {
	addr, err := netip.ParseAddr(ip)
	return addr.AsSlice(), port, err
}

func (s *sockets) WriteTo(data []byte, addr string) (time.Time, error) {
	to, err := netip.ParseAddrPort(addr)
	if err == nil {
		_, err = s.udp.WriteTo(data, net.UDPAddrFromAddrPort(to))
	}
	return time.Now(), err
}

func (s *sockets) DialTimeout(addr string, timeout time.Duration) (net.Conn, error) {
	return dial(s.ctx, addr, timeout)
}

func (s *sockets) Shutdown() error {
	s.hangUp()
	defer s.readers.Wait()
	return errors.Join(s.tcp.Close(), s.udp.Close())
}
