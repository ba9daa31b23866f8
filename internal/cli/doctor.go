package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/shoal-cluster/shoal/internal/cli/remote"
	"github.com/shoal-cluster/shoal/internal/manager/member"
	"github.com/shoal-cluster/shoal/internal/observe/report"
	"github.com/shoal-cluster/shoal/internal/store/datadir"
)

// doctorTimeout allows for thousands of nodes, many of which do not answer.
const doctorTimeout = 10 * time.Minute

type doctorCommand struct {
	client
	dataDir dataDirFlag
}

// examination is what `shoal doctor` prints.
type examination struct {
	// Examined has "agent" if this machine's agent was asked, "cluster" if a manager was, or both.
	Examined []string         `json:"examined"`
	Findings []report.Finding `json:"findings"`
}

func newDoctorCommand(con *console) *cobra.Command {
	c := &doctorCommand{client: client{console: con}}
	return withFlags(&cobra.Command{
		Use:   "doctor",
		Short: "Find what is wrong, and say how to mend it",
		Long: `Have a manager try every node's ports, engine and clock, and check the managers,
the certificates, the subnet pool and the overlay. If a machine does not show up
in the cluster at all, run this on that machine: its own agent then says why.

The exit status is 1 if anything is found.`,
		Example: `  shoal doctor
  shoal doctor --format json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return printableError(c.run(cmd.Context())) },
	}, c.register, c.format.register, c.dataDir.register)
}

func (c *doctorCommand) run(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, doctorTimeout, fmt.Errorf("no answer within %s", doctorTimeout))
	defer cancel()
	dir, err := c.dataDir.open(datadir.Open)
	if err != nil && c.host == "" { // a user who names a manager need not be able to read the folder
		c.log.WithError(err).Warn("Cannot examine this machine")
	}

	exam, socket := examination{Findings: []report.Finding{}}, ""
	if err == nil {
		socket = dir.Socket()
		var found []report.Finding
		if answer, err := checkUp(ctx, dir, member.FindingsPath); err == nil && json.Unmarshal(answer, &found) == nil {
			exam.Examined, exam.Findings = append(exam.Examined, "agent"), append(exam.Findings, found...)
		}
	}
	switch manager, err := remote.ConnectOr(ctx, c.host, socket); {
	case err == nil:
		var found []report.Finding
		if err := manager.GetJSON(ctx, "/shoal/v1/doctor", &found); err != nil {
			return err
		}
		exam.Examined, exam.Findings = append(exam.Examined, "cluster"), append(exam.Findings, found...)
	case len(exam.Examined) == 0 || c.host != "":
		return fmt.Errorf("%w; and no agent runs in %s (--data-dir). If one should, its log says why it stopped",
			err, c.dataDir.path)
	}

	if err := c.format.print(c.stdout, exam, func(w io.Writer) { exam.write(w, paintFor(c.stdout)) }); err != nil {
		return err
	}
	switch count := len(exam.Findings); count {
	case 0:
		return nil
	case 1:
		return errors.New("found 1 problem")
	default:
		return fmt.Errorf("found %d problems", count)
	}
}

// write groups the findings by remedy. It prints the first few findings of each group, and then the remedy.
func (e examination) write(w io.Writer, paint paint) {
	const shown = 5
	var firsts []report.Finding       // of each group
	problems := map[string][]string{} // by remedy
	for _, f := range e.Findings {
		if problems[f.Remedy] == nil {
			firsts = append(firsts, f)
		}
		problems[f.Remedy] = append(problems[f.Remedy], cmp.Or(f.Subject, "the cluster")+": "+f.Problem)
	}
	for _, f := range firsts {
		fmt.Fprintln(w, paint(red, "✗ "+printable(f.Check)))
		writeFirst(w, "  ", problems[f.Remedy], shown)
		writeWrapped(w, "  ", "→ "+f.Remedy)
		fmt.Fprintln(w)
	}
	if len(e.Findings) == 0 {
		fmt.Fprintln(w, paint(green, "✓ No problem found."))
	}
	if e.Examined[len(e.Examined)-1] == "agent" {
		fmt.Fprintln(w, "Only this machine was examined. For the whole cluster, run it on a manager.")
	}
}
