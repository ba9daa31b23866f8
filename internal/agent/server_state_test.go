package agent

import (
	"bufio"
	"crypto/ed25519"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"testing"

	"github.com/shoal-cluster/shoal/internal/store/identity"
)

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
	config := Config{Token: first.Token(), MemoryFile: filepath.Join(t.TempDir(), "memory.json")}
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
