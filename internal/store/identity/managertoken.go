package identity

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/sha256"
	"crypto/x509"
	"encoding/binary"
	"errors"
	"strings"
)

// A manager token is managerMark, tokenVersion, and then in base64url a packedAuthority,
// the CA's certificate and their CRC. It carries everything, so that managers can be set
// up in any order.
const managerMark = tokenMark + "M"

type packedAuthority struct {
	GossipKey  [32]byte
	Admission  [16]byte
	CAKey      [32]byte
	Generation int64
}

// IsManagerToken reports whether text is meant as a manager token, whole or not.
func IsManagerToken(text string) bool { return strings.HasPrefix(text, managerMark) }

// ManagerToken gives all of the cluster's secrets in the form that people copy.
func (a *Authority) ManagerToken() (string, error) {
	key, err := a.key.Bytes()
	if err != nil {
		return "", err
	}
	packed := packedAuthority{a.token.GossipKey, a.token.Admission, [32]byte(key), a.generation}
	fields, _ := binary.Append(nil, binary.BigEndian, packed) // fails only for a type without a fixed size
	return managerMark + tokenVersion + encodeWithCRC(append(fields, a.cert.Raw...)), nil
}

// ParseManagerToken reverses ManagerToken. Its errors never quote text.
func ParseManagerToken(text string) (*Authority, error) {
	errDamaged := errors.New("the manager token is cut short or mistyped: " +
		"copy the whole line that `shoal token --manager` prints")
	encoded, ok := strings.CutPrefix(text, managerMark+tokenVersion)
	if !ok && text != managerMark {
		return nil, errors.New("the manager token is from another version of Shoal: run the same version on all managers")
	}
	fields := decodeWithCRC(encoded)
	var packed packedAuthority
	size, err := binary.Decode(fields, binary.BigEndian, &packed)
	if err != nil {
		return nil, errDamaged
	}
	cert, certErr := x509.ParseCertificate(fields[size:])
	key, keyErr := ecdsa.ParseRawPrivateKey(elliptic.P256(), packed.CAKey[:])
	if certErr != nil || keyErr != nil || !key.PublicKey.Equal(cert.PublicKey) {
		return nil, errDamaged
	}
	token := Token{GossipKey: packed.GossipKey, CA: sha256.Sum256(cert.Raw), Admission: packed.Admission}
	return &Authority{cert: cert, key: key, token: token, generation: packed.Generation}, nil
}
