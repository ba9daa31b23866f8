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
	"github.com/shoal-cluster/shoal/internal/wire/human"
	"github.com/shoal-cluster/shoal/scheduler/strategy"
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
	if x.Reason != "" {
		fmt.Fprintln(w, printable(x.Reason))
	}
	for _, m := range x.Moves {
		line := fmt.Sprintf("First %s would move from %s: %s.", human.List(m.Things), m.From, human.Bytes(m.Bytes))
		fmt.Fprintln(w, printable(line))
	}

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

// scoreRows has a column for each priority, in the order in which they count, and one for the tier that a node lost on.
func scoreRows(fitting []report.Verdict) [][]string {
	rows := [][]string{{"NODE"}}
	for _, v := range fitting {
		rows = append(rows, []string{v.Node})
	}
	column := func(heading string, of func(report.Verdict) float64) {
		values := make([]float64, len(fitting))
		for i, v := range fitting {
			values[i] = of(v)
		}
		addColumn(rows, heading, values)
	}
	// Every node has the same priorities, in the same order. The shortest list is safe with any answer.
	priorities := slices.MinFunc(fitting, func(a, b report.Verdict) int { return len(a.Scores) - len(b.Scores) }).Scores
	summed := 0
	for i, p := range priorities {
		heading := p.Priority
		if inSum(p) && p.Weight != 1 {
			heading += " ×" + strconv.FormatFloat(p.Weight, 'f', -1, 64)
		}
		column(heading, func(v report.Verdict) float64 { return v.Scores[i].Value })
		if !inSum(p) {
			continue
		}
		if summed++; summed > 1 && !slices.ContainsFunc(priorities[i+1:], inSum) {
			column("SUM", func(v report.Verdict) float64 { return v.Total })
		}
	}
	if slices.ContainsFunc(fitting, func(v report.Verdict) bool { return v.LostOn != "" }) {
		rows[0] = append(rows[0], "LOST ON")
		for i, v := range fitting {
			rows[i+1] = append(rows[i+1], cmp.Or(v.LostOn, "-"))
		}
	}
	return rows
}

func inSum(s report.Score) bool { return s.Tier == string(strategy.WeightedSum) }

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
