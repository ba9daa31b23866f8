package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode"
	"unicode/utf16"

	"github.com/spf13/pflag"
)

// formatFlag is --format, for a command that prints one document.
type formatFlag string

const (
	formatTable formatFlag = "table"
	formatJSON  formatFlag = "json"
)

func (f *formatFlag) register(flags *pflag.FlagSet) {
	*f = formatTable
	flags.Var(f, "format", "table or json")
}

func (f *formatFlag) String() string { return string(*f) }
func (f *formatFlag) Type() string   { return "format" }

func (f *formatFlag) Set(text string) error {
	if *f = formatFlag(text); *f != formatTable && *f != formatJSON {
		return errors.New("want table or json")
	}
	return nil
}

// print writes the document as JSON or, for --format table, calls table to write it for people.
func (f formatFlag) print(w io.Writer, document any, table func(io.Writer)) error {
	var text strings.Builder
	if f == formatJSON {
		encoded, err := json.MarshalIndent(document, "", "  ")
		if err != nil {
			return err
		}
		for line := range strings.SplitSeq(string(encoded), "\n") {
			fmt.Fprintln(&text, printable(line)) // JSON itself lets some control characters through
		}
	} else {
		table(&text)
	}
	_, err := io.WriteString(w, text.String())
	return err
}

// printable escapes, as JSON would, whatever a terminal might act on instead of showing.
// It is for text that nodes, extenders or other users have chosen.
func printable(text string) string {
	var safe strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) {
			safe.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&safe, `\u%04x`, unit)
		}
	}
	return safe.String()
}

// printableError returns err with a printable message. It drops the chain of wrapped errors.
func printableError(err error) error {
	if err == nil {
		return nil
	}
	return errors.New(printable(err.Error()))
}
