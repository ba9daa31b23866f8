package cli

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/docker/go-units"

	"github.com/shoal-cluster/shoal/internal/observe/report"
	"github.com/shoal-cluster/shoal/internal/wire/human"
)

const (
	barWidth    = 8
	gpuBarWidth = 4
)

// statusView formats a cluster's state for a terminal of 80 columns.
type statusView struct {
	w     io.Writer
	paint paint
}

func (v statusView) write(status report.Status, now time.Time) {
	var healthy, running int
	var troubled, waiting, moving, held []string
	for _, n := range status.Nodes {
		if n.Error != "" {
			troubled = append(troubled, cmp.Or(n.Name, n.Addr)+": "+n.Error)
		}
		if n.State == "Healthy" {
			running += n.Running
			if !n.Failing {
				healthy++
			}
		}
	}
	fmt.Fprintf(v.w, "Nodes: %d of %d healthy   Running: %d   Waiting: %d\n",
		healthy, len(status.Nodes), running, len(status.Waiting))
	v.managers(status.Managers)
	v.nodes(status.Nodes)

	for _, w := range status.Waiting {
		waited := max(now.Sub(w.Since), 0).Round(time.Second)
		waiting = append(waiting, fmt.Sprintf("%s, for %s: %s", cmp.Or(w.Name, w.Image), waited, w.Reason))
	}
	for _, m := range status.Moves {
		stage := "clearing up"
		if m.Stage == report.Copying {
			stage = fmt.Sprintf("%s of %s copied", human.Bytes(min(m.Copied, m.Bytes)), human.Bytes(m.Bytes))
		}
		moving = append(moving, fmt.Sprintf("%s, from %s to %s: %s", human.List(m.Things), m.From, m.To, stage))
	}
	for _, h := range status.Held {
		held = append(held, fmt.Sprintf("%s on %s: %s", h.Container, h.Node, h.Reason))
	}
	v.notes("ERRORS", troubled)
	v.notes("WAITING", waiting)
	v.notes("MOVING", moving)
	v.notes("HELD", held)
}

func (v statusView) managers(managers []report.Manager) {
	rows := [][]cell{headings("MANAGER", "ADDRESS", "ROLE")}
	for _, m := range managers {
		role := cell{text: m.Role}
		if m.Unreachable {
			role = cell{"unreachable", red}
		}
		rows = append(rows, []cell{{text: m.Name}, {text: cmp.Or(m.Addr, "-")}, role})
	}
	writeFitted(v.w, v.paint, rows)
}

func (v statusView) nodes(nodes []report.Node) {
	if len(nodes) == 0 {
		fmt.Fprintln(v.w, "\nThere are no nodes yet. `shoal token` prints what `shoal join` needs.")
		return
	}
	withGPUs := slices.ContainsFunc(nodes, func(n report.Node) bool { return n.GPUs.Capacity > 0 })
	rows := [][]cell{headings("NODE", "STATE", "RUN", "CPUS", "MEMORY, GiB")}
	if withGPUs {
		rows[0] = append(rows[0], headings("GPUS")...)
	}
	for _, n := range nodes {
		row := []cell{
			{text: cmp.Or(n.Name, n.Addr)},
			stateOf(n),
			{text: strconv.Itoa(n.Running)},
			gauge(n.CPUs, 1, barWidth), gauge(n.Memory, units.GiB, barWidth),
		}
		if withGPUs {
			row = append(row, gauge(n.GPUs, 1, gpuBarWidth))
		}
		rows = append(rows, row)
	}
	writeFitted(v.w, v.paint, rows)
	fmt.Fprintln(v.w, v.paint(faint, "▀ reserved   ▄ in use   █ both   Figures are reserved/capacity."))
}

func stateOf(n report.Node) cell {
	switch {
	case n.State == "Unhealthy":
		return cell{n.State, red}
	case n.Failing:
		return cell{"Failing", red}
	case n.State != "Healthy":
		return cell{n.State, yellow}
	case n.Availability == "pause":
		return cell{"Paused", yellow}
	case n.Availability == "drain":
		return cell{"Drained", yellow}
	}
	return cell{n.State, green}
}

// gauge draws two bars in one line: the upper half is what is reserved, and the lower what is in use.
func gauge(usage report.Usage, unit float64, width int) cell {
	if usage.Capacity <= 0 {
		return cell{"-", faint}
	}
	reserved, used := usage.Reserved/usage.Capacity, 0.0
	if usage.Used != nil {
		used = *usage.Used / usage.Capacity
	}
	// Reservations round up, so that the smallest is visible. Use does not, because every host has some.
	cells := func(count float64) int { return int(min(max(count, 0), float64(width))) }
	upper, lower := cells(math.Ceil(reserved*float64(width))), cells(math.Round(used*float64(width)))
	both := min(upper, lower)
	bar := strings.Repeat("█", both) + strings.Repeat("▀", upper-both) + strings.Repeat("▄", lower-both) +
		strings.Repeat("·", width-max(upper, lower))
	drawn := cell{text: bar + " " + brief(usage.Reserved/unit) + "/" + brief(usage.Capacity/unit)}
	if max(reserved, used) >= 0.9 {
		drawn.color = yellow
	}
	return drawn
}

// brief formats an amount with one decimal if it is below ten and not whole, and otherwise with none.
func brief(amount float64) string {
	if amount >= 9.95 {
		return strconv.FormatFloat(amount, 'f', 0, 64)
	}
	return strings.TrimSuffix(strconv.FormatFloat(amount, 'f', 1, 64), ".0")
}

func (v statusView) notes(heading string, notes []string) {
	const shown = 20
	if len(notes) > 0 {
		fmt.Fprintf(v.w, "\n%s\n", v.paint(bold, heading))
		writeFirst(v.w, "", notes, shown)
	}
}
