package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"

	"github.com/spf13/cobra"

	"github.com/shoal-cluster/shoal/discovery"
	"github.com/shoal-cluster/shoal/internal/advertise"
	"github.com/shoal-cluster/shoal/internal/datadir"
	"github.com/shoal-cluster/shoal/internal/identity"
	"github.com/shoal-cluster/shoal/internal/report"
)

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

A restore or a recovery voids the URL too, since it may have been rotated in the
part of the history that was lost. If it was not, --reinstate brings it back.`,
		Example: `  shoal token
  shoal token --manager
  shoal token --rotate
  shoal create --advertise 10.0.0.1`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return c.run(cmd.Context(), cmd.CalledAs() != "token") },
	}
	c.dataDir.register(cmd.Flags())
	cmd.Flags().StringVar(&c.advertise, "advertise", "", "the manager's `IP` (default: the one it last had)")
	cmd.Flags().Uint16Var(&c.gossipPort, "gossip-port", 0, "the manager's gossip `port` (default: the one it last had)")
	cmd.Flags().BoolVar(&c.manager, "manager", false, "print the URL for further managers, which holds all of the cluster's secrets")
	cmd.Flags().BoolVar(&c.rotate, "rotate", false, "void the URL for agents, and print a new one")
	cmd.Flags().BoolVar(&c.reinstate, "reinstate", false, "go back to the URL for agents that a restore or a recovery has voided")
	cmd.Flags().StringVarP(&c.host, "host", "H", "", "for --rotate and --reinstate, the running manager's `URL` (default: the data folder's socket, or else the one that docker talks to)")
	denyVariable(cmd.Flags().Lookup("rotate"))
	denyVariable(cmd.Flags().Lookup("reinstate"))
	cmd.MarkFlagsMutuallyExclusive("reinstate", "rotate")
	cmd.MarkFlagsMutuallyExclusive("reinstate", "manager")
	return cmd
}

func (c *tokenCommand) run(ctx context.Context, create bool) error {
	if c.rotate && c.manager {
		return errors.New("--rotate changes only the URL for agents: that for managers holds the cluster's own keys, which cannot be changed")
	}
	open := c.dataDir.readCluster
	if create {
		open = c.dataDir.foundCluster
	}
	dir, authority, err := open()
	if err != nil {
		return err
	}
	last, err := dir.Address()
	if err != nil {
		return dataDirError(err)
	}
	address, err := c.address(last)
	if err != nil {
		return err
	}
	if create && address != last {
		if err := dir.Remember(address); err != nil {
			return dataDirError(err)
		}
	}
	if !c.manager {
		rotation, err := c.rotation(ctx, dir, authority.Token().CA)
		if err != nil {
			return err
		}
		return c.println(joinURL(authority.RotatedToken(rotation), address))
	}
	token, err := authority.ManagerToken()
	if err != nil {
		return err
	}
	return c.println(discovery.GossipURL(token, []string{address.Gossip().String()}))
}

// rotation returns the name of the present token, after any change that the flags ask for.
func (c *tokenCommand) rotation(ctx context.Context, dir *datadir.Dir, ca identity.Fingerprint) (string, error) {
	change := "rotate"
	if c.reinstate {
		change = "reinstate"
	} else if !c.rotate {
		rotation, err := dir.Rotation()
		return rotation, dataDirError(err)
	}
	var rotation report.Rotation
	manager, err := managerOf(ctx, dir, c.host)
	if err == nil {
		err = manager.PostJSON(ctx, "/shoal/v1/token/"+change, url.Values{"ca": {ca.String()}}, struct{}{}, &rotation)
	}
	if err != nil {
		return "", fmt.Errorf("--%s: %w", change, printableError(err))
	}
	return rotation.Name, dataDirError(dir.KeepRotation(rotation.Name)) // the manager does too, but perhaps a moment later
}

// address is the last one, with what the flags change and what it lacks filled in.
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
