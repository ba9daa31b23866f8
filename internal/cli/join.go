package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/shoal-cluster/shoal/internal/cli/textfile"
	"github.com/shoal-cluster/shoal/internal/manager/member"
)

type joinCommand struct {
	*console
	member   memberFlags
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
	c.member.register(cmd.Flags(), "`URL` of the engine: unix://PATH or tcp://HOST:PORT (default "+localEngine+")")
	cmd.Flags().StringVar(&c.joinFile, "join-file", "", "`file` that holds DISCOVERY")
	return cmd
}

func (c *joinCommand) run(ctx context.Context, url string) error {
	_, stop := catchHangups()
	defer stop()
	url, err := c.joinURL(url)
	if err != nil {
		return err
	}
	cluster, err := member.ParseJoinURL(url)
	if err != nil {
		return err
	}
	config, err := c.member.parse(ctx, cmp.Or(c.member.engine, localEngine), c.console)
	if err != nil {
		return err
	}
	if config.Offer.Engine == nil {
		return errors.New("--engine: an agent needs an engine to offer")
	}
	if config.Home, err = c.member.dataDir.lock(); err != nil {
		return err
	}
	defer config.Home.Unlock()
	return member.RunAgent(ctx, config, cluster)
}

// joinURL returns the URL that was given as DISCOVERY, or else the one in --join-file.
func (c *joinCommand) joinURL(given string) (string, error) {
	switch {
	case c.joinFile != "" && given != "":
		return "", errors.New("--join-file takes the place of DISCOVERY and SHOAL_DISCOVERY: give only one")
	case c.joinFile != "":
		return readJoinFile(c.joinFile)
	case !isGossipURL(given):
		return "", errors.New("join needs the gossip:// URL that `shoal token` prints on a manager, " +
			"as its argument or in SHOAL_DISCOVERY (engines in a list or a file run no agent)")
	}
	return given, nil
}

func readJoinFile(path string) (string, error) {
	text, err := textfile.Read(path)
	if err != nil {
		return "", fmt.Errorf("--join-file: %w", err)
	}
	url := strings.TrimSpace(text)
	if !isGossipURL(url) {
		return "", fmt.Errorf("--join-file: %s does not hold the gossip:// URL that `shoal token` prints", path)
	}
	return url, nil
}

func isGossipURL(url string) bool { return strings.HasPrefix(url, "gossip://") }
