package node

import (
	"errors"
	"regexp"
	"regexp/syntax"
	"strings"

	"github.com/shoal-cluster/shoal/internal/wire/limit"
)

// A pattern is the value of an expression: a /regular expression/ or a glob.
type pattern struct {
	prefix string         // every match starts with it
	pieces []string       // of a glob, the text after each star
	regex  *regexp.Regexp // nil for a glob
}

func parsePattern(value string) (pattern, error) {
	switch {
	case value == "/":
		return pattern{}, errors.New("a regular expression needs a slash at each end")
	case strings.HasPrefix(value, "/") && strings.HasSuffix(value, "/"):
		source := value[1 : len(value)-1]
		if err := limit.CheckRegexps(source); err != nil {
			return pattern{}, err
		}
		regex, err := regexp.Compile(source)
		if err != nil {
			return pattern{}, err
		}
		return pattern{prefix: anchoredPrefix(source), regex: regex}, nil
	default:
		pieces := strings.Split(value, "*")
		return pattern{prefix: pieces[0], pieces: pieces[1:]}, nil
	}
}

// anchoredPrefix returns "web" for ^web\d+. Regexp.LiteralPrefix will not do:
// it does not say whether the match has to begin where the text does.
func anchoredPrefix(source string) string {
	tree, err := syntax.Parse(source, syntax.Perl)
	if err != nil || tree.Op != syntax.OpConcat || len(tree.Sub) < 2 {
		return ""
	}
	anchor, text := tree.Sub[0], tree.Sub[1]
	if anchor.Op != syntax.OpBeginText || text.Op != syntax.OpLiteral || text.Flags&syntax.FoldCase != 0 {
		return ""
	}
	return string(text.Rune)
}

// isLiteral reports whether p matches its prefix and nothing else.
func (p *pattern) isLiteral() bool { return p.regex == nil && len(p.pieces) == 0 }

func (p *pattern) matches(s string) bool {
	if p.isLiteral() {
		return s == p.prefix
	}
	if p.regex != nil {
		return p.regex.MatchString(s)
	}

	rest, ok := strings.CutPrefix(s, p.prefix)
	last := len(p.pieces) - 1
	for i := 0; ok && i < last; i++ {
		_, rest, ok = strings.Cut(rest, p.pieces[i])
	}
	return ok && strings.HasSuffix(rest, p.pieces[last])
}
