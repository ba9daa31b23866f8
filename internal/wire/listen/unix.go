package listen

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"syscall"
)

const (
	socketMode = 0o600
	// maxSocketPath is the kernel's limit, less the closing NUL.
	maxSocketPath = len(syscall.RawSockaddrUnix{}.Path) - 1
)

func openUnix(ctx context.Context, path string) (Listener, error) {
	// This also makes a file of "@name", which would be an abstract socket, open to all.
	path, err := filepath.Abs(path)
	if err != nil {
		return Listener{}, err
	}
	if len(path) > maxSocketPath {
		return Listener{}, fmt.Errorf("the path has %d bytes and a unix socket's can have %d: choose a shorter one with -H unix://PATH",
			len(path), maxSocketPath)
	}
	if err := removeStale(ctx, path); err != nil {
		return Listener{}, err
	}
	listener, err := listenPrivately(ctx, path)
	if err != nil {
		return Listener{}, err
	}
	return Listener{Listener: listener, URL: "unix://" + path}, nil
}

// removeStale removes a socket that a killed process left at path, and nothing else.
func removeStale(ctx context.Context, path string) error {
	info, err := os.Lstat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	if info.Mode().Type() != fs.ModeSocket {
		return errors.New("a file that is not a socket is in the way")
	}
	conn, err := new(net.Dialer).DialContext(ctx, "unix", path)
	if errors.Is(err, syscall.ECONNREFUSED) {
		return os.Remove(path)
	}
	if err != nil {
		return fmt.Errorf("the socket may be in use: %w", err)
	}
	_ = conn.Close()
	return errors.New("another process is listening there")
}
