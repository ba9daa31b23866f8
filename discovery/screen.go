package discovery

import (
	"bytes"
	"context"
	"io"
	"log"
	"net"
	"sync"
	"time"

	"github.com/hashicorp/memberlist"
)

// screen is a memberlist.Transport that passes on only what is well formed. memberlist
// trusts whatever it can decrypt, and panics over some of it on goroutines of its own,
// where nothing can recover.
type screen struct {
	memberlist.Transport
	wire    wire
	packets chan *memberlist.Packet
	streams chan net.Conn

	ctx     context.Context
	stop    context.CancelFunc
	passing sync.WaitGroup
}

// newScreen returns a screen that can dial, and lets nothing else in until it is opened.
func newScreen(transport memberlist.Transport, w wire) *screen {
	s := &screen{Transport: transport, wire: w, packets: make(chan *memberlist.Packet), streams: make(chan net.Conn)}
	s.ctx, s.stop = context.WithCancel(context.Background())
	return s
}

// open lets others in. That must wait for memberlist.Create, which listens before it has
// listed its own member, and may fail to list it if a rumour of an earlier run comes first.
func (s *screen) open(logger *log.Logger) {
	s.passing.Go(func() { s.passPackets(logger) })
	s.passing.Go(s.passStreams)
}

func (s *screen) passPackets(logger *log.Logger) {
	for {
		select {
		case <-s.ctx.Done():
			return
		case packet := <-s.Transport.PacketCh():
			if !s.wire.isSafePacket(packet.Buf) {
				logger.Printf("Dropped a packet from %s: %v", packet.From, errMalformed)
				continue
			}
			select {
			case s.packets <- packet:
			case <-s.ctx.Done():
			}
		}
	}
}

func (s *screen) passStreams() {
	for {
		select {
		case <-s.ctx.Done():
			return
		case conn := <-s.Transport.StreamCh():
			select {
			case s.streams <- &screenedConn{Conn: conn, wire: s.wire}:
			case <-s.ctx.Done():
				_ = conn.Close()
			}
		}
	}
}

func (s *screen) PacketCh() <-chan *memberlist.Packet { return s.packets }
func (s *screen) StreamCh() <-chan net.Conn           { return s.streams }

func (s *screen) DialTimeout(addr string, timeout time.Duration) (net.Conn, error) {
	conn, err := s.Transport.DialTimeout(addr, timeout)
	if err != nil {
		return nil, err
	}
	return &screenedConn{Conn: conn, wire: s.wire}, nil
}

func (s *screen) Shutdown() error {
	s.stop()
	s.passing.Wait()
	return s.Transport.Shutdown()
}

// screenedConn yields the one message that a stream carries each way, once it has all of it.
type screenedConn struct {
	net.Conn
	wire    wire
	message io.Reader // nil until the first Read
}

func (c *screenedConn) Read(p []byte) (int, error) {
	if c.message == nil {
		frame, err := c.wire.readFrame(c.Conn)
		if c.message = bytes.NewReader(frame); err != nil {
			return 0, err
		}
	}
	return c.message.Read(p)
}
