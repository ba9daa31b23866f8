package identity

import (
	"crypto"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
)

// NodeCertificate wraps a node's key in a self-signed certificate. Each call
// gives it a new serial number.
func NodeCertificate(key ed25519.PrivateKey) (tls.Certificate, error) {
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: KeyID(key)},
		NotBefore:   always,
		NotAfter:    forever,
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	leaf, err := sign(template, key.Public(), template, key)
	if err != nil {
		return tls.Certificate{}, err
	}
	return tls.Certificate{Certificate: [][]byte{leaf.Raw}, PrivateKey: key, Leaf: leaf}, nil
}

// VerifyNode checks that a peer's chain is for the key of the node with the
// given ID. The rest of the handshake proves that the peer holds that key.
func VerifyNode(chain []*x509.Certificate, id string) error {
	if len(chain) == 0 {
		return errors.New("the peer has no certificate")
	}
	key, ok := chain[0].PublicKey.(ed25519.PublicKey)
	if !ok {
		return errors.New("the peer is not a Shoal node")
	}
	if got := ID(key); got != id {
		return fmt.Errorf("the peer has the key of node %s, not of node %s", got, id)
	}
	return nil
}

func sign(template *x509.Certificate, subject crypto.PublicKey, issuer *x509.Certificate, issuerKey crypto.Signer) (*x509.Certificate, error) {
	der, err := x509.CreateCertificate(rand.Reader, template, issuer, subject, issuerKey)
	if err != nil {
		return nil, fmt.Errorf("sign a certificate for %s: %w", template.Subject.CommonName, err)
	}
	return x509.ParseCertificate(der)
}
