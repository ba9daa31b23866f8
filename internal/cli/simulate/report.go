package simulate

import (
	"fmt"
	"io"
	"math"
	"strings"
	"text/tabwriter"
	"time"
)

const barWidth = 20

// Report draws each strategy's nodes, and ends with a table that compares the strategies.
func Report(results []Result) string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, r := range results {
		r.writeChart(table)
	}
	writeSummary(table, results)
	_ = table.Flush() // a Builder cannot fail
	return text.String()
}

func (r Result) writeChart(w io.Writer) {
	fmt.Fprint(w, r.Strategy)
	if r.PeakSeconds > 0 {
		fmt.Fprintf(w, ", at its peak after %s", time.Duration(r.PeakSeconds*float64(time.Second)).Round(time.Millisecond))
	}
	fmt.Fprint(w, "\n  NODE\tCPU\tMEMORY\tGPUS\tCONTAINERS\n")
	for _, u := range r.Nodes {
		gpus := "-"
		if u.GPUs > 0 {
			gpus = fmt.Sprintf("%d/%d", u.ReservedGPUs, u.GPUs)
		}
		cpu, memory := share(u.Reserved.NanoCPUs, u.Capacity.NanoCPUs), share(u.Reserved.Memory, u.Capacity.Memory)
		fmt.Fprintf(w, "  %s\t%s\t%s\t%s\t%d\n", u.Name, bar(cpu), bar(memory), gpus, u.Containers)
	}
	fmt.Fprintln(w)
}

// bar rounds up, so that only a node with nothing reserved looks empty.
func bar(share float64) string {
	filled := int(math.Ceil(share * barWidth))
	return fmt.Sprintf("%s%s %3.0f%%", strings.Repeat("█", filled), strings.Repeat("·", barWidth-filled), 100*share)
}

func writeSummary(w io.Writer, results []Result) {
	fmt.Fprint(w, "STRATEGY\tNODES USED\tBALANCE\tPLACED\tREFUSED\tCOMMONEST REASON\n")
	for _, r := range results {
		reason := "-"
		if len(r.Refusals) > 0 {
			reason = fmt.Sprintf("%s (%d)", r.Refusals[0].Reason, r.Refusals[0].Containers)
		}
		fmt.Fprintf(w, "%s\t%d/%d\t%.2f\t%d\t%d\t%s\n",
			r.Strategy, r.NodesUsed, len(r.Nodes), r.Balance, r.Placed, r.Refused, reason)
	}
}
