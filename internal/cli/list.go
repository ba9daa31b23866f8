package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/shoal-cluster/shoal/discovery"
	"github.com/shoal-cluster/shoal/internal/manager/member"
)

type listCommand struct {
	*console
	dataDir dataDirFlag
	timeout time.Duration
}

func newListCommand(con *console) *cobra.Command {
	c := &listCommand{console: con}
	cmd := &cobra.Command{
		Use:     "list [DISCOVERY]",
		Aliases: []string{"l"},
		Short:   "Print the address of each engine",
		Long: `Print the address of each engine, or of its agent, without contacting it.

With no DISCOVERY, ask the manager whose cluster is in the data folder.`,
		Example: `  shoal list
  shoal list 'nodes://10.0.0.[10:19]:2375'`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error { return c.run(cmd.Context(), discoveryURL(args)) },
	}
	cmd.Flags().DurationVar(&c.timeout, "timeout", 10*time.Second, "how long to wait for an answer")
	return withFlags(cmd, c.dataDir.register)
}

func (c *listCommand) run(ctx context.Context, url string) error {
	if c.timeout <= 0 {
		return errors.New("--timeout must be positive")
	}
	ctx, cancel := context.WithTimeoutCause(ctx, c.timeout, fmt.Errorf("no answer within %s (--timeout)", c.timeout))
	defer cancel()

	entries, err := c.entries(ctx, url)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if err := c.println(entry.Addr); err != nil {
			return err
		}
	}
	return nil
}

func (c *listCommand) entries(ctx context.Context, url string) ([]discovery.Entry, error) {
	switch {
	case url == "":
		return c.ownEntries(ctx)
	case isGossipURL(url):
		return discovery.List(ctx, url)
	default:
		return discovery.Read(url)
	}
}

// ownEntries asks the manager that runs in the data folder.
func (c *listCommand) ownEntries(ctx context.Context) ([]discovery.Entry, error) {
	dir, authority, manager, err := c.dataDir.readCluster(false)
	if err != nil {
		return nil, err
	}
	entries, err := discovery.List(ctx, member.JoinURL(authority.Token(), manager))
	if err != nil {
		return nil, fmt.Errorf("ask the manager of %s, which must be running: %w", dir.Path(), err)
	}
	return entries, nil
}
