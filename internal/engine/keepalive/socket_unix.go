//go:build unix

package keepalive

import (
	"errors"
	"net"
	"syscall"
)

// peek asks the kernel whether a socket has nothing to be read: neither data nor the end of the stream.
func peek(socket net.Conn) (quiet, known bool) {
	file, ok := socket.(syscall.Conn)
	if !ok {
		return false, false
	}
	raw, err := file.SyscallConn()
	if err == nil {
		err = raw.Control(func(fd uintptr) {
			_, _, err := syscall.Recvfrom(int(fd), make([]byte, 1), syscall.MSG_PEEK) // Go's sockets do not block
			quiet = errors.Is(err, syscall.EAGAIN)
		})
	}
	return quiet && err == nil, true
}

// OpenFileLimit returns how many files and sockets the process may have open.
func OpenFileLimit() int {
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil {
		return usualFileLimit
	}
	return int(min(limit.Cur, 1<<30))
}
