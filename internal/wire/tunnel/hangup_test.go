//go:build unix

package tunnel_test

import (
	"io"
	"net"
	"os"
	"syscall"
	"testing"

	"github.com/shoal-cluster/shoal/internal/testkit/await"
)

func unixPair(t *testing.T) (pair [2]*net.UnixConn) {
	t.Helper()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		t.Fatal(err)
	}
	for i, fd := range fds {
		file := os.NewFile(uintptr(fd), "socket")
		conn, err := net.FileConn(file)
		_ = file.Close()
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = conn.Close() })
		pair[i] = conn.(*net.UnixConn)
	}
	return pair
}

// This is `docker attach` without stdin, killed while its container prints nothing.
func TestClientThatDiesAfterEndingItsInputEndsTheTunnel(t *testing.T) {
	client, server := unixPair(t), unixPair(t)
	done := join(client[1], server[1])
	if err := client[0].CloseWrite(); err != nil {
		t.Fatal(err)
	}
	if _, err := io.ReadAll(server[0]); err != nil {
		t.Fatal(err)
	}
	_ = client[0].Close()

	await.Equal(t, "whether the tunnel has ended", true, func() bool {
		select {
		case <-done:
			return true
		default:
			return false
		}
	})
}
