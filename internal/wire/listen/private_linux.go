package listen

import (
	"context"
	"errors"
	"net"
	"syscall"
)

// listenPrivately sets the mode before bind, which copies it to the file. With a later chmod the
// socket would be open for a moment, and changing the umask would affect the whole process.
func listenPrivately(ctx context.Context, path string) (net.Listener, error) {
	config := net.ListenConfig{Control: func(_, _ string, socket syscall.RawConn) error {
		var chmodErr error
		err := socket.Control(func(fd uintptr) { chmodErr = syscall.Fchmod(int(fd), socketMode) })
		return errors.Join(err, chmodErr)
	}}
	return config.Listen(ctx, "unix", path)
}
