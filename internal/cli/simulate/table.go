package simulate

import (
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/shoal-cluster/shoal/internal/cli/textfile"
)

// MaxCount bounds the nodes and the containers of a scenario, so that a mistyped count
// is an error and does not use up the machine's memory.
const MaxCount = 1_000_000

// A layout is the columns that a kind of table has.
type layout struct{ required, optional []string }

func (l layout) columns() []string { return slices.Concat(l.required, l.optional) }

// readTable calls expand for each row of a CSV file, and joins the results. It accepts files as people type them
// and as spreadsheets save them.
func readTable[T any](path string, l layout, expand func(*row) []T) ([]T, error) {
	text, err := textfile.Read(path)
	if err != nil {
		return nil, err
	}
	t, err := openTable(path, text, l)
	if err != nil {
		return nil, err
	}
	var items []T
	for {
		r, err := t.next()
		switch {
		case errors.Is(err, io.EOF) && len(items) == 0:
			return nil, fmt.Errorf("%s lists nothing: add a row below the header", path)
		case errors.Is(err, io.EOF):
			return items, nil
		case err != nil:
			return nil, err
		case len(r.cells) == 0:
			continue
		}
		if items = append(items, expand(r)...); len(items) > MaxCount {
			r.fail(fmt.Errorf("the counts add up to more than %d", MaxCount))
		}
		if r.err != nil {
			return nil, t.errorf(r.line, "%w", r.err)
		}
	}
}

// A table is a CSV file whose header has been read.
type table struct {
	path    string
	records *csv.Reader
	skipped int // lines above the header
	header  []string
}

// openTable finds the header, which is the first line to have a column "name". Lines above it are
// a title. The header's separator is used for the rows too.
func openTable(path, text string, l layout) (*table, error) {
	lines := strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), "\n")
	for i, line := range lines {
		for _, separator := range ",;\t" {
			header, _ := newCSVReader(line, separator).Read() // a title need not be CSV
			for j, column := range header {
				header[j] = strings.ToLower(strings.TrimSpace(column))
			}
			if slices.Contains(header, "name") {
				records := newCSVReader(strings.Join(lines[i+1:], "\n"), separator)
				t := &table{path: path, records: records, skipped: i + 1, header: header}
				return t, t.checkHeader(l)
			}
		}
	}
	return nil, fmt.Errorf("%s has no header with a column \"name\": want CSV that starts like %s",
		path, strings.Join(l.columns(), ","))
}

func newCSVReader(text string, separator rune) *csv.Reader {
	r := csv.NewReader(strings.NewReader(text))
	r.Comma, r.Comment, r.FieldsPerRecord = separator, '#', -1
	r.TrimLeadingSpace = separator != '\t' // or it would swallow empty cells
	return r
}

// checkHeader refuses an unknown column, which may well be a known one misspelled.
func (t *table) checkHeader(l layout) error {
	for i, column := range t.header {
		switch {
		case column == "":
		case !slices.Contains(l.columns(), column):
			return t.errorf(t.skipped, "unknown column %q: choose among %s", column, strings.Join(l.columns(), ", "))
		case slices.Contains(t.header[:i], column):
			return t.errorf(t.skipped, "column %q is given twice", column)
		}
	}
	for _, column := range l.required {
		if !slices.Contains(t.header, column) {
			return t.errorf(t.skipped, "the header needs a column %q", column)
		}
	}
	return nil
}

// next returns the next row, which may be blank, or [io.EOF].
func (t *table) next() (*row, error) {
	record, err := t.records.Read()
	if bad, ok := errors.AsType[*csv.ParseError](err); ok {
		return nil, t.errorf(t.skipped+bad.StartLine, "%w: put quotes round a whole cell, or none", bad.Err)
	} else if err != nil {
		return nil, err
	}
	line, _ := t.records.FieldPos(0)
	r := &row{line: t.skipped + line, cells: map[string]string{}, mark: decimalMarks[t.records.Comma]}
	for i, text := range record {
		switch text = strings.TrimSpace(text); {
		case text == "":
		case i >= len(t.header) || t.header[i] == "":
			return nil, t.errorf(r.line,
				"%q is under no column: name one in the header, or put quotes round a cell that holds %q", text, t.records.Comma)
		default:
			r.cells[t.header[i]] = text
		}
	}
	return r, nil
}

func (t *table) errorf(line int, format string, args ...any) error {
	return fmt.Errorf("%s:%d: %w", t.path, line, fmt.Errorf(format, args...))
}

// A row keeps its first error, so that all its cells can be read in one expression.
type row struct {
	line  int
	cells map[string]string // by column; none is empty
	mark  decimalMark
	err   error
}

func (r *row) fail(err error) {
	r.err = cmp.Or(r.err, err)
}

// cell parses one column of a row. If the table lacks the column, parse gets an empty string.
func cell[T any](r *row, column string, parse func(string) (T, error)) T {
	value, err := parse(r.cells[column])
	if err != nil {
		r.fail(fmt.Errorf("%s is %q: %w", column, r.cells[column], err))
	}
	return value
}
