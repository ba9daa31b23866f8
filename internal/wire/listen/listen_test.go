package listen

import (
	"crypto/tls"
	"errors"
	"net"
	"os"
	"strings"
	"testing"
)

func open(t *testing.T, host string) Listener {
	t.Helper()
	listener, err := Policy{}.Open(t.Context(), host)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

func wantRefusal(t *testing.T, host, text string) {
	t.Helper()
	if _, err := (Policy{}).Open(t.Context(), host); err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("Open(%q): error = %v, want one with %q", host, err, text)
	}
}

func TestExposure(t *testing.T) {
	verifying := &tls.Config{ClientAuth: tls.RequireAndVerifyClientCert}
	tests := []struct {
		name string
		ip   string
		tls  *tls.Config
		want bool
	}{
		{"loopback", "127.0.0.2", nil, false},
		{"IPv6 loopback", "::1", nil, false},
		{"no address", "", nil, true},
		{"every address", "0.0.0.0", nil, true},
		{"one address", "192.0.2.1", nil, true},
		{"TLS that verifies nobody", "0.0.0.0", &tls.Config{}, true},
		{"TLS that verifies clients", "0.0.0.0", verifying, false},
	}
	for _, test := range tests {
		if got := (Policy{TLS: test.tls}).exposes(net.ParseIP(test.ip)); got != test.want {
			t.Errorf("%s: exposed = %t, want %t", test.name, got, test.want)
		}
	}
}

func TestExposedPortNeedsInsecure(t *testing.T) {
	for _, host := range []string{":0", "tcp://0.0.0.0:0", "tcp://[::]:0"} {
		wantRefusal(t, host, "--insecure")
	}
	// No machine has this address, so to reach bind is to have passed the policy.
	_, err := Policy{Insecure: true}.Open(t.Context(), "tcp://192.0.2.1:0")
	if !errors.As(err, new(*net.OpError)) {
		t.Errorf("with Insecure: error = %v, want one from bind", err)
	}
}

func TestSyntax(t *testing.T) {
	for _, host := range []string{"", "4000", "tcp://127.0.0.1", "tcp://127.0.0.1:", "unix://", "http://127.0.0.1:1"} {
		wantRefusal(t, host, errSyntax.Error())
	}
}

func TestURL(t *testing.T) {
	listener := open(t, "127.0.0.1:0")
	if want := "tcp://" + listener.Addr().String(); listener.URL != want {
		t.Errorf("URL = %s, want %s", listener.URL, want)
	}
	for host, want := range map[string]string{
		"": "tcp://127.0.0.1:1", "::": "tcp://127.0.0.1:1", "::1": "tcp://[::1]:1", "m1": "tcp://m1:1",
	} {
		if got := localURL(host, 1); got != want {
			t.Errorf("localURL(%q) = %s, want %s", host, got, want)
		}
	}
}

func TestSocketIsPrivate(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, name := range []string{"api.sock", "@api"} {
		open(t, "unix://"+name)
		info, err := os.Stat(name)
		if err != nil {
			t.Fatal(err)
		}
		if got := info.Mode().Perm(); got != 0o600 {
			t.Errorf("%s has mode %#o", name, got)
		}
	}
}

func TestSocketPathInUse(t *testing.T) {
	t.Chdir(t.TempDir())
	first := open(t, "unix://api.sock")
	wantRefusal(t, "unix://api.sock", "another process")

	first.Listener.(*net.UnixListener).SetUnlinkOnClose(false) // as if it were killed
	_ = first.Close()
	open(t, "unix://api.sock")

	if err := os.WriteFile("notes", nil, 0o600); err != nil {
		t.Fatal(err)
	}
	wantRefusal(t, "unix://notes", "not a socket")
}

func TestSocketPathTooLong(t *testing.T) {
	wantRefusal(t, "unix://"+t.TempDir()+"/"+strings.Repeat("x", 108), "shorter")
}
