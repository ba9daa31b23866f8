package remote

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/containerd/errdefs"
)

// TestMain lets the test binary stand in for ssh. It then notes its arguments, and joins
// its standard streams to a server as `docker system dial-stdio` does.
func TestMain(m *testing.M) {
	if filepath.Base(os.Args[0]) != "ssh" {
		os.Exit(m.Run())
	}
	logins, err := os.OpenFile(os.Getenv("LOGINS"), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		panic(err)
	}
	fmt.Fprintln(logins, os.Args[1:])
	server, err := net.Dial("tcp", os.Getenv("SERVER"))
	if err != nil {
		panic(err)
	}
	go func() { _, _ = io.Copy(server, os.Stdin) }()
	_, _ = io.Copy(os.Stdout, server)
}

func TestSSHHostIsReachedWithOneLogin(t *testing.T) {
	isolate(t)
	server := httptest.NewServer(http.HandlerFunc(manager))
	defer server.Close()
	dir := t.TempDir()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	if err := os.Symlink(self, filepath.Join(dir, "ssh")); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", dir)
	t.Setenv("LOGINS", filepath.Join(dir, "logins"))
	t.Setenv("SERVER", server.Listener.Addr().String())

	m, err := Connect(t.Context(), "ssh://ada@far:2222/run/shoal.sock")
	if err != nil {
		t.Fatal(err)
	}
	if _, err := m.Call(t.Context(), http.MethodGet, "/thing", nil, nil); !errdefs.IsNotFound(err) {
		t.Errorf("got %v, want the manager's 404", err)
	}
	logins, _ := os.ReadFile(filepath.Join(dir, "logins"))
	for _, want := range []string{"-l ada", "-p 2222", "far", "unix:///run/shoal.sock", "system dial-stdio"} {
		if strings.Count(string(logins), want) != 1 {
			t.Errorf("want one login with %q, got: %s", want, logins)
		}
	}
}
