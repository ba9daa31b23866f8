package filter

import (
	"strconv"
	"strings"

	"github.com/shoal-cluster/shoal/scheduler/node"
)

// says returns a Rule.Explain whose verb agrees with the number of nodes.
func says(singular, plural, rest string) func([]*node.Node) string {
	return func(refused []*node.Node) string { return agree(refused, singular, plural) + " " + rest }
}

func agree(subject []*node.Node, singular, plural string) string {
	if len(subject) == 1 {
		return singular
	}
	return plural
}

// formatSizes writes two sizes with one decimal, or as many as it takes to
// tell them apart: "want 2 GiB, most free 2 GiB" would explain nothing.
func formatSizes(a, b int64) (string, string) {
	const maxDecimals = 12 // enough for one byte in a TiB
	decimals := 1
	for decimals < maxDecimals && formatSize(a, decimals) == formatSize(b, decimals) {
		decimals++
	}
	return formatSize(a, decimals), formatSize(b, decimals)
}

func formatSize(bytes int64, decimals int) string {
	size, units := float64(bytes), []string{"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"}
	for size >= 1024 {
		size, units = size/1024, units[1:]
	}
	number := strconv.FormatFloat(size, 'f', decimals, 64)
	return strings.TrimSuffix(strings.TrimRight(number, "0"), ".") + " " + units[0]
}
