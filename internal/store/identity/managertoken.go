package identity

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"hash/crc32"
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
	fields, err := binary.Append(nil, binary.BigEndian, packedAuthority{a.token.GossipKey, a.token.Admission, [32]byte(key), a.generation})
	if err != nil {
		return "", err
	}
	fields = append(fields, a.cert.Raw...)
	sealed := binary.BigEndian.AppendUint32(fields, crc32.ChecksumIEEE(fields))
	return managerMark + tokenVersion + base64.RawURLEncoding.EncodeToString(sealed), nil
}

// ParseManagerToken reverses ManagerToken. Its errors never quote text.
func ParseManagerToken(text string) (*Authority, error) {
	errDamaged := errors.New("the manager token is cut short or mistyped: copy the whole line that `shoal token --manager` prints")
	encoded, ok := strings.CutPrefix(text, managerMark+tokenVersion)
	if !ok && text != managerMark {
		return nil, errors.New("the manager token is from another version of Shoal: run the same version on all managers")
	}
	sealed, err := base64.RawURLEncoding.DecodeString(encoded)
	end := len(sealed) - crc32.Size
	if err != nil || end < 0 || binary.BigEndian.Uint32(sealed[end:]) != crc32.ChecksumIEEE(sealed[:end]) {
		return nil, errDamaged
	}
	var packed packedAuthority
	size, err := binary.Decode(sealed[:end], binary.BigEndian, &packed)
	if err != nil {
		return nil, errDamaged
	}
	cert, certErr := x509.ParseCertificate(sealed[size:end])
	key, keyErr := ecdsa.ParseRawPrivateKey(elliptic.P256(), packed.CAKey[:])
	if certErr != nil || keyErr != nil || !key.PublicKey.Equal(cert.PublicKey) {
		return nil, errDamaged
	}
	token := Token{GossipKey: packed.GossipKey, CA: sha256.Sum256(cert.Raw), Admission: packed.Admission}
	return &Authority{cert: cert, key: key, token: token, generation: packed.Generation}, nil
}
