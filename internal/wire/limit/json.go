package limit

import "github.com/shoal-cluster/shoal/internal/wire/fault"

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
