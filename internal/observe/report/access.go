package report

import "time"

// Context is a certificate with which somebody uses the API from another machine.
type Context struct {
	Name     string `json:"name"`
	ReadOnly bool   `json:"readOnly"`
	// Address is the HOST:PORT that its holder dials.
	Address string    `json:"address"`
	Issued  time.Time `json:"issued"`
	Expires time.Time `json:"expires"`
	// Suspended is set from a restore or a recovery until the context is reinstated.
	Suspended bool `json:"suspended,omitempty"`
}

// ContextRequest asks for a context.
type ContextRequest struct {
	Name     string `json:"name"`
	ReadOnly bool   `json:"readOnly"`
	// Address is HOST or HOST:PORT. A missing part is taken from the primary manager's address.
	Address string `json:"address,omitempty"`
	// Seconds is how long the context lasts.
	Seconds int64 `json:"seconds"`
	// PublicKey is in PKIX's DER form. Its private half stays with the client.
	PublicKey []byte `json:"publicKey"`
}

// IssuedContext answers a ContextRequest, with certificates in DER form.
type IssuedContext struct {
	Context
	Certificate []byte `json:"certificate"`
	CA          []byte `json:"ca"`
}

// Rotation answers a request for a new join token. Only a holder of the cluster's
// secrets can make the token from it.
type Rotation struct {
	Name string `json:"name"`
}

// Replacement answers a request for new secrets.
type Replacement struct {
	// CA is the fingerprint of the new certificate authority.
	CA string `json:"ca"`
	// Revoked names the contexts that were revoked, and Unreached the nodes that do not have the new secrets yet.
	Revoked   []string `json:"revoked"`
	Unreached []string `json:"unreached"`
}
