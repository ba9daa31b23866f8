//go:build unix

package tunnel

import (
	"net"
	"syscall"

	"golang.org/x/sys/unix"
)

// HungUp reports whether a socket's peer has closed both directions. TCP learns
// that only from its keep-alive probes, a minute or so later.
func HungUp(conn net.Conn) (gone bool) {
	socket, ok := Socket(conn).(syscall.Conn)
	if !ok {
		return false
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return true
	}
	err = raw.Control(func(fd uintptr) {
		polled := []unix.PollFd{{Fd: int32(fd)}}
		_, _ = unix.Poll(polled, 0) // An interrupted poll reports no event.
		gone = polled[0].Revents&(unix.POLLHUP|unix.POLLERR) != 0
	})
	return gone || err != nil
}
