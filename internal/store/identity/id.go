// Package identity says who is who in a cluster: a node's key and ID, the
// cluster's certificate authority, and the token that lets a machine join.
// It does no I/O.
package identity

import (
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/hex"
)

// ID names the node that holds the private half of key, in 32 hex digits.
// Taking over an ID takes a second preimage of 128 bits.
func ID(key ed25519.PublicKey) string {
	sum := sha256.Sum256(key)
	return hex.EncodeToString(sum[:16])
}
