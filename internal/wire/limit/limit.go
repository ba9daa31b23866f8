// Package limit bounds what a client can ask for at once, so that a mistake in a script gets
// a clear refusal and does not take the manager's memory or time. Each bound is well above
// real use. docs/limits.md promises them, so they may rise and never fall.
package limit

import (
	"fmt"
	"regexp/syntax"

	"github.com/shoal-cluster/shoal/internal/wire/fault"
)

// These limit a JSON body.
const (
	BodyBytes = 16 << 20 // Linux itself refuses a few megabytes of arguments and environment
	Depth     = 100
	Members   = 1 << 17 // of one array or object, which is enough for every TCP and UDP port
	Values    = 1 << 20
)

// These limit the request that creates a container.
const (
	Labels          = 1000
	Expressions     = 100
	ExpressionBytes = 64 << 10 // enough for a whitelist of 3,000 nodes
	SpreadKeys      = 16
	Mounts          = 1000
	Networks        = 256
	Dependencies    = 256
	Devices         = 256
	// SharedPorts bounds the bindings that must be compared with each other: those with a
	// range of host ports, and those of one host port.
	SharedPorts = 256
)

// StoredBytes bounds a request that every manager keeps: that of a volume, of a network, of a
// node's settings, or of a reschedulable container.
const StoredBytes = 1 << 20

// These limit other requests.
const (
	NameBytes   = 4096
	Subnets     = 256
	SavedImages = 1000
)

// GossipMembers bounds the members that each member keeps track of, and the nodes that a
// gossip cluster admits.
const GossipMembers = 1 << 14

// ErrMembers marks a refusal for either of those bounds.
var ErrMembers = fmt.Errorf("%d members, which is the limit", GossipMembers)

// FilterValues bounds the filters of a list, a prune or a stream of events.
const FilterValues = 1000

// Check returns an error if count exceeds most. Things says what is counted, such as "labels".
func Check(things string, count, most int) error {
	if count > most {
		return fault.Invalid("the request has %d %s, and the limit is %d", count, things, most)
	}
	return nil
}

// CheckJSON refuses a document that is too deep or has too many values. It decodes nothing,
// since three bytes of JSON can take hundreds once decoded. Syntax is left to the decoder.
func CheckJSON(document []byte) error {
	var members [Depth + 1]int // of each array or object that is open
	depth, values, quoted := 0, 0, false
	for i := 0; i < len(document); i++ {
		switch c := document[i]; {
		case c == '"':
			quoted = !quoted
		case quoted:
			if c == '\\' {
				i++
			}
		case c == '[' || c == '{':
			if depth++; depth > Depth {
				return fault.Invalid("the request's JSON is nested more than %d deep", Depth)
			}
			members[depth], values = 1, values+1
		case c == ']' || c == '}':
			depth = max(depth-1, 0)
		case c == ',':
			values++
			if members[depth]++; members[depth] > Members {
				return fault.Invalid("the request's JSON has an array or an object with more than %d members", Members)
			}
		}
	}
	return Check("JSON values", values, Values)
}

// RegexpSize bounds one regular expression. It also bounds the sum of those in a request's filters,
// and the sum of those in its expressions.
const RegexpSize = 20_000

// CheckRegexps refuses regular expressions that would be too large once compiled: a{1000}
// is seven bytes of text, and a thousand instructions. It ignores malformed ones.
func CheckRegexps(sources ...string) error {
	size := 0
	for _, source := range sources {
		if len(source) > RegexpSize { // Even parsing it would cost too much.
			size += len(source)
		} else if tree, err := syntax.Parse(source, syntax.Perl); err == nil {
			size += sizeOf(tree)
		}
		if size > RegexpSize {
			return fault.Invalid("a regular expression may have %d characters, with repeats such as {100} written out",
				RegexpSize)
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
