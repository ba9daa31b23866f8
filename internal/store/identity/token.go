package identity

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"hash/crc32"
	"regexp"
	"slices"
	"strings"
)

// A token is tokenMark, tokenVersion, and then in base64url its three fields
// and their CRC. The mark lets Redact, and secret scanners, recognize one.
const (
	tokenMark    = "SHL"
	tokenVersion = "1"
)

// Token is what a machine needs to offer its engine to a cluster. It gives access
// to neither a manager nor another agent. The order of its fields is that of the encoded form.
type Token struct {
	// GossipKey encrypts gossip.
	GossipKey [32]byte
	// CA tells an agent whose managers to obey.
	CA Fingerprint
	// Admission admits new nodes. It is apart from GossipKey so that it can
	// change while the members go on gossiping.
	Admission [16]byte
}

// Fingerprint is the SHA-256 of a certificate.
type Fingerprint [sha256.Size]byte

func (f Fingerprint) String() string { return hex.EncodeToString(f[:]) }

// MarshalText gives a fingerprint in JSON as String does.
func (f Fingerprint) MarshalText() ([]byte, error) { return []byte(f.String()), nil }

// UnmarshalText reverses MarshalText.
func (f *Fingerprint) UnmarshalText(text []byte) error {
	if hex.DecodedLen(len(text)) != len(f) {
		return errors.New("a fingerprint has 64 hex digits")
	}
	_, err := hex.Decode(f[:], text)
	return err
}

// Encode gives the token in the form that people copy. It is a secret.
func (t Token) Encode() string {
	return tokenMark + tokenVersion + encodeWithCRC(slices.Concat(t.GossipKey[:], t.CA[:], t.Admission[:]))
}

func encodeWithCRC(fields []byte) string {
	return base64.RawURLEncoding.EncodeToString(binary.BigEndian.AppendUint32(fields, crc32.ChecksumIEEE(fields)))
}

// decodeWithCRC reverses encodeWithCRC. It returns nil for text that is damaged.
func decodeWithCRC(text string) []byte {
	data, err := base64.RawURLEncoding.DecodeString(text)
	end := len(data) - crc32.Size
	if err != nil || end < 0 || binary.BigEndian.Uint32(data[end:]) != crc32.ChecksumIEEE(data[:end]) {
		return nil
	}
	return data[:end]
}

// String keeps the secrets out of a message that mentions a token.
func (Token) String() string { return redacted }

// ParseToken reverses Encode. Its errors never quote text.
func ParseToken(text string) (Token, error) {
	if IsManagerToken(text) {
		return Token{}, errors.New("this token is for `shoal manage`, and holds all of the cluster's secrets: " +
			"give an agent what `shoal token` prints without --manager")
	}
	versioned, ok := strings.CutPrefix(text, tokenMark)
	if !ok {
		return Token{}, errors.New("this is not a join token: run `shoal token` on a manager to get one")
	}
	encoded, ok := strings.CutPrefix(versioned, tokenVersion)
	if !ok && versioned != "" {
		return Token{}, errors.New("the join token is from another version of Shoal: " +
			"run the same version here as on the manager")
	}

	var t Token
	fields := decodeWithCRC(encoded)
	if size, err := binary.Decode(fields, binary.BigEndian, &t); err != nil || size != len(fields) {
		return Token{}, errors.New("the join token is cut short or mistyped: copy the whole line that `shoal token` prints")
	}
	return t, nil
}

// Proof shows that the node with the given ID knows the admission secret.
// It admits no other node.
func (t Token) Proof(id string) []byte {
	mac := hmac.New(sha256.New, t.Admission[:])
	mac.Write([]byte("shoal admission " + id))
	return mac.Sum(nil)
}

// Admits reports whether proof is this token's proof for the given ID.
func (t Token) Admits(id string, proof []byte) bool {
	return hmac.Equal(proof, t.Proof(id))
}

const redacted = "TOKEN"

// tokenText also matches a token that has lost its end, or in a URL its start.
var tokenText = regexp.MustCompile(`(gossip://)[\w-]{20,}|` + tokenMark + `M?\d[\w-]{8,}`)

// Redact replaces each token in text with a placeholder.
func Redact(text []byte) []byte {
	// Every line of the log passes through here, so skip the regular expression where it cannot match.
	if !bytes.Contains(text, []byte(tokenMark)) && !bytes.Contains(text, []byte("gossip://")) {
		return text
	}
	return tokenText.ReplaceAll(text, []byte("${1}"+redacted))
}
