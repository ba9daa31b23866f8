package identity

import (
	"fmt"
	"strings"
	"testing"
)

func newAuthority(t *testing.T) *Authority {
	t.Helper()
	authority, err := NewAuthority()
	if err != nil {
		t.Fatal(err)
	}
	return authority
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("error = %v, want one with %q", err, text)
	}
}

func TestTokenRoundTrip(t *testing.T) {
	token := newAuthority(t).Token()
	if got, err := ParseToken(token.Encode()); err != nil || got != token {
		t.Errorf("the token changed (error %v)", err)
	}
}

func TestDamagedToken(t *testing.T) {
	text := Token{}.Encode()
	for end := len(tokenMark); end < len(text); end++ {
		_, err := ParseToken(text[:end])
		wantError(t, err, "cut short")
	}
	for damaged, want := range map[string]string{
		text[:20] + "b" + text[21:]: "mistyped",
		text + "AAAA":               "mistyped",
		text[1:]:                    "not a join token",
		"":                          "not a join token",
		"SHL2" + text[4:]:           "another version",
	} {
		_, err := ParseToken(damaged)
		wantError(t, err, want)
	}
}

func TestProofAdmitsOneNodeUnderOneSecret(t *testing.T) {
	token := newAuthority(t).Token()
	proof := token.Proof("a")
	if !token.Admits("a", proof) {
		t.Error("the node's own proof does not admit it")
	}
	if token.Admits("b", proof) || token.Admits("a", nil) {
		t.Error("a node is admitted without a proof of its own")
	}
	token.Admission[0]++
	if token.Admits("a", proof) {
		t.Error("the proof outlives its secret")
	}
}

func TestRedact(t *testing.T) {
	token := newAuthority(t).Token()
	text := token.Encode()
	for message, want := range map[string]string{
		`bad "gossip://` + text + `@m1:7950"`: `bad "gossip://TOKEN@m1:7950"`,
		"gossip://" + text[9:] + "@m1":        "gossip://TOKEN@m1",
		"bare " + text + ", " + text[:30]:     "bare TOKEN, TOKEN",
		"gossip://10.0.0.1:7950":              "gossip://10.0.0.1:7950",
		fmt.Sprintf("%+v", token):             "TOKEN",
	} {
		if got := string(Redact([]byte(message))); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
