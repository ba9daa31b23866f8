package cli

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/creack/pty"
	"github.com/docker/go-units"
	"github.com/google/go-cmp/cmp"

	"github.com/shoal-cluster/shoal/internal/observe/report"
)

func viewOf(status report.Status) string {
	var out strings.Builder
	statusView{&out, paintFor(&out)}.write(status, time.Unix(90, 0))
	return out.String()
}

func TestStatusView(t *testing.T) {
	got := viewOf(report.Status{
		Managers: []report.Manager{
			{Name: "n1", Addr: "10.0.0.1:7951", Role: "primary"}, {Name: "n2", Role: "replica", Unreachable: true},
		},
		Nodes: []report.Node{
			{
				Name: "n1", State: "Healthy", Availability: "active", Running: 12,
				CPUs:   report.Usage{Capacity: 16, Reserved: 8, Used: new(4.0)},
				Memory: report.Usage{Capacity: 8 * units.GiB, Reserved: 0.5 * units.GiB, Used: new(3.0 * units.GiB)},
				GPUs:   report.Usage{Capacity: 2, Reserved: 1},
			},
			{Addr: "10.0.0.2:7951", State: "Pending", Error: "connection refused"},
		},
		Waiting: []report.Waiter{{Image: "trainer", Since: time.Unix(0, 0), Reason: "no GPU is free"}},
		Held:    []report.Held{{Container: "db", Node: "n2", Reason: "it has a volume"}},
		Moves: []report.Moving{
			{
				Things: []string{"container ci", "volume data"}, From: "n1", To: "n2",
				Stage: report.Copying, Bytes: 2 * units.GiB, Copied: 512 * units.MiB,
			},
			{Things: []string{"volume small"}, From: "n1", To: "n2", Stage: report.Copying, Bytes: 10, Copied: 90},
			{Things: []string{"volume old"}, From: "n2", To: "n1", Stage: report.ClearingUp},
		},
	})
	want := `Nodes: 1 of 2 healthy   Running: 12   Waiting: 1

MANAGER  ADDRESS        ROLE
n1       10.0.0.1:7951  primary
n2       -              unreachable

NODE           STATE    RUN  CPUS           MEMORY, GiB     GPUS
n1             Healthy  12   ██▀▀···· 8/16  █▄▄····· 0.5/8  ▀▀·· 1/2
10.0.0.2:7951  Pending  0    -              -               -
▀ reserved   ▄ in use   █ both   Figures are reserved/capacity.

ERRORS
10.0.0.2:7951: connection refused

WAITING
trainer, for 1m30s: no GPU is free

MOVING
container ci, volume data, from n1 to n2: 512 MiB of 2 GiB copied
volume small, from n1 to n2: 10 B of 10 B copied
volume old, from n2 to n1: clearing up

HELD
db on n2: it has a volume
`
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestStatusFits80ColumnsWhateverItShows(t *testing.T) {
	long, huge := strings.Repeat("ノード-", 60)+"17", report.Usage{Capacity: 12000 * units.GiB, Reserved: 24000 * units.GiB}
	view := viewOf(report.Status{
		Managers: []report.Manager{{Name: long, Addr: "[2001:db8:1111:2222:3333:4444:5555:6666]:7951", Unreachable: true}},
		Nodes: []report.Node{{
			Name: long, State: "Unhealthy", Running: 1000, Error: long + " " + long,
			CPUs: report.Usage{Capacity: 1024, Reserved: 1024}, Memory: huge, GPUs: report.Usage{Capacity: 16, Reserved: 16},
		}},
		Moves: []report.Moving{{Things: []string{"volume " + long}, From: long, To: long}},
	})
	for line := range strings.Lines(view) {
		if width := widthOf(strings.TrimSuffix(line, "\n")); width > columns {
			t.Errorf("%d columns: %s", width, line)
		}
	}
	if !regexp.MustCompile(`17 +Unhealthy`).MatchString(view) {
		t.Errorf("the end of the node's name is lost:\n%s", view)
	}
}

func TestColorNeedsATerminalAndNoNO_COLOR(t *testing.T) {
	control, terminal, err := pty.Open()
	check(t, err)
	defer control.Close()
	defer terminal.Close()
	t.Setenv("TERM", "xterm")
	for noColor, want := range map[string]string{"": "\x1b[31mx\x1b[0m", "1": "x"} {
		t.Setenv("NO_COLOR", noColor)
		if got := paintFor(terminal)(red, "x"); got != want {
			t.Errorf("with NO_COLOR=%s: %q, want %q", noColor, got, want)
		}
	}
}

func TestGaugeKeepsItsWidth(t *testing.T) {
	for want, usage := range map[string]report.Usage{
		"···· 0/4":  {Capacity: 4},
		"█▀·· 2/4":  {Capacity: 4, Reserved: 2, Used: new(1.0)},
		"█▄▄▄ 1/4":  {Capacity: 4, Reserved: 1, Used: new(9.0)},
		"▀▀▀▀ 9/4":  {Capacity: 4, Reserved: 9},
		"···· -2/4": {Capacity: 4, Reserved: -2, Used: new(-2.0)},
	} {
		if got := gauge(usage, 1, 4).text; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
