package cli

import (
	"cmp"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/shoal-cluster/shoal/internal/cli/remote"
	"github.com/shoal-cluster/shoal/internal/manager/access"
	"github.com/shoal-cluster/shoal/internal/observe/report"
)

const contextsPath = "/shoal/v1/contexts"

func newContextCommand(con *console) *cobra.Command {
	const example = `  shoal context create ada
  shoal context ls
  shoal context revoke ada`
	return newGroupCommand("context", "Give people access to the cluster from their own machines", example,
		newContextCreateCommand(con), newContextListCommand(con),
		newContextRevokeCommand(con), newContextReinstateCommand(con))
}

type contextCreateCommand struct {
	*console
	hostFlag
	request report.ContextRequest
	ttl     lifeFlag
	output  string
}

func newContextCreateCommand(con *console) *cobra.Command {
	c := &contextCreateCommand{console: con, ttl: lifeFlag(365 * day)}
	cmd := &cobra.Command{
		Use:   "create NAME",
		Short: "Issue a certificate, as a file for docker context import",
		Long: `Issue a client certificate, as a file for "docker context import". Its holder then
runs "docker context use NAME", and needs nothing else.

The file holds a key. Unless it is read-only, whoever has it is root on every node.`,
		Example: `  shoal context create ada
  shoal context create wallboard --read-only --ttl 30d
  shoal context create ci --address shoal.example.com -o - | docker context import ci -`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			c.request.Name, c.request.Seconds = args[0], int64(time.Duration(c.ttl).Seconds())
			if c.output == standardStream {
				return c.withManager(cmd.Context(), c.toStdout)
			}
			return c.withManager(cmd.Context(), c.toFile)
		},
	}
	flags := cmd.Flags()
	c.register(flags)
	flags.BoolVar(&c.request.ReadOnly, "read-only", false, "allow only lists, inspects, logs, stats and events")
	flags.Var(&c.ttl, "ttl", "how long it lasts, such as 12h or 30d")
	flags.StringVar(&c.request.Address, "address", "",
		"`HOST[:PORT]` at which its holder reaches a manager (default: the primary's)")
	flags.StringVarP(&c.output, "output", "o", "", "`file` to write, or - for stdout (default NAME.dockercontext)")
	return cmd
}

func (c *contextCreateCommand) toStdout(ctx context.Context, manager *remote.Manager) error {
	if isTerminal(c.stdout) {
		return errors.New("a context holds a key, and is not shown on a terminal: " +
			"name a file with -o, or redirect the output")
	}
	_, err := c.issue(ctx, manager, c.stdout)
	return err
}

// toFile creates the file first, so that no context is issued whose key cannot be saved.
func (c *contextCreateCommand) toFile(ctx context.Context, manager *remote.Manager) error {
	path := cmp.Or(c.output, strings.ReplaceAll(c.request.Name, "/", "_")+".dockercontext")
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return fmt.Errorf("%w: name another file with -o", err)
	}
	issued, err := c.issue(ctx, manager, file)
	if err := errors.Join(err, file.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	_, err = fmt.Fprintf(c.stdout, "Wrote %s: %s access at %s until %s.\nSend it privately. Its holder runs:\n\n"+
		"  docker context import %s %s\n  docker context use %[5]s\n",
		path, accessOf(issued), printable(issued.Address), issued.Expires.Local().Format(minuteLayout),
		c.request.Name, shellQuote(path))
	return err
}

// issue makes a key, has the manager certify it, and writes the bundle for docker to out.
func (c *contextCreateCommand) issue(ctx context.Context, m *remote.Manager, out io.Writer) (report.Context, error) {
	var issued report.IssuedContext
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err == nil {
		c.request.PublicKey, err = x509.MarshalPKIXPublicKey(key.Public())
	}
	if err == nil {
		err = m.PostJSON(ctx, contextsPath, nil, c.request, &issued)
	}
	if err != nil {
		return issued.Context, err
	}
	bundle, err := access.Bundle(issued, key)
	if err == nil {
		_, err = out.Write(bundle)
	}
	if err != nil {
		return issued.Context, fmt.Errorf("%w; the key is lost, so run `shoal context revoke %s` before you try again",
			err, issued.Name)
	}
	return issued.Context, nil
}

