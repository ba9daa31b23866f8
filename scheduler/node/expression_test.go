package node

import (
	"strings"
	"testing"
)

func mustParse(t *testing.T, text string) Expression {
	t.Helper()
	e, err := ParseExpression(text)
	if err != nil {
		t.Fatal(err)
	}
	return e
}

func TestParseExpressionAccepts(t *testing.T) {
	for text, soft := range map[string]bool{
		"zone==eu":                       false,
		"zone!=eu":                       false,
		"zone==~eu":                      true,
		"zone!=~/^eu/":                   true,
		"a==b":                           false,
		"_x-1.y==b":                      false,
		"example.com/tier==web":          false,
		"operatingsystem==Debian 12 (x)": false,
		"image==app@sha256:0123":         false,
		`node==/^n\d{1,3}$/`:             false,
		"args!=/a==b/":                   false,
		"path==/data":                    false,
	} {
		if e := mustParse(t, text); e.String() != text || e.Soft() != soft {
			t.Errorf("%s parsed as %s, soft %t; want soft %t", text, e, e.Soft(), soft)
		}
	}
}

func TestParseExpressionQuotesWhatItRejectsAndSaysWhy(t *testing.T) {
	for text, why := range map[string]string{
		"":            "want KEY==VALUE or KEY!=VALUE",
		"zone":        "want KEY==VALUE or KEY!=VALUE",
		"zone=eu":     "want KEY==VALUE or KEY!=VALUE",
		"zone=~eu":    "want KEY==VALUE or KEY!=VALUE",
		"==eu":        "the key is empty",
		"1zone==eu":   "the key must start with a letter",
		"zone == eu":  "the key must start with a letter",
		"zone==":      "the value is empty",
		"zone==~":     "the value is empty",
		"zone===eu":   "the value starts with =",
		"zone!==eu":   "the value starts with =",
		"zone==~!eu":  "the value starts with !",
		"zone==/":     "a slash at each end",
		`zone!=/(\d/`: "missing closing )",
	} {
		_, err := ParseExpression(text)
		if err == nil || !strings.Contains(err.Error(), `"`+text+`"`) || !strings.Contains(err.Error(), why) {
			t.Errorf("%s: got %v, want an error that quotes it and says %q", text, err, why)
		}
	}
}
