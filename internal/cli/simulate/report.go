package simulate

import (
	"fmt"
	"io"
	"math"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/shoal-cluster/shoal/scheduler/node"
)

const barWidth = 20

// Report draws each strategy's nodes, and ends with a table that compares the strategies. It needs at least
// one result, and all must be of the same fleet.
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
	_, gpus := r.capacity()
	fmt.Fprintf(w, "\n  NODE\tCPU\tMEMORY\t%sCONTAINERS\n", gpuCell(gpus, "GPUS"))
	for _, u := range r.Nodes {
		reserved := "-"
		if u.GPUs > 0 {
			reserved = fmt.Sprintf("%d/%d", u.ReservedGPUs, u.GPUs)
		}
		cpu, memory := share(u.Reserved.NanoCPUs, u.Capacity.NanoCPUs), share(u.Reserved.Memory, u.Capacity.Memory)
		fmt.Fprintf(w, "  %s\t%s\t%s\t%s%d\n", u.Name, bar(cpu), bar(memory), gpuCell(gpus, reserved), u.Containers)
	}
	fmt.Fprintln(w)
}

// capacity returns what the whole fleet has.
func (r Result) capacity() (all node.Resources, gpus int) {
	for _, u := range r.Nodes {
		all, gpus = all.Plus(u.Capacity), gpus+u.GPUs
	}
	return all, gpus
}

// gpuCell returns a cell of a column that only a fleet with GPUs has.
func gpuCell(gpus int, text string) string {
	if gpus == 0 {
		return ""
	}
	return text + "\t"
}

// bar rounds up, so that only a node with nothing reserved looks empty.
func bar(share float64) string {
	filled := int(math.Ceil(share * barWidth))
	return fmt.Sprintf("%s%s %3.0f%%", strings.Repeat("█", filled), strings.Repeat("·", barWidth-filled), 100*share)
}

func writeSummary(w io.Writer, results []Result) {
	all, gpus := results[0].capacity()
	fmt.Fprintf(w, "STRATEGY\tNODES USED\tBALANCE\t%sSTRANDED CPU\tSTRANDED MEMORY\tPLACED\tREFUSED\tCOMMONEST REASON\n",
		gpuCell(gpus, "IDLE GPUS"))
	for _, r := range results {
		reason := "-"
		if len(r.Refusals) > 0 {
			reason = fmt.Sprintf("%s (%d)", r.Refusals[0].Reason, r.Refusals[0].Containers)
		}
		fmt.Fprintf(w, "%s\t%d/%d\t%.2f\t%s%.1f%%\t%.1f%%\t%d\t%d\t%s\n",
			r.Strategy, r.NodesUsed, len(r.Nodes), r.Balance, gpuCell(gpus, fmt.Sprintf("%d/%d", r.IdleGPUs, gpus)),
			100*share(r.Stranded.NanoCPUs, all.NanoCPUs), 100*share(r.Stranded.Memory, all.Memory),
			r.Placed, r.Refused, reason)
	}
}
