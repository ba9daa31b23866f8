package identity

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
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
	seed := make([]byte, ed25519.SeedSize)
	rand.Read(seed)
	return ed25519.NewKeyFromSeed(seed)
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
