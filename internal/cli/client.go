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

// hostFlag is -H, for a command that asks a manager.
type hostFlag struct{ host string }

func (f *hostFlag) register(flags *pflag.FlagSet) {
	flags.StringVarP(&f.host, "host", "H", "",
		"the manager's `URL` (default: the one that docker talks to, or else this machine's)")
}

// withManager connects to the manager and calls do. It makes the error printable, since that may quote a server.
func (f *hostFlag) withManager(ctx context.Context, do func(context.Context, *remote.Manager) error) error {
	manager, err := remote.ConnectOr(ctx, f.host, ownSocket())
	if err == nil {
		err = do(ctx, manager)
	}
	return printableError(err)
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

// clientFlags are those of a command that asks a manager, and prints one document.
type clientFlags struct {
	hostFlag
	format formatFlag
}

func (f *clientFlags) register(flags *pflag.FlagSet) {
	f.hostFlag.register(flags)
	f.format.register(flags)
}

// managerOf returns the manager at host or, if host is empty, the one whose socket is in dir. If dir has no socket,
// it looks for the manager as docker would.
func managerOf(ctx context.Context, dir *datadir.Dir, host string) (*remote.Manager, error) {
	if _, err := os.Stat(dir.Socket()); host == "" && err == nil {
		host = "unix://" + dir.Socket()
	}
	return remote.Connect(ctx, host)
}

// progress returns the writer for progress messages. With --format json they are dropped, to keep the output valid.
func (f *clientFlags) progress(stdout io.Writer) io.Writer {
	if f.format == formatJSON {
		return io.Discard
	}
	return stdout
}
