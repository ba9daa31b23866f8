package remote

import (
	"crypto/sha256"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/containerd/errdefs"
)

// isolate hides the user's own settings, and returns an empty DOCKER_CONFIG.
func isolate(t *testing.T) string {
	for _, name := range []string{"HOST", "CONTEXT", "TLS", "TLS_VERIFY", "CERT_PATH"} {
		t.Setenv("DOCKER_"+name, "")
	}
	config := t.TempDir()
	t.Setenv("DOCKER_CONFIG", config)
	return config
}

func write(t *testing.T, path, content string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}

// addContext returns the folder for the new context's TLS files.
func addContext(t *testing.T, config, name, host string) string {
	id := fmt.Sprintf("%x", sha256.Sum256([]byte(name)))
	write(t, filepath.Join(config, "contexts/meta", id, "meta.json"),
		fmt.Sprintf(`{"Endpoints":{"docker":{"Host":%q}}}`, host))
	return filepath.Join(config, "contexts/tls", id, "docker")
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got error %v, want one with %q", err, text)
	}
}

func TestFindFollowsDockersOrder(t *testing.T) {
	config := isolate(t)
	addContext(t, config, "a", "tcp://a")
	addContext(t, config, "b", "tcp://b")
	want := func(flag, want string) {
		t.Helper()
		if got, err := find(flag); err != nil || got.String() != want {
			t.Errorf("found %s, %v; want %s", got, err, want)
		}
	}

	want("", "unix:///var/run/docker.sock (docker's default)")
	write(t, filepath.Join(config, "config.json"), `{"currentContext": "a"}`)
	want("", "tcp://a (docker context a)")
	t.Setenv("DOCKER_CONTEXT", "default")
	want("", "unix:///var/run/docker.sock (docker's default)")
	t.Setenv("DOCKER_CONTEXT", "b")
	want("", "tcp://b (docker context b)")
	t.Setenv("DOCKER_CONTEXT", "absent")
	_, err := find("")
	wantError(t, err, `no docker context "absent"`)
	t.Setenv("DOCKER_HOST", "tcp://c")
	want("", "tcp://c (DOCKER_HOST)")
	want("tcp://d", "tcp://d (-H)")
}

func TestHostsBecomeURLs(t *testing.T) {
	for host, want := range map[string]string{
		"unix:///s.sock": "http://docker",
		"tcp://m":        "http://m:2375",
		"m:4000":         "http://m:4000",
		":4000":          "http://localhost:4000",
		"tcp://[::1]/":   "http://[::1]:2375",
	} {
		if got, _, err := (endpoint{host: host}).route(); err != nil || got.String() != want {
			t.Errorf("%s became %s, %v; want %s", host, &got, err, want)
		}
	}
	_, _, err := endpoint{host: "ssh://ada:secret@m"}.route()
	wantError(t, err, "password")
}

func manager(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Server", "Shoal/1 (linux)")
	if r.URL.Path != "/_ping" {
		http.Error(w, `{"message": "No such thing"}`, http.StatusNotFound)
	}
}

func hostOf(server *httptest.Server) string { return "tcp://" + server.Listener.Addr().String() }

func TestRefusalKeepsItsWordsAndClass(t *testing.T) {
	isolate(t)
	server := httptest.NewServer(http.HandlerFunc(manager))
	defer server.Close()
	m, err := Connect(t.Context(), hostOf(server))
	if err != nil {
		t.Fatal(err)
	}
	_, err = m.Call(t.Context(), http.MethodGet, "/thing", nil, nil)
	if !errdefs.IsNotFound(err) || err.Error() != "No such thing" {
		t.Errorf("got %v, want the manager's 404", err)
	}
}

func TestOnlyAManagerWillDo(t *testing.T) {
	isolate(t)
	tests := map[string]string{"Api-Version": "is a plain Docker engine", "Other": "is not a Shoal manager"}
	for header, want := range tests {
		handler := func(w http.ResponseWriter, _ *http.Request) { w.Header().Set(header, "1.51") }
		server := httptest.NewServer(http.HandlerFunc(handler))
		_, err := Connect(t.Context(), hostOf(server))
		wantError(t, err, want)
		server.Close()
	}
}

func TestTLS(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(manager))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	ca := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))

	for name, test := range map[string]struct {
		setUp   func(t *testing.T, config string)
		wantErr string
	}{
		"verified": {setUp: func(t *testing.T, config string) {
			t.Setenv("DOCKER_TLS_VERIFY", "1")
			t.Setenv("DOCKER_CERT_PATH", filepath.Join(config, "certs"))
			write(t, filepath.Join(config, "certs/ca.pem"), ca)
		}},
		"unverified": {setUp: func(t *testing.T, _ string) { t.Setenv("DOCKER_TLS", "1") }},
		"no CA":      {wantErr: "ca.pem", setUp: func(t *testing.T, _ string) { t.Setenv("DOCKER_TLS_VERIFY", "1") }},
		"context": {setUp: func(t *testing.T, config string) {
			t.Setenv("DOCKER_HOST", "")
			t.Setenv("DOCKER_CONTEXT", "c")
			write(t, filepath.Join(addContext(t, config, "c", hostOf(server)), "ca.pem"), ca)
		}},
		"context without the CA": {wantErr: "certificate", setUp: func(t *testing.T, config string) {
			t.Setenv("DOCKER_HOST", "")
			t.Setenv("DOCKER_CONTEXT", "c")
			write(t, filepath.Join(addContext(t, config, "c", hostOf(server)), "other"), "")
		}},
	} {
		t.Run(name, func(t *testing.T) {
			config := isolate(t)
			t.Setenv("DOCKER_HOST", hostOf(server))
			test.setUp(t, config)
			if _, err := Connect(t.Context(), ""); test.wantErr != "" {
				wantError(t, err, test.wantErr)
			} else if err != nil {
				t.Error(err)
			}
		})
	}
}
