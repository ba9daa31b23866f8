// Package human formats amounts and lists for people to read.
package human

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"github.com/docker/go-units"
)

// Bytes returns a size such as "3.1 GiB".
func Bytes(n int64) string {
	return units.CustomSize("%.4g %s", float64(n), 1024, []string{"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"})
}

// CPUs returns a number of CPUs, given in billionths, such as "1.5".
func CPUs(nanoCPUs int64) string { return strconv.FormatFloat(float64(nanoCPUs)/1e9, 'f', -1, 64) }

// List joins names with commas. Of a long list it shows only the first few.
func List(names []string) string {
	const shown = 5
	if len(names) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
	}
	return strings.Join(names, ", ")
}

var digits = regexp.MustCompile(`[0-9]+`)

// NaturalKey returns a key by which node-2 sorts before node-10.
func NaturalKey(name string) string {
	return digits.ReplaceAllStringFunc(name, func(number string) string { return fmt.Sprintf("%020s", number) })
}

// Printable replaces the control characters in text that a node has reported. The CLI prints such
// values as they are, so a node could otherwise forge rows or control the terminal.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}
