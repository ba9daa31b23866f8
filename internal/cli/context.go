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
	client
	request report.ContextRequest
	ttl     lifeFlag
	output  string
}

func newContextCreateCommand(con *console) *cobra.Command {
	c := &contextCreateCommand{client: client{console: con}, ttl: lifeFlag(365 * day)}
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
		RunE: c.connected(c.run),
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

func (c *contextCreateCommand) run(ctx context.Context, args []string) error {
	c.request.Name, c.request.Seconds = args[0], int64(time.Duration(c.ttl).Seconds())
	if c.output != standardStream {
		return c.toFile(ctx)
	}
	if isTerminal(c.stdout) {
		return errors.New("a context holds a key, and is not shown on a terminal: " +
			"name a file with -o, or redirect the output")
	}
	_, err := c.issue(ctx, c.stdout)
	return err
}

// toFile creates the file first, so that no context is issued whose key cannot be saved.
func (c *contextCreateCommand) toFile(ctx context.Context) error {
	path := cmp.Or(c.output, strings.ReplaceAll(c.request.Name, "/", "_")+".dockercontext")
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return fmt.Errorf("%w: name another file with -o", err)
	}
	issued, err := c.issue(ctx, file)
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
func (c *contextCreateCommand) issue(ctx context.Context, out io.Writer) (report.Context, error) {
	var issued report.IssuedContext
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err == nil {
		c.request.PublicKey, err = x509.MarshalPKIXPublicKey(key.Public())
	}
	if err == nil {
		err = c.manager.PostJSON(ctx, contextsPath, nil, c.request, &issued)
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
	c := &client{console: con}
	list := func(ctx context.Context, _ []string) error {
		var contexts []report.Context
		if err := c.manager.GetJSON(ctx, contextsPath, &contexts); err != nil {
			return err
		}
		return c.format.print(c.stdout, contexts, func(w io.Writer) { writeContexts(w, contexts) })
	}
	return withFlags(&cobra.Command{
		Use:     "ls",
		Aliases: []string{"list"},
		Short:   "List the contexts that have not been revoked",
		Example: "  shoal context ls --format json",
		Args:    cobra.NoArgs,
		RunE:    c.connected(list),
	}, c.register, c.format.register)
}

const minuteLayout = "2006-01-02 15:04"

func writeContexts(w io.Writer, contexts []report.Context) {
	if len(contexts) == 0 {
		fmt.Fprintln(w, "There are no contexts. Make one with `shoal context create NAME`.")
		return
	}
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
	writeTable(w, rows)
}

func accessOf(c report.Context) string {
	if c.ReadOnly {
		return "read-only"
	}
	return "full"
}

func newContextRevokeCommand(con *console) *cobra.Command {
	return changeContexts(con, http.MethodDelete, "", "Revoked", &cobra.Command{
		Use:     "revoke NAME",
		Short:   "End a context, and the streams that it has open",
		Example: "  shoal context revoke ada",
		Args:    cobra.ExactArgs(1),
		PreRunE: noEmptyName("name the context to revoke"),
	})
}

func newContextReinstateCommand(con *console) *cobra.Command {
	return changeContexts(con, http.MethodPost, "/reinstate", "Reinstated", &cobra.Command{
		Use:   "reinstate NAME...",
		Short: "Let contexts work again after a restore or a recovery",
		Long: `Let contexts work again that a restore or a recovery has suspended.

The restored store does not know which contexts were revoked after the backup was
taken. Reinstate those that were not, and revoke the others again.`,
		Example: "  shoal context reinstate ada wallboard",
		Args:    cobra.MinimumNArgs(1),
		PreRunE: noEmptyName("name the contexts to reinstate"),
	})
}

// changeContexts makes cmd call the manager once for each context that it is given, and stop at the first failure.
// suffix follows the context's name in the path, and done is printed before the name after each success.
func changeContexts(con *console, method, suffix, done string, cmd *cobra.Command) *cobra.Command {
	c := &client{console: con}
	cmd.RunE = c.connected(func(ctx context.Context, names []string) error {
		for _, name := range names {
			if err := c.manager.Do(ctx, method, contextsPath+"/"+name+suffix, nil, nil, nil); err != nil {
				return err
			}
			if err := c.println(done + " " + name); err != nil {
				return err
			}
		}
		return nil
	})
	return withFlags(cmd, c.register)
}

// noEmptyName refuses an empty argument with the given advice.
func noEmptyName(advice string) func(*cobra.Command, []string) error {
	return func(_ *cobra.Command, names []string) error {
		if slices.Contains(names, "") {
			return errors.New(advice + ": see `shoal context ls`")
		}
		return nil
	}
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
