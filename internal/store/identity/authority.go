package identity

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"
)

const (
	gossipKeyBlock  = "SHOAL GOSSIP KEY"
	admissionBlock  = "SHOAL ADMISSION SECRET"
	generationBlock = "SHOAL GENERATION"
)

// A certificate that is trusted by a pin needs no dates, and so is valid on any clock.
var (
	always  = time.Unix(0, 0)
	forever = time.Date(9999, time.December, 31, 23, 59, 59, 0, time.UTC) // RFC 5280, 4.1.2.5
)

// Authority is all the secrets of a cluster. Only managers hold it.
type Authority struct {
	cert       *x509.Certificate
	key        *ecdsa.PrivateKey // P-256, because the TLS library of every Docker client knows it
	token      Token
	generation int64
}

// NewAuthority founds a cluster.
func NewAuthority() (*Authority, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, fmt.Errorf("make the CA's key: %w", err)
	}
	cert, err := selfSignCA(key)
	if err != nil {
		return nil, err
	}
	token := Token{CA: sha256.Sum256(cert.Raw)}
	rand.Read(token.GossipKey[:])
	rand.Read(token.Admission[:])
	return &Authority{cert: cert, key: key, token: token}, nil
}

func selfSignCA(key *ecdsa.PrivateKey, extensions ...pkix.Extension) (*x509.Certificate, error) {
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: "Shoal cluster CA"},
		NotBefore:             always,
		NotAfter:              forever,
		KeyUsage:              x509.KeyUsageCertSign,
		BasicConstraintsValid: true,
		IsCA:                  true,
		MaxPathLenZero:        true,
		ExtraExtensions:       extensions,
	}
	return sign(template, key.Public(), template, key)
}

// Token is the cluster's first join token.
func (a *Authority) Token() Token { return a.token }

// Generation rises each time that the cluster is rebuilt from one manager or from a backup.
// Managers of different generations have logs that cannot be reconciled.
func (a *Authority) Generation() int64 { return a.generation }

// Marshal encodes the authority as a series of PEM blocks.
func (a *Authority) Marshal() ([]byte, error) {
	key, err := x509.MarshalPKCS8PrivateKey(a.key)
	if err != nil {
		return nil, err
	}
	return slices.Concat(
		pem.EncodeToMemory(&pem.Block{Type: certificateBlock, Bytes: a.cert.Raw}),
		pem.EncodeToMemory(&pem.Block{Type: privateKeyBlock, Bytes: key}),
		pem.EncodeToMemory(&pem.Block{Type: gossipKeyBlock, Bytes: a.token.GossipKey[:]}),
		pem.EncodeToMemory(&pem.Block{Type: admissionBlock, Bytes: a.token.Admission[:]}),
		pem.EncodeToMemory(&pem.Block{Type: generationBlock, Bytes: strconv.AppendInt(nil, a.generation, 10)}),
	), nil
}

// ParseAuthority reverses Marshal.
func ParseAuthority(data []byte) (*Authority, error) {
	blocks := pemBlocks(data)
	cert, err := x509.ParseCertificate(blocks[certificateBlock])
	if err != nil {
		return nil, errors.New("the CA's certificate is missing or damaged")
	}
	key, err := parsePrivateKey[*ecdsa.PrivateKey](blocks[privateKeyBlock])
	if err != nil {
		return nil, err
	}
	if !key.PublicKey.Equal(cert.PublicKey) {
		return nil, errors.New("the private key does not belong to the CA's certificate")
	}
	token := Token{CA: sha256.Sum256(cert.Raw)}
	if len(blocks[gossipKeyBlock]) != len(token.GossipKey) || len(blocks[admissionBlock]) != len(token.Admission) {
		return nil, errors.New("the gossip key or the admission secret is missing or damaged")
	}
	copy(token.GossipKey[:], blocks[gossipKeyBlock])
	copy(token.Admission[:], blocks[admissionBlock])
	generation, err := strconv.ParseInt(string(blocks[generationBlock]), 10, 64)
	if err != nil {
		return nil, errors.New("the generation is missing or damaged")
	}
	return &Authority{cert: cert, key: key, token: token, generation: generation}, nil
}

// NextGeneration returns the same secrets for a cluster that is being rebuilt. The clock
// sets apart two clusters that were rebuilt from the same generation.
func (a *Authority) NextGeneration(now time.Time) *Authority {
	next := *a
	next.generation = max(a.generation+1, now.UnixNano())
	return &next
}

// Removal is the managers' signed statement that a node was removed. Agents keep it for them, and can
// neither forge nor alter one.
type Removal struct {
	NodeID string `json:"node"`
	Seal   []byte `json:"seal"`
}

// SealRemoval states that the node with the given ID was removed.
func (a *Authority) SealRemoval(nodeID string) Removal {
	return Removal{nodeID, a.mac("shoal removal " + nodeID)}
}

// HasSealed reports whether a removal was sealed by this authority.
func (a *Authority) HasSealed(r Removal) bool {
	return hmac.Equal(r.Seal, a.SealRemoval(r.NodeID).Seal)
}

// RotatedToken is the join token after the rotation with the given name, or the first
// token if that is empty. Its admission secret derives from the CA's key, so managers
// need to share only the name, and a holder of one token cannot work out another.
func (a *Authority) RotatedToken(rotation string) Token {
	token := a.token
	if rotation != "" {
		copy(token.Admission[:], a.mac("shoal rotation "+rotation))
	}
	return token
}

// mac returns a value for the message that only a holder of the CA's key can work out.
func (a *Authority) mac(message string) []byte {
	key, _ := a.key.Bytes() // fails only for a curve that is not NIST's
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(message))
	return mac.Sum(nil)
}
