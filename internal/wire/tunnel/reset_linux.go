package tunnel

import (
	"errors"
	"io"
	"net"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Linux charges a sender for all of a write until its last byte is read, and one that waits for room may need that
// back. So the last byte of a write that is larger than smallWrite stays unread only for largeWriteHold, unless the
// input ends by then.
const (
	smallWrite     = 4 << 10
	largeWriteHold = 10 * time.Millisecond
)

// Resettable has a unix connection end with a reset unless CloseWrite comes first, even if this process is killed.
//
// A unix socket is reset only if it is closed with input unread. So the result peeks at its input, and leaves the last
// byte in the kernel.
func Resettable(conn *net.UnixConn) net.Conn {
	raw, err := conn.SyscallConn()
	if err == nil {
		_ = raw.Control(func(fd uintptr) { err = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_PEEK_OFF, 0) })
	}
	if err != nil { // Some sandboxes lack the option.
		return conn
	}
	return &resettable{Conn: conn, raw: raw}
}

type resettable struct {
	net.Conn
	raw syscall.RawConn

	mu      sync.Mutex
	unread  int         // 1 while the kernel has a byte that Read has returned, and otherwise 0
	filled  bool        // the last read filled its buffer, so the next may get the rest of a large write
	whole   bool        // the output is complete
	release *time.Timer // of the last large write
}

func (c *resettable) Read(p []byte) (n int, err error) {
	if len(p) == 0 {
		return 0, nil
	}
	waitErr := c.raw.Read(func(fd uintptr) bool {
		n, err = c.peek(int(fd), p)
		return !errors.Is(err, unix.EAGAIN)
	})
	if waitErr != nil {
		return 0, waitErr
	}
	return n, err
}

func (c *resettable) peek(fd int, p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	n, _, err := unix.Recvfrom(fd, p, unix.MSG_PEEK)
	if err != nil {
		return 0, err
	}
	if c.release != nil {
		c.release.Stop()
	}
	if n == 0 {
		return 0, io.EOF
	}
	// This takes the byte that was left, and puts into p what is there already.
	if _, err := unix.Readv(fd, [][]byte{make([]byte, c.unread), p[:n-1]}); err != nil {
		return 0, err
	}
	if c.unread = 1; c.whole {
		c.takeLastByte(uintptr(fd))
	} else if n > smallWrite || c.filled {
		c.release = time.AfterFunc(largeWriteHold, func() { c.letGo(false) })
	}
	c.filled = n == len(p)
	return n, nil
}

func (c *resettable) letGo(forGood bool) {
	_ = c.raw.Control(func(fd uintptr) { // This fails only if the connection has been closed.
		c.mu.Lock()
		defer c.mu.Unlock()
		c.whole = c.whole || forGood
		c.takeLastByte(fd)
	})
}

// takeLastByte does nothing if none is left. The caller holds c.mu.
func (c *resettable) takeLastByte(fd uintptr) {
	_, _ = unix.Read(int(fd), make([]byte, c.unread))
	c.unread = 0
}

func (c *resettable) CloseWrite() error {
	c.letGo(true)
	return c.Conn.(*net.UnixConn).CloseWrite()
}

func (c *resettable) NetConn() net.Conn { return c.Conn }
