package cli

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode/utf8"

	"github.com/shoal-cluster/shoal/internal/observe/report"
)

const (
	// mostRows is how many nodes of each kind, fitting and refused, get a row without --all.
	mostRows = 20
	// namesPerReason is how many nodes are named where refusals are grouped.
	namesPerReason = 3
)

// writeExplanation writes the outcome, the verdicts, the notes and the trace.
func writeExplanation(w io.Writer, x *report.Explanation, all bool) {
	fmt.Fprintln(w, printable(outcome(x)))

	var fitting, refused, grouped []report.Verdict
	for _, v := range x.Nodes {
		if v.Refusal == "" {
			fitting = append(fitting, v)
		} else {
			refused = append(refused, v)
		}
	}
	if !all {
		fitting = fitting[:min(len(fitting), mostRows)]
		if len(refused) > mostRows {
			refused, grouped = nil, refused
		}
	}
	writeRows(w, verdictRows(fitting, refused))
	writeRows(w, reasonRows(grouped))

	var closing [][]string
	switch listed := len(fitting) + len(refused); {
	case listed < len(x.Nodes):
		closing = append(closing, []string{fmt.Sprintf("%d of %d nodes fit. --all gives each a row.", x.Fitting, x.Examined)})
	case listed < x.Examined:
		closing = append(closing, []string{fmt.Sprintf("%d of %d nodes fit. The record of the decision lists only %d.", x.Fitting, x.Examined, listed)})
	}
	for _, note := range x.Notes {
		closing = append(closing, []string{"Note: " + note})
	}
	if len(x.Trace) > 0 {
		closing = append(closing, []string{"Trace: " + traceLine(x.Trace)})
	}
	writeRows(w, closing)
}

func outcome(x *report.Explanation) string {
	subject, place := cmp.Or(x.Container, x.Image), x.Node
	switch {
	case len(x.GPUs) == 1:
		place += " with GPU " + x.GPUs[0]
	case len(x.GPUs) > 1:
		place += " with GPUs " + strings.Join(x.GPUs, ", ")
	}
	switch {
	case x.Refusal != "":
		return fmt.Sprintf("%s would be refused: %s", subject, x.Refusal)
	case x.Recorded:
		return fmt.Sprintf("%s went to %s at %s (strategy %s).", subject, place, x.DecidedAt.Local().Format(time.DateTime+" MST"), x.Strategy)
	}
	return fmt.Sprintf("%s would go to %s (strategy %s).", subject, place, x.Strategy)
}

// verdictRows has a column for each priority. A refusal runs across them all.
func verdictRows(fitting, refused []report.Verdict) (rows [][]string) {
	switch {
	case len(fitting) > 0:
		rows = scoreRows(fitting)
	case len(refused) > 0:
		rows = [][]string{{"NODE", "VERDICT"}}
	}
	for _, v := range refused {
		rows = append(rows, []string{v.Node, v.Refusal})
	}
	return rows
}

func scoreRows(fitting []report.Verdict) [][]string {
	rows := [][]string{{"NODE"}}
	priorities := fitting[0].Scores // every node has the same, in the same order
	scores, totals := make([][]float64, len(priorities)), []float64(nil)
	for _, v := range fitting {
		rows, totals = append(rows, []string{v.Node}), append(totals, v.Total)
		for i := range min(len(v.Scores), len(priorities)) {
			scores[i] = append(scores[i], v.Scores[i].Value)
		}
	}
	for i, p := range priorities {
		addColumn(rows, p.Priority+" ×"+strconv.FormatFloat(p.Weight, 'f', -1, 64), scores[i])
	}
	addColumn(rows, "TOTAL", totals)
	return rows
}

// addColumn aligns numbers to the right, under their heading.
func addColumn(rows [][]string, heading string, values []float64) {
	cells, width := append([]string{heading}, tellApart(values)...), 0
	for _, cell := range cells {
		width = max(width, utf8.RuneCountInString(cell))
	}
	for i, cell := range cells {
		rows[i] = append(rows[i], fmt.Sprintf("%*s", width, cell))
	}
}

// tellApart writes numbers with the fewest decimals at which those that differ look different.
func tellApart(values []float64) []string {
	const fewestDecimals, mostDecimals = 1, 20
	distinct := len(slices.Compact(slices.Sorted(slices.Values(values))))
	texts := make([]string, len(values))
	for decimals := fewestDecimals; decimals <= mostDecimals; decimals++ {
		for i, value := range values {
			texts[i] = strconv.FormatFloat(value, 'f', decimals, 64)
		}
		if len(slices.Compact(slices.Sorted(slices.Values(texts)))) == distinct {
			break
		}
	}
	return texts
}

// reasonRows has a row for each of the commonest reasons for refusal.
func reasonRows(refused []report.Verdict) [][]string {
	if len(refused) == 0 {
		return nil
	}
	nodes := map[string][]string{}
	for _, v := range refused {
		reason := v.Refusal
		if strings.HasSuffix(reason, ")") { // figures such as the free memory, which are each node's own
			reason, _, _ = strings.Cut(reason, " (")
		}
		nodes[reason] = append(nodes[reason], v.Node)
	}
	reasons := slices.SortedFunc(maps.Keys(nodes), func(a, b string) int { return cmp.Or(len(nodes[b])-len(nodes[a]), cmp.Compare(a, b)) })

	rows := [][]string{{"REFUSED", "VERDICT", "SUCH AS"}}
	left := len(refused)
	for _, reason := range reasons[:min(len(reasons), mostRows)] {
		names := nodes[reason]
		rows = append(rows, []string{strconv.Itoa(len(names)), reason, strings.Join(names[:min(len(names), namesPerReason)], ", ")})
		left -= len(names)
	}
	if left > 0 {
		rows = append(rows, []string{strconv.Itoa(left), "other reasons"})
	}
	return rows
}

func traceLine(trace []report.Step) string {
	steps := make([]string, len(trace))
	for i, step := range trace {
		steps[i] = fmt.Sprint(step.Name, " ", time.Duration(step.Seconds*float64(time.Second)).Round(time.Microsecond))
	}
	return strings.Join(steps, ", ")
}

// writeRows writes a paragraph of aligned, printable cells, unless there are none.
func writeRows(w io.Writer, rows [][]string) {
	if len(rows) == 0 {
		return
	}
	fmt.Fprintln(w)
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i, cell := range row {
			row[i] = printable(cell)
		}
		fmt.Fprintln(table, strings.Join(row, "\t"))
	}
	_ = table.Flush() // w is a buffer
}
