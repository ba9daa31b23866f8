package serve

import (
	"net/url"
	"slices"
	"strings"
)

// Flag reads a boolean parameter by an engine's rules.
func Flag(query url.Values, key string) bool {
	return !slices.Contains([]string{"", "0", "no", "false", "none"}, strings.ToLower(strings.TrimSpace(query.Get(key))))
}
