package cli

import (
	"context"
	"io"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/shoal-cluster/shoal/internal/cli/remote"
	"github.com/shoal-cluster/shoal/internal/store/datadir"
)

// newGroupCommand returns a command that only holds subcommands. Run alone, it prints its help.
func newGroupCommand(name, short, example string, subcommands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use: name, Short: short, Example: example, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(subcommands...)
	return cmd
}

// withFlags returns cmd, after each of the functions has registered its flags on it.
func withFlags(cmd *cobra.Command, registers ...func(*pflag.FlagSet)) *cobra.Command {
	for _, register := range registers {
		register(cmd.Flags())
	}
	return cmd
}

// client is what the commands that ask a manager have in common.
type client struct {
	*console
	host    string
	format  formatFlag      // registered only by the commands that print a document
	manager *remote.Manager // set by connected
}

func (c *client) register(flags *pflag.FlagSet) {
	flags.StringVarP(&c.host, "host", "H", "",
		"the manager's `URL` (default: the one that docker talks to, or else this machine's)")
}

// connected returns a RunE that connects to the manager and then calls run with the command's arguments.
// It makes the error printable, since that may quote a server.
func (c *client) connected(run func(context.Context, []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) (err error) {
		if c.manager, err = remote.ConnectOr(cmd.Context(), c.host, ownSocket()); err == nil {
			err = run(cmd.Context(), args)
		}
		return printableError(err)
	}
}

// progress returns the writer for progress messages. With --format json they are dropped, to keep the output valid.
func (c *client) progress() io.Writer {
	if c.format == formatJSON {
		return io.Discard
	}
	return c.stdout
}

// ownSocket returns the default socket of a manager on this machine, or "" if the data folder cannot be opened.
func ownSocket() string {
	_, path := variable("data-dir")
	dir, err := (&dataDirFlag{path}).open(datadir.Open)
	if err != nil {
		return ""
	}
	return dir.Socket()
}

// managerOf returns the manager at host or, if host is empty, the one whose socket is in dir. If dir has no socket,
// it looks for the manager as docker would.
func managerOf(ctx context.Context, dir *datadir.Dir, host string) (*remote.Manager, error) {
	if _, err := os.Stat(dir.Socket()); host == "" && err == nil {
		host = "unix://" + dir.Socket()
	}
	return remote.Connect(ctx, host)
}
