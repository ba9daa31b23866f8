package limit

import (
	"encoding/json"
	"regexp/syntax"
	"strings"
	"testing"
)

func array(member string, count int) string {
	return "[" + strings.Repeat(member+",", count-1) + member + "]"
}

func nested(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }

func TestCheckJSON(t *testing.T) {
	for name, c := range map[string]struct{ document, refusal string }{
		"at the greatest depth": {nested(Depth), ""},
		"deeper":                {nested(Depth + 1), "nested"},
		"the longest array":     {array("0", Members), ""},
		"a longer one":          {array("0", Members+1), "members"},
		"many long ones":        {array(array("0", Members), 9), "values"},
		"brackets in a string":  {`"\"` + strings.Repeat("[,", Values) + `\\"`, ""},
		"after a backslash":     {`["\\",` + nested(Depth) + "]", "nested"},
	} {
		err := CheckJSON([]byte(c.document))
		if (err == nil) != (c.refusal == "") || err != nil && !strings.Contains(err.Error(), c.refusal) {
			t.Errorf("%s: %v, want %q", name, err, c.refusal)
		}
	}
}

func FuzzCheckJSON(f *testing.F) {
	for _, seed := range []string{`{"a":["[",{"b":"\""}]}`, "]]]", `"\`, nested(Depth), nested(Depth + 1)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, document string) {
		err := CheckJSON([]byte(document))
		if !json.Valid([]byte(document)) || len(document) > Members {
			return
		}
		decoder, depth, deepest := json.NewDecoder(strings.NewReader(document)), 0, 0
		decoder.UseNumber()
		for token, end := decoder.Token(); end == nil; token, end = decoder.Token() {
			switch token {
			case json.Delim('['), json.Delim('{'):
				depth++
			case json.Delim(']'), json.Delim('}'):
				depth--
			}
			deepest = max(deepest, depth)
		}
		if (err != nil) != (deepest > Depth) {
			t.Errorf("at depth %d: %v", deepest, err)
		}
	})
}

func FuzzRegexpSize(f *testing.F) {
	for _, seed := range []string{`^web-\d+$`, `(a{30}|bc){2,30}`, `(?i)n[12]*?`, `a{5,}`, `(?:a{900}){0,}`, `(|a)*`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, source string) {
		tree, err := syntax.Parse(source, syntax.Perl)
		if err != nil || CheckRegexps(source) != nil {
			return
		}
		size := sizeOf(tree)
		if program, err := syntax.Compile(tree.Simplify()); err == nil && len(program.Inst) > 4*size+2 {
			t.Errorf("its size is taken for %d, and it has %d instructions", size, len(program.Inst))
		}
	})
}
