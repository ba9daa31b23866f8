package simulate

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/docker/go-units"
)

// These limits are more than any machine has, and low enough that a fleet's totals cannot overflow.
const (
	maxCPUs   = 8192
	maxMemory = 8 * units.TiB
)

var (
	decimal = regexp.MustCompile(`^\d*[.,]?\d+([eE][+-]?\d+)?$`)
	// grouped matches a number such as 1,500, which has a thousands separator in some countries and is a
	// fraction in others.
	grouped = regexp.MustCompile(`^([1-9]\d{0,2})([.,])(\d{3})$`)
	size    = regexp.MustCompile(`(?i)^([\d.,]+)\pZ*(?:([kmgt])i?b?|b)$`)
)

// A decimalMark is the character that a file is known to write before a fraction.
type decimalMark string

const unknownMark decimalMark = ""

// decimalMarks maps a file's column separator to its decimal mark. Spreadsheets separate with semicolons where
// the comma is the decimal mark. Tabs say nothing about it.
var decimalMarks = map[rune]decimalMark{',': ".", ';': ","}

// parseNumber takes a decimal point or a decimal comma. It returns malformed if text is not a number.
func (mark decimalMark) parseNumber(text string, malformed error) (float64, error) {
	if parts := grouped.FindStringSubmatch(text); parts != nil && decimalMark(parts[2]) != mark {
		return 0, fmt.Errorf("that is ambiguous: write %[1]s%[2]s, or %[1]s.%[2]s0 for the fraction", parts[1], parts[3])
	}
	if !decimal.MatchString(text) {
		return 0, malformed
	}
	return strconv.ParseFloat(strings.Replace(text, ",", ".", 1), 64)
}

// parseWhole takes 4.0 for 4, since a spreadsheet may write a whole column so.
func parseWhole(text string, limit int) (int, error) {
	malformed := fmt.Errorf("want a whole number from 0 to %d", limit)
	n, err := unknownMark.parseNumber(text, malformed) // 1.000 would be an odd way to count one
	if err != nil || n > float64(limit) || n != float64(int(n)) {
		return 0, malformed
	}
	return int(n), nil
}

func parseCount(text string) (int, error) {
	if text == "" {
		return 1, nil
	}
	return parseWhole(text, MaxCount)
}

func (mark decimalMark) parseCPUs(text string) (int64, error) {
	if text == "" {
		return 0, nil
	}
	cpus, err := mark.parseNumber(text, errors.New("want a number of CPUs, such as 2 or 0.5"))
	if cpus > maxCPUs {
		return 0, fmt.Errorf("want at most %d CPUs", maxCPUs)
	}
	return nanos(cpus), err
}

// parseMemory reads sizes as docker does, except that it refuses a bare number. docker would take that for
// bytes, which nobody means in a list of machines.
func (mark decimalMark) parseMemory(text string) (int64, error) {
	malformed := errors.New("want a size such as 512m, 4g or 4GiB")
	parts := size.FindStringSubmatch(text)
	switch {
	case isZero(text):
		return 0, nil
	case decimal.MatchString(text):
		return 0, fmt.Errorf("that is ambiguous without a unit: write %[1]sg, %[1]sm or %[1]sb", text)
	case parts == nil:
		return 0, malformed
	}
	n, err := mark.parseNumber(parts[1], malformed)
	if err != nil {
		return 0, err
	}
	unit, err := units.RAMInBytes("1" + parts[2])
	if n*float64(unit) > maxMemory {
		return 0, fmt.Errorf("want at most %s", units.BytesSize(maxMemory))
	}
	return int64(n * float64(unit)), err
}

func parseTime(text string) (time.Duration, error) {
	switch d, err := time.ParseDuration(text); {
	case isZero(text):
		return 0, nil
	case decimal.MatchString(text):
		return 0, fmt.Errorf("that is ambiguous without a unit: write %[1]ss, %[1]sm or %[1]sh", text)
	case err != nil || d < 0:
		return 0, errors.New("want a length of time such as 90s, 10m or 1h30m")
	default:
		return d, nil
	}
}

func parseDuration(text string) (time.Duration, error) {
	d, err := parseTime(text)
	if err == nil && d == 0 && text != "" {
		return 0, errors.New("want more than 0, or an empty cell for a container that never ends")
	}
	return d, err
}

// isZero reports whether text is empty or a zero, which needs no unit.
func isZero(text string) bool {
	return text == "" || decimal.MatchString(text) && strings.Trim(text, "0.,") == ""
}

func positive(parse func(string) (int64, error)) func(string) (int64, error) {
	return func(text string) (int64, error) {
		n, err := parse(text)
		if err == nil && n == 0 {
			return 0, errors.New("a node needs more than 0")
		}
		return n, err
	}
}
