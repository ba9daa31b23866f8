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
		key, _ := a.key.Bytes() // fails only for a curve that is not NIST's
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte("shoal rotation " + rotation))
		copy(token.Admission[:], mac.Sum(nil))
	}
	return token
}
