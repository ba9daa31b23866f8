package node

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/shoal-cluster/shoal/internal/wire/limit"
)

var validKey = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_./-]*$`)

// An Expression is a parsed constraint, affinity or whitelist, such as
// zone==eu or container!=~web*. It is immutable.
type Expression struct {
	text    string
	key     string
	negated bool
	soft    bool
	value   pattern
	names   index // the value read as a whitelist
}

// ParseExpression parses KEY==VALUE or KEY!=VALUE, with a ~ before the value
// if the expression is soft. A value between slashes is an unanchored regular
// expression. Any other must match in full, and only * is special in it.
func ParseExpression(text string) (Expression, error) {
	if len(text) > limit.ExpressionBytes {
		return Expression{}, fmt.Errorf(`the expression "%.40s…" has %d bytes, and the limit is %d`,
			text, len(text), limit.ExpressionBytes)
	}
	e, err := parseExpression(text)
	if err != nil {
		// Not %q, which would double the backslashes that the user typed.
		return Expression{}, fmt.Errorf(`invalid expression "%s": %w`, text, err)
	}
	return e, nil
}

func parseExpression(text string) (Expression, error) {
	key, rest := text, ""
	if i := strings.IndexAny(text, "=!"); i >= 0 {
		key, rest = text[:i], text[i:]
	}
	negated := strings.HasPrefix(rest, "!=")
	if !negated && !strings.HasPrefix(rest, "==") {
		return Expression{}, errors.New("want KEY==VALUE or KEY!=VALUE")
	}
	value, soft := strings.CutPrefix(rest[len("=="):], "~")

	switch {
	case key == "":
		return Expression{}, errors.New("the key is empty")
	case !validKey.MatchString(key):
		return Expression{}, errors.New("the key must start with a letter or _ and hold only letters, digits and _ . / -")
	case value == "":
		return Expression{}, errors.New("the value is empty")
	case value[0] == '=' || value[0] == '!':
		return Expression{}, fmt.Errorf("the value starts with %c; the operators are == and !=", value[0])
	}

	parsed, err := parsePattern(value)
	if err != nil {
		return Expression{}, err
	}
	names := strings.Split(value, "|")
	slices.Sort(names)
	return Expression{text: text, key: key, negated: negated, soft: soft, value: parsed, names: names}, nil
}

// String returns the text that e was parsed from.
func (e Expression) String() string { return e.text }

// Soft reports whether e is a preference and not a condition.
func (e Expression) Soft() bool { return e.soft }

// Hard returns e as a condition, whether or not it is one already.
func (e Expression) Hard() Expression {
	if e.soft {
		e.text, e.soft = strings.Replace(e.text, "=~", "=", 1), false
	}
	return e
}
