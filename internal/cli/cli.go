// Package cli is the shoal command: its subcommands, their flags and their output.
//
// `shoal manage` and `shoal join` only turn flags into a configuration, which the packages
// manager and member then run. The package keeps no global state, so a test can run many
// managers and agents in one process.
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/signal"
	"regexp"
	"strings"
	"syscall"
	"unsafe"

	"github.com/sirupsen/logrus"
	"github.com/spf13/cobra"

	"github.com/shoal-cluster/shoal/internal/manager/peers"
	"github.com/shoal-cluster/shoal/internal/store/identity"
)

// exitRemoved is the exit status of a manager that was removed from its cluster. It is
// EX_CONFIG in sysexits.h. The systemd unit does not restart a manager that exits with it.
const exitRemoved = 78

// Main runs the process's command line and returns its exit status. A first
// SIGINT or SIGTERM shuts down gracefully, and a second one kills the process.
func Main() int {
	hideTokens(os.Args)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop)
	if len(os.Args) == 3 && os.Args[1] == holdCommand {
		return runHolder(ctx, os.Args[2], os.Stderr)
	}
	if isPlugin(os.Args[0]) {
		return runPlugin(ctx, os.Args[1:], os.Stdout, os.Stderr)
	}
	return Program{ownProcess: true}.Run(ctx, os.Args[1:], os.Stdout, os.Stderr)
}

// hideTokens takes the tokens out of the command line that ps shows to every user of the
// machine. The strings of os.Args are the very memory from which the kernel reads that line,
// and Go has no safe way to write to it. So each argument with a token is replaced by a copy,
// and its old bytes are overwritten.
func hideTokens(args []string) {
	for i, arg := range args {
		if redacted := identity.Redact([]byte(arg)); string(redacted) != arg {
			args[i] = strings.Clone(arg)
			shown := unsafe.Slice(unsafe.StringData(arg), len(arg))
			clear(shown)
			copy(shown, redacted)
		}
	}
}

// catchHangups sends SIGHUP to a channel, so that it does not end the process, until stop is called.
// Reloads and log rotation send that signal, and systemd does not restart a service that died of it.
func catchHangups() (_ <-chan os.Signal, stop func()) {
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	return hangups, func() { signal.Stop(hangups) }
}

// Run runs one command until it is done or ctx ends, and returns its exit
// status. Results go to stdout; logs and errors go to stderr, without tokens.
func Run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	return Program{}.Run(ctx, args, stdout, stderr)
}

// A Program is the shoal command with what no flag can set. The zero value is the usual one.
type Program struct {
	// Proc, if set, is what a member reads in place of /proc to measure its host's load.
	Proc fs.FS

	name string // that the help shows, if not "shoal"
	// ownProcess is set if the process's executable is the shoal command, which can then be started as a holder.
	ownProcess bool
}

// Run is like the function [Run].
func (p Program) Run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	con := &console{stdout: stdout, stderr: redactor{stderr}, log: newLogger(stderr), proc: p.Proc}
	if p.ownProcess {
		con.holderCommand = []string{holdCommand}
	}
	root := newRootCommand(con)
	root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: cmp.Or(p.name, "shoal")}
	root.SetOut(redactor{stdout})
	root.SetErr(con.stderr)
	addBuiltInCommands(root)
	root.SetArgs(append([]string{}, args...)) // given nil, cobra would read os.Args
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

// Tree returns the commands and their flags, for a caller that lists them and runs none.
func Tree() *cobra.Command {
	root := newRootCommand(&console{stdout: io.Discard, log: newLogger(io.Discard)})
	addBuiltInCommands(root)
	root.InitDefaultVersionFlag()
	return root
}

// addBuiltInCommands adds cobra's help and completion commands, and gives them examples.
// Set the root's output first: the completion commands keep the one that it has now.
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

// console is where a command writes its results and its log.
type console struct {
	stdout io.Writer // the only output from which tokens are not removed
	stderr io.Writer
	log    *logrus.Logger
	proc   fs.FS // as in Program

	holderCommand []string // as in member.Config
}

func (c *console) println(line string) error {
	_, err := fmt.Fprintln(c.stdout, line)
	return err
}

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// shellQuote quotes a word, if need be, for a command line that the user is to paste.
func shellQuote(word string) string {
	if plainWord.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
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
		newContainerCommand(con),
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
