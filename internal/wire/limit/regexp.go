package limit

import (
	"regexp/syntax"

	"github.com/shoal-cluster/shoal/internal/wire/fault"
)

// RegexpSize bounds one regular expression, and those of a request's filters, or of its expressions, together.
const RegexpSize = 20_000

// CheckRegexps refuses regular expressions that would be too large once compiled: a{1000}
// is seven bytes of text, and a thousand instructions. It passes over malformed ones.
func CheckRegexps(sources ...string) error {
	size := 0
	for _, source := range sources {
		if len(source) > RegexpSize { // even parsing has its price
			size += len(source)
		} else if tree, err := syntax.Parse(source, syntax.Perl); err == nil {
			size += sizeOf(tree)
		}
		if size > RegexpSize {
			return fault.Invalid("a regular expression may have %d characters, with repeats such as {100} written out", RegexpSize)
		}
	}
	return nil
}

func sizeOf(tree *syntax.Regexp) int {
	if tree.Op == syntax.OpLiteral {
		return len(tree.Rune)
	}
	size := 0
	for _, part := range tree.Sub {
		size += sizeOf(part)
	}
	if tree.Op == syntax.OpRepeat {
		size *= max(tree.Min, tree.Max, 1)
	}
	return size + 1
}
