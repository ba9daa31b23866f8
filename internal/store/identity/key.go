// Package identity says who is who in a cluster: a node's key and ID, the
// cluster's certificate authority, and the token that lets a machine join.
// It does no I/O.
package identity

import (
	"crypto"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/hex"
	"encoding/pem"
	"errors"
	"fmt"
)

const (
	privateKeyBlock  = "PRIVATE KEY"
	certificateBlock = "CERTIFICATE"
)

// NewKey makes the key of a new node.
func NewKey() ed25519.PrivateKey {
	_, key, _ := ed25519.GenerateKey(nil) // crypto/rand never fails
	return key
}

// KeyID is the ID of the node that holds key.
func KeyID(key ed25519.PrivateKey) string {
	return ID(key.Public().(ed25519.PublicKey))
}

// MarshalKey encodes a node's key as PEM.
func MarshalKey(key ed25519.PrivateKey) ([]byte, error) {
	der, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, err
	}
	return pem.EncodeToMemory(&pem.Block{Type: privateKeyBlock, Bytes: der}), nil
}

// ParseKey reverses MarshalKey.
func ParseKey(data []byte) (ed25519.PrivateKey, error) {
	return parsePrivateKey[ed25519.PrivateKey](pemBlocks(data)[privateKeyBlock])
}

func parsePrivateKey[Key any](der []byte) (key Key, err error) {
	parsed, err := x509.ParsePKCS8PrivateKey(der)
	if err != nil {
		return key, errors.New("the private key is missing or damaged")
	}
	key, ok := parsed.(Key)
	if !ok {
		return key, fmt.Errorf("the private key is of type %T, want %T", parsed, key)
	}
	return key, nil
}

// pemBlocks gives the content of each block in data by its type.
func pemBlocks(data []byte) map[string][]byte {
	blocks := make(map[string][]byte)
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		blocks[block.Type] = block.Bytes
	}
	return blocks
}

// ID names the node that holds the private half of key, in 32 hex digits.
// Taking over an ID takes a second preimage of 128 bits.
func ID(key ed25519.PublicKey) string {
	sum := sha256.Sum256(key)
	return hex.EncodeToString(sum[:16])
}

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

func sign(
	template *x509.Certificate, subject crypto.PublicKey, issuer *x509.Certificate, issuerKey crypto.Signer,
) (*x509.Certificate, error) {
	der, err := x509.CreateCertificate(rand.Reader, template, issuer, subject, issuerKey)
	if err != nil {
		return nil, fmt.Errorf("sign a certificate for %s: %w", template.Subject.CommonName, err)
	}
	return x509.ParseCertificate(der)
}
