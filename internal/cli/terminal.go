package cli

import (
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"

	"golang.org/x/term"
	"golang.org/x/text/width"
)

// columns is the width to which human-readable output is fitted.
const columns = 80

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

func wantsColor(w io.Writer) bool {
	return isTerminal(w) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
}

// color is a terminal's code for a style. The zero value is plain.
type color string

const (
	bold   color = "1"
	faint  color = "2"
	red    color = "31"
	green  color = "32"
	yellow color = "33"
)

// A paint function styles a text, or returns it unchanged if the output takes no color.
type paint func(color, string) string

func paintFor(w io.Writer) paint {
	wanted := wantsColor(w)
	return func(c color, text string) string {
		if !wanted || c == "" {
			return text
		}
		return "\x1b[" + string(c) + "m" + text + "\x1b[0m"
	}
}

// writeTable writes the rows, aligned and made printable.
func writeTable(w io.Writer, rows [][]string) {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i, cell := range row {
			row[i] = printable(cell)
		}
		fmt.Fprintln(table, strings.Join(row, "\t"))
	}
	_ = table.Flush() // w is a buffer
}

// A cell is a table cell that may have a color.
type cell struct {
	text  string
	color color
}

func headings(texts ...string) (row []cell) {
	for _, text := range texts {
		row = append(row, cell{text, bold})
	}
	return row
}

// writeFitted writes a blank line and then a table, whose first column it shortens so that the table fits.
func writeFitted(w io.Writer, paint paint, rows [][]cell) {
	const gap, leastFirst = 2, 8
	widths := make([]int, len(rows[0]))
	for _, row := range rows {
		for i := range row {
			row[i].text = printable(row[i].text)
			widths[i] = max(widths[i], widthOf(row[i].text))
		}
	}
	room := columns
	for _, width := range widths[1:] {
		room -= gap + width
	}
	widths[0] = min(widths[0], max(room, leastFirst))

	fmt.Fprintln(w)
	for _, row := range rows {
		var line strings.Builder
		for i, c := range row {
			text := shorten(c.text, widths[i])
			line.WriteString(paint(c.color, text) + strings.Repeat(" ", widths[i]-widthOf(text)+gap))
		}
		fmt.Fprintln(w, strings.TrimRight(line.String(), " "))
	}
}

// shorten cuts from the middle, since the names of nodes usually differ at their ends.
func shorten(text string, limit int) string {
	if widthOf(text) <= limit {
		return text
	}
	head, _ := cutAt(text, (limit-1)/2)
	tail := []rune(text)
	for widthOf(head+"…"+string(tail)) > limit {
		tail = tail[1:]
	}
	return head + "…" + string(tail)
}

// writeWrapped writes a printable paragraph with an indent, and a deeper one after its first line.
func writeWrapped(w io.Writer, indent, text string) {
	line, empty, hanging := indent, true, indent+"  "
	for word := range strings.FieldsSeq(printable(text)) {
		if !empty && widthOf(line+" "+word) > columns {
			fmt.Fprintln(w, line)
			line, empty = hanging, true
		}
		if !empty {
			line += " "
		}
		for line, empty = line+word, false; widthOf(line) > columns; {
			head, rest := cutAt(line, columns)
			fmt.Fprintln(w, head)
			line = hanging + rest
		}
	}
	fmt.Fprintln(w, line)
}

// writeFirst writes up to limit paragraphs as writeWrapped does, and then says how many more there are.
func writeFirst(w io.Writer, indent string, paragraphs []string, limit int) {
	for _, text := range paragraphs[:min(len(paragraphs), limit)] {
		writeWrapped(w, indent, text)
	}
	if more := len(paragraphs) - limit; more > 0 {
		fmt.Fprintf(w, "%s… and %d more, which --format json shows\n", indent, more)
	}
}

// cutAt returns the longest beginning of text that fits in limit columns, and the rest.
func cutAt(text string, limit int) (head, rest string) {
	for i, r := range text {
		if limit -= widthOf(string(r)); limit < 0 {
			return text[:i], text[i:]
		}
	}
	return text, ""
}

func widthOf(text string) (total int) {
	for _, r := range text {
		total++
		if kind := width.LookupRune(r).Kind(); kind == width.EastAsianWide || kind == width.EastAsianFullwidth {
			total++
		}
	}
	return total
}
