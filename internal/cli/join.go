package cli

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/shoal-cluster/shoal/discovery"
	"github.com/shoal-cluster/shoal/internal/store/datadir"
	"github.com/shoal-cluster/shoal/internal/store/identity"
)

type joinCommand struct {
	*console
	shutdownFlag
	dataDir  dataDirFlag
	address  addressFlags
	offer    offerFlags
	obsolete obsoleteFlags
	joinFile string
}

func newJoinCommand(con *console) *cobra.Command {
	c := &joinCommand{console: con}
	cmd := &cobra.Command{
		Use:     "join DISCOVERY",
		Aliases: []string{"j"},
		Short:   "Offer this machine's engine to a cluster",
		Long: `Run the agent, which offers this machine's engine to a cluster's managers.

DISCOVERY is the URL that "shoal token" prints on a manager. Set
SHOAL_DISCOVERY or --join-file instead, to keep it out of the shell's history.`,
		Example: "  shoal join --label zone=eu gossip://TOKEN@10.0.0.1:7950",
		Args:    cobra.MaximumNArgs(1),
		RunE:    func(cmd *cobra.Command, args []string) error { return c.run(cmd.Context(), discoveryURL(args)) },
	}
	c.dataDir.register(cmd.Flags())
	c.address.register(cmd.Flags())
	c.offer.register(cmd.Flags(), "`URL` of the engine: unix://PATH or tcp://HOST:PORT (default "+localEngine+")")
	cmd.Flags().StringVar(&c.joinFile, "join-file", "", "`file` that holds DISCOVERY")
	c.shutdownFlag.register(cmd.Flags())
	c.obsolete.forJoin(cmd.Flags())
	return cmd
}

func (c *joinCommand) run(ctx context.Context, url string) (err error) {
	defer surviveHangups()()
	if c.joinFile != "" && url != "" {
		return errors.New("--join-file takes the place of DISCOVERY and SHOAL_DISCOVERY: give only one")
	}
	if c.joinFile != "" {
		if url, err = readJoinFile(c.joinFile); err != nil {
			return err
		}
	}
	if !isGossipURL(url) {
		return errors.New("join needs the gossip:// URL that `shoal token` prints on a manager, as its argument or in SHOAL_DISCOVERY " +
			"(engines in a list or a file run no agent)")
	}
	if err := cmp.Or(c.shutdownFlag.check(), c.obsolete.dismiss(c.log)); err != nil {
		return err
	}
	token, seeds, err := parseJoinURL(url)
	if err != nil {
		return err
	}
	offer, err := c.offer.parse(ctx, localEngine, c.log)
	if err != nil {
		return err
	}
	if offer.engine == nil {
		return errors.New("--engine: an agent needs an engine to offer")
	}
	endpoint, err := c.address.resolve(datadir.Address{}, seeds, c.log)
	if err != nil {
		return err
	}

	home, err := c.dataDir.occupy()
	if err != nil {
		return err
	}
	defer home.release()
	member, err := openMember(memberConfig{home: home, token: token, seeds: seeds, endpoint: endpoint, offer: offer, shutdownTimeout: c.shutdownTimeout, log: c.log})
	if err != nil {
		return err
	}
	return runParts(ctx, append([]part{serveCheckups(home, member.checkups(), c.log)}, member.parts()...)...)
}

func isGossipURL(url string) bool { return strings.HasPrefix(url, "gossip://") }

func parseJoinURL(url string) (token identity.Token, seeds []string, err error) {
	text, seeds, err := discovery.ParseGossipURL(url)
	if err != nil {
		return token, nil, err
	}
	token, err = identity.ParseToken(text)
	return token, seeds, err
}

func joinURL(token identity.Token, manager datadir.Address) string {
	return discovery.GossipURL(token.Encode(), []string{manager.Gossip().String()})
}
