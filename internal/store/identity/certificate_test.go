package identity

import (
	"bytes"
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

// IDs are kept in stores, so the derivation must never change.
func TestID(t *testing.T) {
	const want = "66687aadf862bd776c8fc18b8e9f8e20" // the start of the SHA-256 of 32 zero bytes
	if got := ID(make(ed25519.PublicKey, ed25519.PublicKeySize)); got != want {
		t.Errorf("ID = %s, want %s", got, want)
	}
}

func TestAuthorityRoundTrip(t *testing.T) {
	authority := newAuthority(t)
	data, err := authority.Marshal()
	if err != nil {
		t.Fatal(err)
	}
	parsed, err := ParseAuthority(data)
	if err != nil {
		t.Fatal(err)
	}
	if parsed.Token() != authority.Token() {
		t.Error("the token changed")
	}
	if err := VerifyManager(chainOf(t, parsed.Manager(NewKey())), authority.Token().CA); err != nil {
		t.Error(err)
	}

	for _, block := range []string{certificateBlock, privateKeyBlock, gossipKeyBlock, admissionBlock} {
		_, err := ParseAuthority(bytes.ReplaceAll(data, []byte(block), []byte("OTHER")))
		wantError(t, err, "missing or damaged")
	}
	otherCA := pem.EncodeToMemory(&pem.Block{Type: certificateBlock, Bytes: newAuthority(t).cert.Raw})
	_, err = ParseAuthority(slices.Concat(data, otherCA))
	wantError(t, err, "does not belong")
}

func chainOf(t *testing.T, manager *Manager) []*x509.Certificate {
	t.Helper()
	cert, err := manager.Certificate()
	if err != nil {
		t.Fatal(err)
	}
	chain, err := x509.ParseCertificates(slices.Concat(cert.Certificate...))
	if err != nil {
		t.Fatal(err)
	}
	return chain
}

func TestManagerCertificateRenewsAndToleratesSkew(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		authority := newAuthority(t)
		manager, ca := authority.Manager(NewKey()), authority.Token().CA
		first := chainOf(t, manager)
		if time.Since(first[0].NotBefore) < maxSkew {
			t.Error("an agent whose clock is behind would refuse the certificate")
		}

		time.Sleep(maxSkew) // on synctest's clock
		if err := VerifyManager(first, ca); err != nil {
			t.Errorf("on a clock that is ahead: %v", err)
		}

		time.Sleep(maxSkew)
		wantError(t, VerifyManager(first, ca), "check the clocks")
		if err := VerifyManager(chainOf(t, manager), ca); err != nil {
			t.Errorf("after renewal: %v", err)
		}
	})
}
