package cli

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/shoal-cluster/shoal/internal/observe/report"
)

const (
	// maxRows is how many fitting nodes, and how many refused ones, get a row without --all.
	maxRows = 20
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
		fitting = fitting[:min(len(fitting), maxRows)]
		if len(refused) > maxRows {
			refused, grouped = nil, refused
		}
	}

	var footer [][]string
	addLine := func(format string, args ...any) { footer = append(footer, []string{fmt.Sprintf(format, args...)}) }
	switch listed := len(fitting) + len(refused); {
	case listed < len(x.Nodes):
		addLine("%d of %d nodes fit. --all gives each a row.", x.Fitting, x.Examined)
	case listed < x.Examined:
		addLine("%d of %d nodes fit. The record of the decision lists only %d.", x.Fitting, x.Examined, listed)
	}
	for _, note := range x.Notes {
		addLine("Note: %s", note)
	}
	if len(x.Trace) > 0 {
		addLine("Trace: %s", traceLine(x.Trace))
	}
	for _, rows := range [][][]string{verdictRows(fitting, refused), reasonRows(grouped), footer} {
		if len(rows) > 0 {
			fmt.Fprintln(w)
			writeTable(w, rows)
		}
	}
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
		when := x.DecidedAt.Local().Format(time.DateTime + " MST")
		return fmt.Sprintf("%s went to %s at %s (strategy %s).", subject, place, when, x.Strategy)
	}
	return fmt.Sprintf("%s would go to %s (strategy %s).", subject, place, x.Strategy)
}

// verdictRows returns a table with a column for each priority. The refusal of a node spans those columns.
func verdictRows(fitting, refused []report.Verdict) (rows [][]string) {
	if len(fitting) > 0 {
		rows = scoreRows(fitting)
	} else if len(refused) > 0 {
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
	cells, width := append([]string{heading}, formatDistinct(values)...), 0
	for _, cell := range cells {
		width = max(width, utf8.RuneCountInString(cell))
	}
	for i, cell := range cells {
		rows[i] = append(rows[i], fmt.Sprintf("%*s", width, cell))
	}
}

// formatDistinct formats numbers with the fewest decimals that keep different values looking different.
func formatDistinct(values []float64) []string {
	const minDecimals, maxDecimals = 1, 20
	distinct := len(slices.Compact(slices.Sorted(slices.Values(values))))
	texts := make([]string, len(values))
	for decimals := minDecimals; decimals <= maxDecimals; decimals++ {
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
		if strings.HasSuffix(reason, ")") { // drop figures such as the free memory, which differ between nodes
			reason, _, _ = strings.Cut(reason, " (")
		}
		nodes[reason] = append(nodes[reason], v.Node)
	}
	commonestFirst := func(a, b string) int { return cmp.Or(len(nodes[b])-len(nodes[a]), cmp.Compare(a, b)) }
	reasons := slices.SortedFunc(maps.Keys(nodes), commonestFirst)

	rows := [][]string{{"REFUSED", "VERDICT", "SUCH AS"}}
	left := len(refused)
	for _, reason := range reasons[:min(len(reasons), maxRows)] {
		names := nodes[reason]
		examples := strings.Join(names[:min(len(names), namesPerReason)], ", ")
		rows = append(rows, []string{strconv.Itoa(len(names)), reason, examples})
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
