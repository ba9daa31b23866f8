package agent

import (
	"bufio"
	"crypto"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"net"
	"net/http"
	"path/filepath"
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
	if engineCalls.Load() != 0 || agent.Contact() != Unreached {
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

// replaceSecrets has the client move to new secrets, and tell the agent.
func replaceSecrets(t *testing.T, client *Client, agent runningAgent) {
	t.Helper()
	client.Advance(must(client.Authority().NewSuccession()))
	if _, err := client.Introduce(t.Context(), agent.id, agent.addr, ""); err != nil {
		t.Fatal(err)
	}
}

func echoes(conn net.Conn) bool {
	_, _ = conn.Write([]byte{1})
	_, err := conn.Read(make([]byte, 1))
	return err == nil
}

func isAnswered(conn net.Conn) bool {
	_, _ = io.WriteString(conn, "GET "+introductionPath+" HTTP/1.1\r\nHost: agent\r\n\r\n")
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	return err == nil && response.Body.Close() == nil
}

func TestNewSecretsEndTheConnectionsOfOtherManagers(t *testing.T) {
	authority, primary := newCluster()
	removed := NewClient(authority, identity.NewKey())
	echo := startEngine(t, "tcp", func(conn net.Conn) { _, _ = io.Copy(conn, conn) })
	agent := startAgent(t, Config{Token: authority.Token(), Engine: echo})
	kept, cut := dialEngine(t, primary, agent), dialEngine(t, removed, agent)
	idle := must(removed.DialManager(t.Context(), agent.id, agent.addr))
	defer idle.Close()
	if !echoes(kept) || !echoes(cut) || !isAnswered(idle) {
		t.Fatal("a connection does not work at first")
	}

	replaceSecrets(t, primary, agent)
	if _, err := io.Copy(io.Discard, cut); err == nil {
		t.Error("the stream seemed to come to its end")
	}
	if isAnswered(idle) {
		t.Error("an open connection still takes requests")
	}
	if !echoes(kept) {
		t.Error("the primary's stream was cut")
	}

	replaceSecrets(t, NewClient(primary.Authority(), identity.NewKey()), agent)
	if _, err := io.Copy(io.Discard, kept); err == nil {
		t.Error("the former primary's stream seemed to come to its end")
	}
}

// everyone takes any key for a manager's.
type everyone struct{ Peers }

func (everyone) IsManager(string) bool { return true }

func TestManagersOwnKeyDoesNotMakeUpForOldSecrets(t *testing.T) {
	authority, _ := newCluster()
	own := identity.NewKey()
	server := startAgent(t, Config{Key: own, Token: authority.Token()}, everyone{})
	replaceSecrets(t, NewClient(authority, own), server)
	for name, test := range map[string]struct {
		key  ed25519.PrivateKey
		want bool
	}{"its own backup": {own, false}, "a manager that is behind": {identity.NewKey(), true}} {
		_, err := NewClient(authority, test.key).Introduce(t.Context(), server.id, server.addr, "")
		if (err == nil) != test.want {
			t.Errorf("%s: got %v, want it let in: %t", name, err, test.want)
		}
	}
}

func TestStateOutlastsAChangeOfToken(t *testing.T) {
	first, client := newCluster()
	config := Config{Token: first.Token(), StateFile: filepath.Join(t.TempDir(), "memory.json")}
	agent := startAgent(t, config)
	replaceSecrets(t, client, agent)
	second := client.Authority()
	replaceSecrets(t, client, agent)
	if err := client.TellRemoval(t.Context(), agent.id, agent.addr, "gone"); err != nil {
		t.Fatal(err)
	}

	for _, authority := range []*identity.Authority{first, second, client.Authority()} {
		config.Token = authority.Token()
		agent = startAgent(t, config)
		_, err := NewClient(second, identity.NewKey()).Introduce(t.Context(), agent.id, agent.addr, "")
		wantError(t, err, "refused")
		if got := must(client.Introduce(t.Context(), agent.id, agent.addr, "")).Removed; len(got) != 1 {
			t.Errorf("it remembers the removal of %q", got)
		}
	}

	other, stranger := newCluster()
	config.Token = other.Token()
	agent = startAgent(t, config)
	if got := must(stranger.Introduce(t.Context(), agent.id, agent.addr, "")).Removed; len(got) != 0 {
		t.Errorf("another cluster takes over the removal of %q", got)
	}
}
