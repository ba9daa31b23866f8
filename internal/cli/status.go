package cli

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/shoal-cluster/shoal/internal/observe/report"
	"github.com/shoal-cluster/shoal/internal/wire/pace"
)

const (
	watchInterval = 2 * time.Second
	// statusTimeout lets --watch say that a manager has hung.
	statusTimeout = 20 * time.Second
)

type statusCommand struct {
	client
	watch bool
}

func newStatusCommand(con *console) *cobra.Command {
	c := &statusCommand{client: client{console: con}}
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show the cluster at a glance",
		Long: `Show the managers, the nodes with what is reserved and in use on each, the creates
that wait for room, and the containers that are held: those that should have left
their node and have not, or could not if they had to.`,
		Example: `  shoal status
  shoal status --watch
  shoal status --format json`,
		Args: cobra.NoArgs,
		RunE: c.connected(c.run),
	}
	cmd.Flags().BoolVarP(&c.watch, "watch", "w", false, "show it again every two seconds, until Ctrl-C")
	return withFlags(cmd, c.register, c.format.register)
}

func (c *statusCommand) run(ctx context.Context, _ []string) error {
	if c.watch {
		return c.follow(ctx)
	}
	return c.show(ctx, c.stdout)
}

func (c *statusCommand) show(ctx context.Context, out io.Writer) error {
	ctx, cancel := context.WithTimeoutCause(ctx, statusTimeout, fmt.Errorf("no answer within %s", statusTimeout))
	defer cancel()
	var status report.Status
	query := url.Values{"measure": {"1"}}
	if err := c.manager.Do(ctx, http.MethodGet, "/shoal/v1/status", query, nil, &status); err != nil {
		return err
	}
	return c.format.print(out, status, func(w io.Writer) { statusView{w, paintFor(c.stdout)}.write(status, time.Now()) })
}

// follow shows the status again and again. It keeps trying after an error, so it outlasts a restart of the manager.
func (c *statusCommand) follow(ctx context.Context) error {
	for {
		var frame strings.Builder
		switch err := c.show(ctx, &frame); {
		case ctx.Err() != nil:
			return nil //nolint:nilerr // Ctrl-C is how it ends
		case err != nil && c.format == formatJSON:
			c.log.Warn(printableError(err))
		case err != nil:
			writeWrapped(&frame, "", "Trying again: "+err.Error())
		}
		if _, err := io.WriteString(c.stdout, c.redraw(frame.String())); err != nil {
			return err
		}
		if !pace.Pause(ctx, watchInterval) {
			return nil
		}
	}
}

// redraw returns the text to write for one frame. On a terminal that overwrites the previous frame, and is cut
// to the height of the screen.
func (c *statusCommand) redraw(frame string) string {
	if c.format == formatJSON {
		return frame
	}
	if !isTerminal(c.stdout) {
		return frame + "\n"
	}
	const home, clearLine, clearRest = "\x1b[H", "\x1b[K", "\x1b[J"
	lines := strings.Split(strings.TrimSuffix(frame, "\n"), "\n")
	_, height, err := term.GetSize(int(c.stdout.(*os.File).Fd()))
	if err == nil && height > 2 && len(lines) >= height {
		lines = append(lines[:height-2], fmt.Sprintf("… and %d more lines", len(lines)-(height-2)))
	}
	return home + strings.Join(lines, clearLine+"\n") + clearLine + "\n" + clearRest
}
