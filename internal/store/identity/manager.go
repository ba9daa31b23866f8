package identity

import (
	"crypto/ed25519"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"
)

const (
	// managerUnit, as organizational unit, is what sets a manager's certificate
	// apart from any other that the CA signs. Nobody else may be issued it.
	managerUnit = "shoal manager"

	// maxSkew is how far an agent's clock may be from a manager's, either way.
	maxSkew = 7 * 24 * time.Hour
	// renewAfter is how long a manager shows one certificate.
	renewAfter = time.Hour
)

// Manager is the credential of one manager: a certificate that lives only in
// memory and renews itself. It is safe for concurrent use.
type Manager struct {
	authority *Authority
	key       ed25519.PrivateKey

	mu     sync.Mutex // guards cert and issued
	cert   *tls.Certificate
	issued time.Time
}

// Manager makes the node that holds key a manager of the cluster.
func (a *Authority) Manager(key ed25519.PrivateKey) *Manager {
	return &Manager{authority: a, key: key}
}

// Authority returns the secrets that the credential is made from.
func (m *Manager) Authority() *Authority { return m.authority }

// Certificate returns a certificate that is valid now, with the CA's after it.
func (m *Manager) Certificate() (*tls.Certificate, error) {
	m.mu.Lock()
	defer m.mu.Unlock()

	// Agents judge by the wall clock, which can be set back as well as forward.
	now := time.Now().Round(0)
	if m.cert != nil && now.Sub(m.issued).Abs() < renewAfter {
		return m.cert, nil
	}
	ca := m.authority
	leaf, err := sign(&x509.Certificate{
		Subject: pkix.Name{
			CommonName: KeyID(m.key), OrganizationalUnit: []string{managerUnit},
			SerialNumber: strconv.FormatInt(ca.generation, 10),
		},
		NotBefore:   now.Add(-renewAfter - maxSkew),
		NotAfter:    now.Add(renewAfter + maxSkew),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}, m.key.Public(), ca.cert, ca.key)
	if err != nil {
		return nil, err
	}
	m.cert = &tls.Certificate{Certificate: [][]byte{leaf.Raw, ca.cert.Raw}, PrivateKey: m.key, Leaf: leaf}
	m.issued = now
	return m.cert, nil
}

// VerifyManager checks that a peer's chain is a manager's certificate followed
// by that of the CA with the given fingerprint, or of one that has replaced it.
func VerifyManager(chain []*x509.Certificate, ca Fingerprint) error {
	if len(chain) != 2 || !Inherits(chain[1], ca) {
		return errors.New("the certificate is not from this cluster, or its secrets have been replaced")
	}
	leaf, roots := chain[0], x509.NewCertPool()
	roots.AddCert(chain[1])
	_, err := leaf.Verify(x509.VerifyOptions{Roots: roots, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}})
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok && invalid.Reason == x509.Expired {
		return fmt.Errorf("check the clocks here and on the manager: %w", err)
	}
	if err != nil {
		return err
	}
	if !slices.Contains(leaf.Subject.OrganizationalUnit, managerUnit) {
		return errors.New("the certificate is not a manager's")
	}
	return nil
}

// Peer is a manager as its certificate shows it.
type Peer struct {
	ID         string
	Generation int64
}

// PeerOf reads the certificate of a peer. The ID is that of the key which the handshake has
// proved, so not even the CA can give it to another.
func PeerOf(leaf *x509.Certificate) Peer {
	generation, _ := strconv.ParseInt(leaf.Subject.SerialNumber, 10, 64) // a certificate without one is of generation 0
	key, _ := leaf.PublicKey.(ed25519.PublicKey)
	return Peer{ID: ID(key), Generation: generation}
}
