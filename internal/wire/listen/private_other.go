//go:build !linux

package listen

import (
	"context"
	"net"
	"os"
)

// listenPrivately sets the mode after bind, because only Linux can set it before. Until
// then, the umask and the folder's mode protect the socket.
func listenPrivately(ctx context.Context, path string) (net.Listener, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "unix", path)
	if err != nil {
		return nil, err
	}
	if err := os.Chmod(path, socketMode); err != nil {
		_ = listener.Close()
		return nil, err
	}
	return listener, nil
}
