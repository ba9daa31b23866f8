package node

import (
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"
)

func FuzzExpression(f *testing.F) {
	for _, seed := range [][2]string{
		{"zone==eu", "eu"},
		{"zone!=~e*u*", "east-us"},
		{`name==/^web\d+$/`, "web12"},
		{"a==/(?i)^x/", "X"},
		{"a==a*a", "a"},
		{"a==~~b", "~b"},
		{"==", ""},
	} {
		f.Add(seed[0], seed[1])
	}
	f.Fuzz(func(t *testing.T, text, subject string) {
		e, err := ParseExpression(text)
		if err != nil || !utf8.ValidString(text) || !utf8.ValidString(subject) {
			return
		}
		if e.String() != text || e.Hard().Soft() {
			t.Fatalf("it reads back as %q, and as %q when hard", e, e.Hard())
		}
		matches := e.value.matches(subject)
		if matches && !strings.HasPrefix(subject, e.value.prefix) {
			t.Fatalf("it matches, but an index would look only under %q", e.value.prefix)
		}
		if e.value.regex != nil {
			return
		}
		glob := strings.TrimPrefix(text[len(e.key)+len("=="):], "~")
		naive := regexp.MustCompile(`(?s)^` + strings.ReplaceAll(regexp.QuoteMeta(glob), `\*`, ".*") + "$")
		if naive.MatchString(subject) != matches {
			t.Fatalf("the glob says %t, unlike %s", matches, naive)
		}
	})
}
