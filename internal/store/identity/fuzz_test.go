package identity

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"hash/crc32"
	"strings"
	"testing"
)

func seedAuthority(f *testing.F) *Authority {
	a, err := NewAuthority()
	if err != nil {
		f.Fatal(err)
	}
	return a
}

func FuzzToken(f *testing.F) {
	whole := seedAuthority(f).Token().Encode()
	for _, seed := range []string{whole, whole[:40], whole + "\n", whole + "=", "", "SHL", "SHL2x", "SHLM1"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		token, err := ParseToken(text)
		if err != nil {
			if strings.Contains(err.Error(), tokenMark) {
				t.Errorf("the error quotes a token: %v", err)
			}
			return
		}
		if again, err := ParseToken(token.Encode()); err != nil || again != token {
			t.Errorf("%q does not survive a round trip (error %v)", text, err)
		}
	})
}

func FuzzEveryTokenIsReadAndRedacted(f *testing.F) {
	f.Add([]byte{}, "join gossip://")
	f.Add(bytes.Repeat([]byte{0xfb}, 80), "SHOAL_DISCOVERY=")
	f.Fuzz(func(t *testing.T, secrets []byte, before string) {
		var token Token
		for _, field := range [][]byte{token.GossipKey[:], token.CA[:], token.Admission[:]} {
			secrets = secrets[copy(field, secrets):]
		}
		text := token.Encode()
		if read, err := ParseToken(text); err != nil || read != token {
			t.Errorf("%s does not survive a round trip (error %v)", text, err)
		}
		if line := Redact([]byte(before + text)); !bytes.HasSuffix(line, []byte(redacted)) {
			t.Errorf("the log would have %q", line)
		}
	})
}

// The fuzzer cannot guess a CRC, so each input is also tried inside a right one.
func FuzzManagerToken(f *testing.F) {
	whole, err := seedAuthority(f).ManagerToken()
	if err != nil {
		f.Fatal(err)
	}
	sealed, _ := base64.RawURLEncoding.DecodeString(strings.TrimPrefix(whole, managerMark+tokenVersion))
	for _, seed := range [][]byte{[]byte(whole), []byte(managerMark), sealed[:len(sealed)-crc32.Size], sealed[:90], nil} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		sealed := binary.BigEndian.AppendUint32(bytes.Clone(input), crc32.ChecksumIEEE(input))
		wrapped := managerMark + tokenVersion + base64.RawURLEncoding.EncodeToString(sealed)
		for _, text := range []string{string(input), wrapped} {
			a, err := ParseManagerToken(text)
			if err != nil {
				continue
			}
			file, err := a.Marshal()
			if err != nil {
				t.Fatal(err)
			}
			if kept, err := ParseAuthority(file); err != nil || managerToken(t, kept) != managerToken(t, a) {
				t.Errorf("%q does not survive a data folder (error %v)", text, err)
			}
		}
	})
}
