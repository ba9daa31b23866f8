package agent

import (
	"crypto"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"net"
	"sync/atomic"
	"testing"

	"github.com/shoal-cluster/shoal/internal/store/identity"
)

func issue(template, issuer *x509.Certificate, issuerKey crypto.PrivateKey, key ed25519.PrivateKey) []byte {
	return must(x509.CreateCertificate(rand.Reader, template, issuer, key.Public(), issuerKey))
}

// caOf reads the CA's certificate and key from the form that a data folder holds.
func caOf(authority *identity.Authority) (*x509.Certificate, crypto.PrivateKey) {
	certBlock, rest := pem.Decode(must(authority.Marshal()))
	keyBlock, _ := pem.Decode(rest)
	return must(x509.ParseCertificate(certBlock.Bytes)), must(x509.ParsePKCS8PrivateKey(keyBlock.Bytes))
}

func TestOnlyManagersGetThrough(t *testing.T) {
	authority, client := newCluster()
	_, foreign := newCluster()
	ca, caKey := caOf(authority)
	manager := must(client.manager.Load().Certificate())

	key := identity.NewKey()
	chain := func(key crypto.PrivateKey, certs ...[]byte) []tls.Certificate {
		return []tls.Certificate{{Certificate: certs, PrivateKey: key}}
	}
	likeManager := &x509.Certificate{
		Subject:     manager.Leaf.Subject,
		NotBefore:   manager.Leaf.NotBefore,
		NotAfter:    manager.Leaf.NotAfter,
		ExtKeyUsage: manager.Leaf.ExtKeyUsage,
	}
	likeUser := *likeManager
	likeUser.Subject.OrganizationalUnit = nil
	user := issue(&likeUser, ca, caKey, key)
	signedByUser := issue(likeManager, must(x509.ParseCertificate(user)), key, key)
	foreignLeaf := must(must(identity.NewAuthority()).Manager(key).Certificate()).Certificate[0]

	// Whoever holds the token can make a key from its secrets, and sees the certificates of any manager that dials it.
	token := authority.Token()
	tokenKey := ed25519.NewKeyFromSeed(token.GossipKey[:])
	likeCA := &x509.Certificate{RawSubject: ca.RawSubject, SubjectKeyId: ca.SubjectKeyId}

	refused := map[string][]tls.Certificate{
		"no certificate":               nil,
		"self-made":                    chain(key, issue(likeManager, likeManager, key, key)),
		"another node":                 {must(identity.NodeCertificate(key))},
		"another cluster's manager":    {*must(foreign.manager.Load().Certificate())},
		"the same, beside our CA":      chain(key, foreignLeaf, ca.Raw),
		"a user of our CA":             chain(key, user, ca.Raw),
		"signed by a user of our CA":   chain(key, signedByUser, user, ca.Raw),
		"signed with the token":        chain(tokenKey, issue(likeManager, likeCA, tokenKey, tokenKey), ca.Raw),
		"a manager's, but not its key": chain(tokenKey, manager.Certificate...),
	}

	var engineCalls atomic.Int32
	engine := startEngine(t, "tcp", func(conn net.Conn) {
		engineCalls.Add(1)
		_, _ = io.WriteString(conn, "engine")
		_, _ = io.Copy(io.Discard, conn)
	})
	agent := startAgent(t, Config{Token: token, Engine: engine})
	getsAnswer := func(protocol string, certs []tls.Certificate) bool {
		conn := must(dialNode(t.Context(), agent.id, agent.addr, protocol, certs))
		defer conn.Close()
		_, _ = io.WriteString(conn, "GET "+introductionPath+" HTTP/1.0\r\n\r\n")
		_, err := conn.Read(make([]byte, 1))
		return err == nil
	}

	for name, certs := range refused {
		if getsAnswer(engineProtocol, certs) || getsAnswer(controlProtocol, certs) {
			t.Errorf("%s: got an answer", name)
		}
	}
	if engineCalls.Load() != 0 || agent.Standing() != Unreached {
		t.Error("a refused client got past the handshake")
	}
	for _, protocol := range []string{engineProtocol, controlProtocol} {
		if !getsAnswer(protocol, []tls.Certificate{*manager}) {
			t.Errorf("the manager got no answer on %s", protocol)
		}
	}
}

func TestManagerRefusesTheWrongKey(t *testing.T) {
	authority, client := newCluster()
	agent := startAgent(t, Config{Token: authority.Token(), Engine: startEngine(t, "tcp", func(net.Conn) {})})
	expected := identity.KeyID(identity.NewKey())

	_, err := client.DialEngine(t.Context(), expected, agent.addr)
	wantError(t, err, "not of node "+expected)
	_, err = client.Introduce(t.Context(), expected, agent.addr, "")
	wantError(t, err, "not of node "+expected)
}
