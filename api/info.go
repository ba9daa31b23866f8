package api

import (
	"bufio"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/cluster"
	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/wire/human"
	"github.com/shoal-cluster/shoal/scheduler"
)

// A rowWriter encodes rows as the members of a JSON array. There are nine for each node,
// so they are streamed and never held.
type rowWriter struct {
	out  *bufio.Writer
	rows int
}

func (w *rowWriter) add(key, value string) {
	row := w.out.AvailableBuffer()
	if w.rows++; w.rows > 1 {
		row = append(row, ',')
	}
	row = gjson.AppendJSONString(append(row, '['), key)
	row = gjson.AppendJSONString(append(row, ','), value)
	_, _ = w.out.Write(append(row, ']')) // a client that has gone cannot be told
}

// writeSystemStatus writes the rows that `docker info` prints for a cluster. Scripts
// parse them, so they keep Classic Swarm's keys and order.
func writeSystemStatus(w *rowWriter, s *scheduler.Scheduler, managers []cluster.Manager, nodes []cluster.Node) {
	for _, row := range managerRows(managers) {
		w.add(row[0], row[1])
	}
	w.add("Strategy", s.Strategy())
	w.add("Filters", strings.Join(s.Filters(), ", "))
	w.add("Nodes", strconv.Itoa(len(nodes)))
	order := make(map[string]string, len(nodes))
	for _, n := range nodes {
		order[n.ID] = human.NaturalKey(n.Name)
	}
	slices.SortFunc(nodes, func(a, b cluster.Node) int {
		return cmp.Or(cmp.Compare(order[a.ID], order[b.ID]), cmp.Compare(a.ID, b.ID))
	})
	for _, n := range nodes {
		writeNodeRows(w, n)
	}
}

// managerRows name the primary only where there is a choice.
func managerRows(managers []cluster.Manager) [][2]string {
	role, primary := "joining", "(none: the managers have no quorum)"
	for _, m := range managers {
		if m.Self {
			role = m.Role()
		}
		if m.Primary {
			primary = m.Addr
		}
	}
	if len(managers) == 1 && role == "primary" {
		return [][2]string{{"Role", role}}
	}
	return [][2]string{{"Role", role}, {"Primary", primary}, {"Managers", strconv.Itoa(len(managers))}}
}

func writeNodeRows(w *rowWriter, n cluster.Node) {
	w.add(" "+cmp.Or(n.Name, "(unknown)"), n.Addr)
	add := func(key, value string) { w.add("  └ "+key, printable(value)) }

	containers := strconv.Itoa(n.Containers.Total())
	if n.State == engine.Healthy {
		containers += fmt.Sprintf(" (%d Running, %d Paused, %d Stopped)", n.Containers.Running, n.Containers.Paused, n.Containers.Stopped)
	}
	labels := make([]string, 0, len(n.Labels))
	for _, key := range slices.Sorted(maps.Keys(n.Labels)) {
		labels = append(labels, key+"="+n.Labels[key])
	}
	add("ID", n.ID)
	add("Status", n.Condition())
	if n.Cordoned {
		add("Availability", string(n.Availability))
	}
	if n.Overlay != "" {
		add("Overlay", n.Overlay)
	}
	add("Containers", containers)
	add("Reserved CPUs", human.CPUs(n.Reserved.NanoCPUs)+" / "+human.CPUs(n.Capacity.NanoCPUs))
	add("Reserved Memory", human.Bytes(n.Reserved.Memory)+" / "+human.Bytes(n.Capacity.Memory))
	if n.GPUs > 0 {
		add("Reserved GPUs", fmt.Sprintf("%d / %d", n.ReservedGPUs, n.GPUs))
	}
	add("Labels", strings.Join(labels, ", "))
	if err := n.Problem(); err != nil {
		add("Error", err.Error())
	}
	add("UpdatedAt", n.UpdatedAt.UTC().Format(time.RFC3339))
	add("ServerVersion", n.Version)
}

// printable keeps what a node says of itself from forging rows or steering the
// terminal: the CLI prints these values as they are.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}
