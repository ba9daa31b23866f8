package rig

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// NewTLS makes a certificate that is its own CA, for a manager at ip and for
// its clients. It returns the manager's flags and the clients' configuration.
func NewTLS(t *testing.T, ip netip.Addr) (flags []string, config *tls.Config) {
	t.Helper()
	public, private, err := ed25519.GenerateKey(nil)
	Check(t, err)
	template := &x509.Certificate{
		NotAfter:              time.Now().Add(24 * time.Hour),
		IPAddresses:           []net.IP{ip.AsSlice()},
		IsCA:                  true,
		BasicConstraintsValid: true,
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	Check(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(private)
	Check(t, err)
	bundle := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})...)
	file := filepath.Join(t.TempDir(), "bundle.pem")
	Check(t, os.WriteFile(file, bundle, 0o600))

	cert, err := tls.X509KeyPair(bundle, bundle)
	Check(t, err)
	roots := x509.NewCertPool()
	roots.AddCert(cert.Leaf)
	return []string{"--tlsverify", "--tlscacert", file, "--tlscert", file, "--tlskey", file},
		&tls.Config{RootCAs: roots, Certificates: []tls.Certificate{cert}}
}
