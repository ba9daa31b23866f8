// Package sockfile listens on and dials unix sockets in a folder whose path may have any length. A socket's address
// holds only 108 bytes, so the package reaches the folder through a descriptor. That needs Linux's /proc.
package sockfile

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
)

// Listen puts a listening socket at path, in place of whatever is there. The file appears only once prepare has given
// it its owner and mode, and it stays when the listener is closed.
func Listen(network, path string, prepare func(file string) error) (*net.UnixListener, error) {
	unfinished := path + ".new"
	if err := os.Remove(unfinished); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	listener, err := at(network, unfinished, net.ListenUnix)
	if err != nil {
		return nil, fmt.Errorf("listen at %s: %w", path, err)
	}
	listener.SetUnlinkOnClose(false)
	err = prepare(unfinished)
	if old, statErr := os.Lstat(path); err == nil && statErr == nil && old.IsDir() {
		err = os.RemoveAll(path) // A rename replaces anything but a folder.
	}
	if err == nil {
		err = os.Rename(unfinished, path)
	}
	if err != nil {
		_, _ = listener.Close(), os.Remove(unfinished)
		return nil, err
	}
	return listener, nil
}

// Dial connects to the socket at path.
func Dial(network, path string) (*net.UnixConn, error) {
	return at(network, path, func(network string, addr *net.UnixAddr) (*net.UnixConn, error) {
		return net.DialUnix(network, nil, addr)
	})
}

// at calls open with a short address for path.
func at[T any](network, path string, open func(string, *net.UnixAddr) (T, error)) (none T, err error) {
	folder, err := os.Open(filepath.Dir(path))
	if err != nil {
		return none, err
	}
	defer folder.Close()
	return open(network, &net.UnixAddr{Name: fmt.Sprintf("/proc/self/fd/%d/%s", folder.Fd(), filepath.Base(path))})
}
