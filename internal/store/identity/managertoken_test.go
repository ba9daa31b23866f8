package identity

import (
	"bytes"
	"strings"
	"testing"
)

func managerToken(t *testing.T, a *Authority) string {
	t.Helper()
	text, err := a.ManagerToken()
	if err != nil {
		t.Fatal(err)
	}
	return text
}

func TestManagerTokenCarriesTheWholeAuthority(t *testing.T) {
	authority := newAuthority(t)
	authority.generation = 7
	parsed, err := ParseManagerToken(managerToken(t, authority))
	if err != nil {
		t.Fatal(err)
	}
	want, _ := authority.Marshal()
	if got, err := parsed.Marshal(); err != nil || !bytes.Equal(got, want) || parsed.Token() != authority.Token() {
		t.Errorf("the authority changed (error %v)", err)
	}
}

func TestDamagedManagerToken(t *testing.T) {
	text := managerToken(t, newAuthority(t))
	damaged := []string{text + "AAAA", text[:40] + "!" + text[41:], text[:40] + text[44:]}
	for end := len(managerMark); end < len(text); end++ {
		damaged = append(damaged, text[:end])
	}
	for _, bad := range damaged {
		_, err := ParseManagerToken(bad)
		wantError(t, err, "cut short or mistyped")
		if err != nil && strings.Contains(err.Error(), text[5:15]) {
			t.Errorf("the error quotes the token: %v", err)
		}
	}
	_, err := ParseManagerToken(managerMark + "2" + text[len(managerMark)+1:])
	wantError(t, err, "another version")
}

func TestTokensAreToldApart(t *testing.T) {
	authority := newAuthority(t)
	if IsManagerToken(authority.Token().Encode()) {
		t.Error("a join token is taken for a manager token")
	}
	_, err := ParseToken(managerToken(t, authority))
	wantError(t, err, "without --manager")
}
