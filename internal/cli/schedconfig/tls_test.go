package schedconfig

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/shoal-cluster/shoal/scheduler"
	"github.com/shoal-cluster/shoal/scheduler/node"
)

// A secureExtender passes the node "a" for a client with a certificate. Its folder
// has cert.pem and key.pem, which serve both ends.
type secureExtender struct {
	url, dir  string
	cert, key []byte
}

func newSecureExtender(t *testing.T) secureExtender {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Write([]byte(`{"NodeNames":["a"]}`))
	}))
	server.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert}
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)

	key, err := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	check(t, err)
	e := secureExtender{
		url: server.URL, dir: t.TempDir(),
		cert: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}),
		key:  pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}),
	}
	check(t, os.WriteFile(filepath.Join(e.dir, "cert.pem"), e.cert, 0o600))
	check(t, os.WriteFile(filepath.Join(e.dir, "key.pem"), e.key, 0o600))
	return e
}

// load puts the settings in an extender that begins on line 2.
func (e secureExtender) load(t *testing.T, settings string) (scheduler.Config, error) {
	t.Helper()
	return load(t, e.dir, fmt.Sprintf(`extenders:
- urlPrefix: %s
  tlsConfig: {%s}
  enableHTTPS: true
  filterVerb: filter
  nodeCacheCapable: true`, e.url, settings))
}

func TestTLSIsVerifiedUnlessInsecure(t *testing.T) {
	e := newSecureExtender(t)
	const client = "certFile: cert.pem, keyFile: key.pem"
	encode := base64.StdEncoding.EncodeToString
	for name, c := range map[string]struct{ settings, failure string }{
		"relative files": {client + ", caFile: cert.pem", ""},
		"absolute file":  {client + ", caFile: " + filepath.Join(e.dir, "cert.pem"), ""},
		"base64":         {fmt.Sprintf("caData: %[1]s, certData: %[1]s, keyData: %s", encode(e.cert), encode(e.key)), ""},
		"plain PEM":      {client + ", caData: " + strconv.Quote(string(e.cert)), ""},
		"insecure":       {client + ", insecure: true", ""},
		"no settings":    {"", "failed to verify certificate"},
		"no CA":          {client, "failed to verify certificate"},
		"another name":   {client + ", caFile: cert.pem, serverName: other.test", "not other.test"},
	} {
		t.Run(name, func(t *testing.T) {
			config, err := e.load(t, c.settings)
			check(t, err)
			s, err := scheduler.New(config)
			check(t, err)
			_, err = s.Schedule(t.Context(), &node.Request{}, []*node.Node{{Name: "a", Health: 100}})
			if c.failure == "" {
				check(t, err)
			} else if err == nil || !strings.Contains(err.Error(), c.failure) {
				t.Errorf("got %v, want %q", err, c.failure)
			}
		})
	}
}

func TestTLSErrorsNameTheLineAndNoSecret(t *testing.T) {
	e := newSecureExtender(t)
	secret := strings.Split(string(e.key), "\n")[1]
	const noPair = "2: want certFile or certData, and its key in keyFile or keyData: tls: "
	for settings, want := range map[string]string{
		"caFile: absent.pem":                       "2: open " + filepath.Join(e.dir, "absent.pem"),
		"caFile: key.pem":                          "2: caFile or caData holds no PEM certificate",
		"caFile: cert.pem, insecure: true":         "2: caFile or caData would not be used, since insecure is true",
		"caFile: cert.pem, caData: AAAA":           "2: caFile and caData are both given",
		"certFile: cert.pem":                       noPair + "failed to find any PEM data in key input",
		"keyFile: key.pem":                         noPair + "failed to find any PEM data in certificate input",
		"certFile: cert.pem, keyData: " + secret:   noPair,
		"keyData: " + secret + "!":                 "2: keyData must be PEM",
		"keyFile: " + strconv.Quote(string(e.key)): "2: keyFile must name a file: give the PEM itself as keyData",
	} {
		_, err := e.load(t, settings)
		wantError(t, err, want)
		if strings.Contains(fmt.Sprint(err), secret) {
			t.Errorf("the key is in %q", err)
		}
	}
}