func newContextListCommand(con *console) *cobra.Command {
	var flags clientFlags
	list := func(ctx context.Context, manager *remote.Manager) error {
		var contexts []report.Context
		if err := manager.GetJSON(ctx, contextsPath, &contexts); err != nil {
			return err
		}
		return flags.format.print(con.stdout, contexts, func(w io.Writer) {
			if len(contexts) == 0 {
				fmt.Fprintln(w, "There are no contexts. Make one with `shoal context create NAME`.")
			}
			writeTables(w, contextRows(contexts))
		})
	}
	cmd := &cobra.Command{
		Use:     "ls",
		Aliases: []string{"list"},
		Short:   "List the contexts that have not been revoked",
		Example: "  shoal context ls --format json",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return flags.withManager(cmd.Context(), list) },
	}
	flags.register(cmd.Flags())
	return cmd
}

const minuteLayout = "2006-01-02 15:04"

func contextRows(contexts []report.Context) [][]string {
	rows := [][]string{{"NAME", "ACCESS", "ADDRESS", "EXPIRES"}}
	for _, c := range contexts {
		expires := c.Expires.Local().Format(minuteLayout)
		if time.Now().After(c.Expires) {
			expires += " (expired)"
		} else if c.Suspended {
			expires += " (suspended)"
		}
		rows = append(rows, []string{c.Name, accessOf(c), c.Address, expires})
	}
	return rows
}

func accessOf(c report.Context) string {
	if c.ReadOnly {
		return "read-only"
	}
	return "full"
}

func newContextRevokeCommand(con *console) *cobra.Command {
	c := &contextChange{console: con, method: http.MethodDelete, done: "Revoked"}
	cmd := &cobra.Command{
		Use:     "revoke NAME",
		Short:   "End a context, and the streams that it has open",
		Example: "  shoal context revoke ada",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, names []string) error {
			return c.run(cmd.Context(), names, "name the context to revoke")
		},
	}
	c.register(cmd.Flags())
	return cmd
}

func newContextReinstateCommand(con *console) *cobra.Command {
	c := &contextChange{console: con, method: http.MethodPost, suffix: "/reinstate", done: "Reinstated"}
	cmd := &cobra.Command{
		Use:   "reinstate NAME...",
		Short: "Let contexts work again after a restore or a recovery",
		Long: `Let contexts work again that a restore or a recovery has suspended.

The restored store does not know which contexts were revoked after the backup was
taken. Reinstate those that were not, and revoke the others again.`,
		Example: "  shoal context reinstate ada wallboard",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, names []string) error {
			return c.run(cmd.Context(), names, "name the contexts to reinstate")
		},
	}
	c.register(cmd.Flags())
	return cmd
}

// contextChange is a command that makes one call for each of the contexts that it is given.
type contextChange struct {
	*console
	hostFlag
	method, suffix string // suffix follows the context's name in the path
	done           string // printed before the name of each context that was changed
}

// run stops at the first failure. ifUnnamed is the error for an empty name.
func (c *contextChange) run(ctx context.Context, names []string, ifUnnamed string) error {
	if slices.Contains(names, "") {
		return errors.New(ifUnnamed + ": see `shoal context ls`")
	}
	return c.withManager(ctx, func(ctx context.Context, manager *remote.Manager) error {
		for _, name := range names {
			if err := manager.Do(ctx, c.method, contextsPath+"/"+name+c.suffix, nil, nil, nil); err != nil {
				return err
			}
			if err := c.println(c.done + " " + name); err != nil {
				return err
			}
		}
		return nil
	})
}

const day = 24 * time.Hour

// lifeFlag is a duration that may also be given in days.
type lifeFlag time.Duration

func (f *lifeFlag) Type() string   { return "duration" }
func (f *lifeFlag) String() string { return fmt.Sprintf("%gd", time.Duration(*f).Hours()/24) }

func (f *lifeFlag) Set(text string) error {
	life, err := time.ParseDuration(text)
	if count, inDays := strings.CutSuffix(text, "d"); inDays {
		var days uint64
		days, err = strconv.ParseUint(count, 10, 16)
		life = time.Duration(days) * day
	}
	if err != nil || life < time.Second {
		return errors.New("want a length of time such as 90m, 12h or 30d")
	}
	*f = lifeFlag(life)
	return nil
}
