// Package cli is the shoal command: flags, wiring and signals. It keeps no
// global state, so one process can run many managers and agents.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/sirupsen/logrus"
	"github.com/spf13/cobra"

	"github.com/shoal-cluster/shoal/internal/manager/peers"
)

// exitRemoved is the exit status of a manager that was removed from its cluster. It is
// EX_CONFIG of sysexits.h, and the systemd unit does not restart after it.
const exitRemoved = 78

// Main runs the process's command line and returns its exit status. A first
// SIGINT or SIGTERM shuts down in order, and a second one kills.
func Main() int {
	hideTokens(os.Args)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop)
	if isPlugin(os.Args[0]) {
		return runPlugin(ctx, os.Args[1:], os.Stdout, os.Stderr)
	}
	return Run(ctx, os.Args[1:], os.Stdout, os.Stderr)
}

// Run runs one command until it is done or ctx ends, and returns its exit
// status. Results go to stdout; logs and errors go to stderr, without tokens.
func Run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	return run(ctx, "shoal", args, stdout, stderr)
}

// run is Run for a command that its help calls by the given name.
func run(ctx context.Context, name string, args []string, stdout, stderr io.Writer) int {
	con := &console{stdout: stdout, log: newLogger(stderr)}
	root := newRootCommand(con)
	root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: name}
	root.SetOut(redactor{stdout})
	root.SetErr(redactor{stderr})
	addBuiltInCommands(root)
	root.SetArgs(append([]string{}, withClassicDashes(root, args)...)) // given nil, cobra would read os.Args
	err := root.ExecuteContext(ctx)
	if err == nil {
		return 0
	}
	if _, structured := con.log.Formatter.(*logrus.JSONFormatter); structured {
		con.log.Log(logrus.FatalLevel, err)
	} else {
		root.PrintErrln("shoal:", err)
	}
	if errors.Is(err, peers.ErrRemoved) {
		return exitRemoved
	}
	return 1
}

// addBuiltInCommands adds cobra's own, with the examples that they lack. They keep the
// root's present output.
func addBuiltInCommands(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	for _, cmd := range root.Commands() {
		switch cmd.Name() {
		case "help":
			cmd.Example = "  shoal help context create"
		case "completion":
			cmd.Example = "  source <(shoal completion bash)"
			for _, shell := range cmd.Commands() {
				shell.Example = fmt.Sprintf("  shoal completion %s > shoal.%[1]s", shell.Name())
			}
		}
	}
}

// console is where a command speaks.
type console struct {
	stdout io.Writer // the only way out for a token
	log    *logrus.Logger
}

func (c *console) println(line string) error {
	_, err := fmt.Fprintln(c.stdout, line)
	return err
}

func newRootCommand(con *console) *cobra.Command {
	var logging logFlags
	root := &cobra.Command{
		Use:   "shoal",
		Short: "Shoal makes many Docker engines look like one",
		Long: `Shoal makes many Docker engines look like one.

Every flag has a variable: --data-dir is SHOAL_DATA_DIR, and so on. That of a
repeatable flag holds a list with commas. DISCOVERY is SHOAL_DISCOVERY.`,
		Example: `  shoal manage                              # on the first machine
  shoal join gossip://TOKEN@10.0.0.1:7950   # on each other one`,
		Version:       version,
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			if err := setFromEnvironment(cmd.Flags()); err != nil {
				return err
			}
			return logging.apply(con.log)
		},
	}
	root.SetVersionTemplate(versionLine() + "\n")
	root.SetGlobalNormalizationFunc(resolveFlagAlias)
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w: see `%s --help`", err, cmd.CommandPath())
	})
	logging.register(root.PersistentFlags())
	root.AddCommand(
		newManageCommand(con),
		newJoinCommand(con),
		newTokenCommand(con),
		newListCommand(con),
		newImageCommand(con),
		newVolumeCommand(con),
		newExplainCommand(con),
		newStatusCommand(con),
		newUICommand(con),
		newDoctorCommand(con),
		newHealthCommand(con),
		newContextCommand(con),
		newAdoptCommand(con),
		newRebalanceCommand(con),
		newBackupCommand(con),
		newRestoreCommand(con),
		newRecoverCommand(con),
		newSimulateCommand(con),
		newDemoCommand(con),
		newVersionCommand(con),
	)
	return root
}
