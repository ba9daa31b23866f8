package cli

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/shoal-cluster/shoal/discovery"
	"github.com/shoal-cluster/shoal/internal/agent/advertise"
	"github.com/shoal-cluster/shoal/internal/manager/member"
	"github.com/shoal-cluster/shoal/internal/observe/report"
	"github.com/shoal-cluster/shoal/internal/store/datadir"
	"github.com/shoal-cluster/shoal/internal/store/identity"
	"github.com/shoal-cluster/shoal/internal/wire/pace"
)

// secretsTimeout is how long a replica may take to hear of new secrets.
const secretsTimeout = 10 * time.Second

type tokenCommand struct {
	*console
	dataDir                    dataDirFlag
	advertise                  string
	gossipPort                 uint16
	manager, rotate, reinstate bool
	host                       string
}

func newTokenCommand(con *console) *cobra.Command {
	c := &tokenCommand{console: con}
	cmd := &cobra.Command{
		Use:     "token",
		Aliases: []string{"create", "c"},
		Short:   "Print the URL with which machines join",
		Long: `Print the URL with which machines join the cluster in the data folder.

As "create", first found the cluster if there is none, and remember the address
for "shoal manage". Agents can so be set up before the manager has ever run.

--rotate voids the URL and prints a new one. Nodes that have joined stay, and may
keep the old URL. It needs a running manager with a quorum.

--rotate with --manager replaces the cluster's secrets, for when a manager's disk,
a backup or the URL for managers may be in the wrong hands. First remove that
manager, or the one that took the backup. Nodes need no change, but both URLs,
every context and every earlier backup stop working.

A restore or a recovery voids the URL too, since it may have been rotated in the
part of the history that was lost. If it was not, --reinstate brings it back.`,
		Example: `  shoal token
  shoal token --manager
  shoal token --rotate
  shoal token --manager --rotate
  shoal create --advertise 10.0.0.1`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return c.run(cmd.Context(), cmd.CalledAs() != "token") },
	}
	flags := cmd.Flags()
	c.dataDir.register(flags)
	flags.StringVar(&c.advertise, "advertise", "", "the manager's `IP` (default: the one it last had)")
	flags.Uint16Var(&c.gossipPort, "gossip-port", 0, "the manager's gossip `port` (default: the one it last had)")
	flags.BoolVar(&c.manager, "manager", false,
		"print the URL for further managers, which holds all of the cluster's secrets")
	flags.BoolVar(&c.rotate, "rotate", false, "void the URL, and print a new one")
	flags.BoolVar(&c.reinstate, "reinstate", false,
		"go back to the URL for agents that a restore or a recovery has voided")
	flags.StringVarP(&c.host, "host", "H", "", "for --rotate and --reinstate, the running manager's `URL` "+
		"(default: the data folder's socket, or else the one that docker talks to)")
	denyVariable(flags.Lookup("rotate"))
	denyVariable(flags.Lookup("reinstate"))
	cmd.MarkFlagsMutuallyExclusive("reinstate", "rotate")
	cmd.MarkFlagsMutuallyExclusive("reinstate", "manager")
	return cmd
}

func (c *tokenCommand) run(ctx context.Context, create bool) error {
	dir, authority, last, err := c.dataDir.readCluster(create)
	if err != nil {
		return err
	}
	address, err := c.address(last)
	if err != nil {
		return err
	}
	if create && address != last {
		if err := dir.Remember(address); err != nil {
			return member.DataDirError(err)
		}
	}
	if !c.manager {
		rotation, err := c.rotation(ctx, dir, authority.Token().CA)
		if err != nil {
			return err
		}
		return c.println(member.JoinURL(authority.RotatedToken(rotation), address))
	}
	if c.rotate {
		if authority, err = c.replaceSecrets(ctx, dir, authority.Token().CA); err != nil {
			return fmt.Errorf("--rotate: %w", err)
		}
	}
	token, err := authority.ManagerToken()
	if err != nil {
		return err
	}
	return c.println(discovery.GossipURL(token, []string{address.Gossip().String()}))
}

// replaceSecrets asks for the cluster's secrets to be replaced, and returns the new ones once
// the manager in dir has them. ca identifies the cluster.
func (c *tokenCommand) replaceSecrets(
	ctx context.Context, dir *datadir.Dir, ca identity.Fingerprint,
) (authority *identity.Authority, err error) {
	replaced, err := askToChange[report.Replacement](ctx, dir, c.host, "secrets/replace", ca)
	if err != nil {
		return nil, err
	}
	c.log.Info("The secrets are replaced. Take a new backup now: " +
		"the nodes refuse a manager that is restored from an earlier one")
	if len(replaced.Revoked) > 0 {
		c.log.Warnf("Issue these contexts again: %s", strings.Join(replaced.Revoked, ", "))
	}
	if len(replaced.Unreached) > 0 {
		c.log.Warnf("These nodes did not answer, and obey the old secrets "+
			"until a manager reaches them or they get the new `shoal token`: %s", strings.Join(replaced.Unreached, ", "))
	}
	ctx, cancel := context.WithTimeout(ctx, secretsTimeout)
	defer cancel()
	if !pace.Until(ctx, 10*time.Millisecond, func() bool {
		authority, err = dir.Authority()
		return err == nil && authority.Token().CA.String() == replaced.CA
	}) {
		return nil, fmt.Errorf("the manager in %s does not have the new secrets yet: "+
			"once it does, `shoal token --manager` prints the URL", dir.Path())
	}
	return authority, nil
}

// rotation returns the name of the current token, after any change that the flags ask for.
func (c *tokenCommand) rotation(ctx context.Context, dir *datadir.Dir, ca identity.Fingerprint) (string, error) {
	change := "rotate"
	if c.reinstate {
		change = "reinstate"
	} else if !c.rotate {
		rotation, err := dir.Rotation()
		return rotation, member.DataDirError(err)
	}
	rotation, err := askToChange[report.Rotation](ctx, dir, c.host, "token/"+change, ca)
	if err != nil {
		return "", fmt.Errorf("--%s: %w", change, err)
	}
	// The manager saves the rotation too, but the next `shoal token` may run before it has.
	return rotation.Name, member.DataDirError(dir.KeepRotation(rotation.Name))
}

// askToChange posts to a running manager, which refuses unless ca is that of its own cluster.
func askToChange[Answer any](
	ctx context.Context, dir *datadir.Dir, host, path string, ca identity.Fingerprint,
) (answer Answer, err error) {
	manager, err := managerOf(ctx, dir, host)
	if err == nil {
		err = manager.PostJSON(ctx, "/shoal/v1/"+path, url.Values{"ca": {ca.String()}}, struct{}{}, &answer)
	}
	return answer, printableError(err)
}

// address returns the manager's address for the URL. The flags override its last address, and
// defaults fill in what neither gives.
func (c *tokenCommand) address(last datadir.Address) (address datadir.Address, err error) {
	address = last
	address.GossipPort = cmp.Or(c.gossipPort, last.GossipPort, discovery.DefaultGossipPort)
	switch {
	case c.advertise != "":
		address.IP, err = parseAdvertise(c.advertise)
	case !last.IP.IsValid():
		address.IP, err = advertise.Choose(nil)
	}
	return address, err
}
