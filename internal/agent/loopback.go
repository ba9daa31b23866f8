package agent

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/netip"
	"time"

	"github.com/shoal-cluster/shoal/internal/wire/tunnel"
)

// loopbackTarget opens a connection in loopbackProtocol. The agent answers with one byte if
// it has connected, and the rest is the target's.
type loopbackTarget struct {
	IP   [16]byte
	Port uint16
}

// DialLoopback connects to a port on the loopback of the node with the given ID, at addr.
func (c *Client) DialLoopback(ctx context.Context, id, addr string, target netip.AddrPort) (net.Conn, error) {
	conn, err := c.dialStream(ctx, id, addr, loopbackProtocol)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if err = binary.Write(conn, binary.BigEndian, loopbackTarget{target.Addr().As16(), target.Port()}); err == nil {
		_, err = io.ReadFull(conn, make([]byte, 1))
	}
	if err != nil {
		_ = conn.Close()
		return nil, explain(addr, fmt.Errorf("connect to %s: %w", target, err))
	}
	return conn, nil
}

func passToLoopback(ctx context.Context, manager net.Conn) {
	var target loopbackTarget
	_ = manager.SetReadDeadline(time.Now().Add(exchangeTimeout))
	if binary.Read(manager, binary.BigEndian, &target) != nil {
		return
	}
	_ = manager.SetReadDeadline(time.Time{})
	ip := netip.AddrFrom16(target.IP).Unmap()
	if !ip.IsLoopback() {
		return
	}
	local, err := (&net.Dialer{Timeout: exchangeTimeout}).DialContext(ctx, "tcp", netip.AddrPortFrom(ip, target.Port).String())
	if err != nil {
		return
	}
	defer context.AfterFunc(ctx, func() { tunnel.Abort(local, manager) })()
	_, _ = manager.Write([]byte{1}) // if that fails, so does the relay
	tunnel.Relay(manager, local)
}
