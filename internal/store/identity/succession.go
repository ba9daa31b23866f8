package identity

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"fmt"
	"slices"
)

// maxSuccessions keeps a CA's certificate, which holds all those before it, small enough for a
// command line. Some hundreds more would not pass a TLS handshake, and so lock out every manager.
const maxSuccessions = 100

// endorsementID names the extension in which a CA's certificate carries its endorsement.
// It is in the arc that is open to experiments, and means something to Shoal alone.
var endorsementID = asn1.ObjectIdentifier{1, 3, 6, 1, 3, 7950, 1}

// endorsement is a CA's signed statement that another has replaced it. The successor's certificate is
// still self-signed, since OpenSSL takes no other kind as the root of a context.
type endorsement struct {
	Predecessor []byte // its certificate, which may hold an endorsement in turn
	Signature   []byte // by the predecessor, of the successor's public key
}

// Succession lets a manager work out the secrets that replace its own. That takes both the
// old CA's key and the salt, and a removed manager has only the first.
type Succession struct {
	Salt        string `json:"salt"`
	Certificate []byte `json:"certificate"` // the new CA's
}

// NewSuccession makes a CA to replace a's.
func (a *Authority) NewSuccession() (Succession, error) {
	if len(Lineage(a.cert)) > maxSuccessions {
		return Succession{}, fmt.Errorf("the secrets have been replaced %d times, which is the limit: found a new cluster",
			maxSuccessions)
	}
	salt := rand.Text()
	next, err := a.derive(salt)
	if err != nil {
		return Succession{}, err
	}
	public, err := x509.MarshalPKIXPublicKey(next.key.Public())
	if err != nil {
		return Succession{}, err
	}
	digest := sha256.Sum256(endorsed(public))
	signature, err := ecdsa.SignASN1(rand.Reader, a.key, digest[:])
	if err != nil {
		return Succession{}, fmt.Errorf("endorse the new CA: %w", err)
	}
	value, err := asn1.Marshal(endorsement{a.cert.Raw, signature})
	if err != nil {
		return Succession{}, err
	}
	cert, err := selfSignCA(next.key, pkix.Extension{Id: endorsementID, Value: value})
	if err != nil {
		return Succession{}, err
	}
	return Succession{salt, cert.Raw}, nil
}

// After returns the secrets that a succession leads to, or a itself if it does not start from a.
func (a *Authority) After(succession Succession) *Authority {
	next, err := a.derive(succession.Salt)
	if err != nil {
		return a
	}
	next.cert, err = x509.ParseCertificate(succession.Certificate)
	if err != nil || !next.key.PublicKey.Equal(next.cert.PublicKey) {
		return a
	}
	next.token.CA = sha256.Sum256(next.cert.Raw)
	return next
}

// derive returns a successor that lacks only its certificate. The gossip key stays, because
// nodes that have joined keep their tokens.
func (a *Authority) derive(salt string) (*Authority, error) {
	key, _ := a.key.Bytes() // fails only for a curve that is not NIST's
	next := *a
	secrets, err := hkdf.Key(sha256.New, key, []byte(salt), "shoal succession", len(key)+len(next.token.Admission))
	if err != nil {
		return nil, err
	}
	copy(next.token.Admission[:], secrets[len(key):])
	next.key, err = ecdsa.ParseRawPrivateKey(elliptic.P256(), secrets[:len(key)])
	return &next, err
}

// endorsed is what an endorsement signs. Its prefix keeps it from being read as a certificate.
func endorsed(publicKey []byte) []byte { return slices.Concat([]byte("shoal successor "), publicKey) }

// Lineage returns the fingerprint of a CA's certificate, and then those of the CAs that it
// can prove to have replaced, the newest first.
func Lineage(ca *x509.Certificate) (lineage []Fingerprint) {
	for ; ca != nil; ca = predecessor(ca) {
		lineage = append(lineage, sha256.Sum256(ca.Raw))
	}
	return lineage
}

// Inherits reports whether from is in the lineage of ca. It checks no more signatures than it must.
func Inherits(ca *x509.Certificate, from Fingerprint) bool {
	for ca != nil && sha256.Sum256(ca.Raw) != from {
		ca = predecessor(ca)
	}
	return ca != nil
}

// predecessor returns nil unless ca has a valid endorsement.
func predecessor(ca *x509.Certificate) *x509.Certificate {
	i := slices.IndexFunc(ca.Extensions, func(e pkix.Extension) bool { return e.Id.Equal(endorsementID) })
	if i < 0 {
		return nil
	}
	var e endorsement
	if _, err := asn1.Unmarshal(ca.Extensions[i].Value, &e); err != nil {
		return nil
	}
	cert, err := x509.ParseCertificate(e.Predecessor)
	if err != nil || cert.CheckSignature(x509.ECDSAWithSHA256, endorsed(ca.RawSubjectPublicKeyInfo), e.Signature) != nil {
		return nil
	}
	return cert
}

// Cluster returns the fingerprint of the cluster's first CA, which no succession changes.
func (a *Authority) Cluster() Fingerprint {
	lineage := Lineage(a.cert)
	return lineage[len(lineage)-1]
}
