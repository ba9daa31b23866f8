package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/pflag"

	"github.com/shoal-cluster/shoal/internal/cli/remote"
	"github.com/shoal-cluster/shoal/internal/store/datadir"
)

// hostFlag is -H, for a command that asks a manager.
type hostFlag struct{ host string }

func (f *hostFlag) register(flags *pflag.FlagSet) {
	flags.StringVarP(&f.host, "host", "H", "", "the manager's `URL` (default: the one that docker talks to, or else this machine's)")
}

// withManager runs do with the manager. Its error may quote a server, and so is made printable.
func (f *hostFlag) withManager(ctx context.Context, do func(context.Context, *remote.Manager) error) error {
	manager, err := remote.ConnectOr(ctx, f.host, ownSocket())
	if err == nil {
		err = do(ctx, manager)
	}
	return printableError(err)
}

// ownSocket returns where a manager on this machine would listen by default, if that can be known.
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

// managerOf returns the manager at host or else the one that runs in dir. One whose socket
// is elsewhere is found as docker would find it.
func managerOf(ctx context.Context, dir *datadir.Dir, host string) (*remote.Manager, error) {
	if _, err := os.Stat(dir.Socket()); host == "" && err == nil {
		host = "unix://" + dir.Socket()
	}
	return remote.Connect(ctx, host)
}

// progress returns where to tell of work under way, which would spoil a JSON document.
func (f *clientFlags) progress(stdout io.Writer) io.Writer {
	if f.format == formatJSON {
		return io.Discard
	}
	return stdout
}

func printableError(err error) error {
	if err == nil {
		return nil
	}
	return errors.New(printable(err.Error()))
}

// writeTables writes those of the tables that have more than a heading, with a line between them.
func writeTables(w io.Writer, tables ...[][]string) {
	var text strings.Builder
	for _, rows := range tables {
		if len(rows) > 1 {
			writeRows(&text, rows)
		}
	}
	fmt.Fprint(w, strings.TrimPrefix(text.String(), "\n"))
}
