package identity

import (
	"crypto/hmac"
	"crypto/sha256"
)

// RotatedToken is the join token after the rotation with the given name, or the first
// token if that is empty. Its admission secret derives from the CA's key, so managers
// need share only the name, and a holder of one token cannot work out another.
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
