package cli

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/shoal-cluster/shoal/internal/manager"
	"github.com/shoal-cluster/shoal/internal/store/identity"
)

// newCertificate returns the flags for a certificate of 127.0.0.1 that is its own CA.
func newCertificate(t *testing.T) tlsFlags {
	t.Helper()
	public, key, err := ed25519.GenerateKey(nil)
	check(t, err)
	template := &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().Add(time.Hour)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, key)
	check(t, err)
	keyPEM, err := identity.MarshalKey(key)
	check(t, err)

	dir := t.TempDir()
	certFile, keyFile := filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem")
	check(t, os.WriteFile(certFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), 0o600))
	check(t, os.WriteFile(keyFile, keyPEM, 0o600))
	return tlsFlags{verify: true, cert: certFile, key: keyFile, ca: certFile}
}

func load(t *testing.T, flags tlsFlags) (server, client *tls.Config) {
	t.Helper()
	var config manager.Config
	check(t, flags.apply(&config))
	return config.HostPolicy.TLS, config.Cluster.EngineTLS
}

func TestTLSVerifyDemandsAClientCertificate(t *testing.T) {
	t.Parallel()
	ours := newCertificate(t)
	_, dockerHost := startManager(t, manage(newDir(t), "-H", "127.0.0.1:0",
		"--tlsverify", "--tlscert", ours.cert, "--tlskey", ours.key, "--tlscacert", ours.ca))
	_, trusted := load(t, ours)
	_, stranger := load(t, newCertificate(t))

	check(t, ping(dockerHost, trusted))
	for name, config := range map[string]*tls.Config{
		"no TLS":              nil,
		"no certificate":      {RootCAs: trusted.RootCAs},
		"another certificate": {RootCAs: trusted.RootCAs, Certificates: stranger.Certificates},
	} {
		if ping(dockerHost, config) == nil {
			t.Errorf("%s: got through", name)
		}
	}
}

func TestTLSAloneVerifiesNobody(t *testing.T) {
	t.Parallel()
	ours := newCertificate(t)
	_, trusted := load(t, ours)
	withHost := func(host string) []string {
		return manage(newDir(t), "-H", host, "--tls", "--tlscert", ours.cert, "--tlskey", ours.key)
	}

	start(t, withHost(":0")...).wantFailure(t, "--tlsverify")
	_, dockerHost := startManager(t, withHost("127.0.0.1:0"))
	check(t, ping(dockerHost, &tls.Config{RootCAs: trusted.RootCAs}))
}

func TestDiallingAgentlessEngines(t *testing.T) {
	t.Parallel()
	ours, theirs := newCertificate(t), newCertificate(t)
	engine := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	theirs.ca = ours.cert
	engine.TLS, _ = load(t, theirs)
	engine.StartTLS()
	defer engine.Close()

	reaches := func(flags tlsFlags) bool {
		_, client := load(t, flags)
		return ping("tcp://"+engine.Listener.Addr().String(), client) == nil
	}
	if reaches(ours) {
		t.Error("--tlsverify accepts an engine of another CA")
	}
	if !reaches(tlsFlags{verify: true, cert: ours.cert, key: ours.key, ca: theirs.cert}) {
		t.Error("--tlsverify refuses an engine of its CA")
	}
	if !reaches(tlsFlags{enable: true, cert: ours.cert, key: ours.key}) {
		t.Error("--tls refuses an engine")
	}
}
