package cli

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/shoal-cluster/shoal/discovery"
	"github.com/shoal-cluster/shoal/internal/manager"
	"github.com/shoal-cluster/shoal/internal/manager/access"
	"github.com/shoal-cluster/shoal/scheduler"
)

type manageCommand struct {
	*console
	config    manager.Config // the flags that need no parsing are bound to its fields
	member    memberFlags
	cluster   clusterFlags
	tls       tlsFlags
	heartbeat time.Duration
}

func newManageCommand(con *console) *cobra.Command {
	c := &manageCommand{console: con}
	cmd := &cobra.Command{
		Use:     "manage [DISCOVERY]",
		Aliases: []string{"m"},
		Short:   "Run a manager",
		Long: `Run a manager, which serves the Docker API for the whole cluster.

With no DISCOVERY, found a gossip cluster or resume the one in the data folder.
To add a manager to a cluster, DISCOVERY is what "shoal token --manager" prints.
For engines that listen on TCP and run no agent, DISCOVERY is
nodes://HOST:PORT[,HOST:PORT…] or file://PATH.`,
		Example: `  shoal manage
  shoal manage "$(ssh first-manager shoal token --manager)"
  shoal manage --strategy binpack --engine none -H tcp://127.0.0.1:4000
  shoal manage 'nodes://10.0.0.[10:19]:2375'`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			c.config.Debug, _ = cmd.Flags().GetBool("debug") // every command has this flag
			return c.run(cmd.Context(), discoveryURL(args))
		},
	}
	flags := cmd.Flags()
	c.member.register(flags, "`URL` of this machine's engine, or none (default "+localEngine+" if it exists)")
	c.cluster.register(flags)
	c.tls.register(flags)
	flags.StringArrayVarP(&c.config.Hosts, "host", "H", nil,
		"`URL` for the API: unix://PATH or tcp://HOST:PORT (repeatable; default shoal.sock in the data folder)")
	flags.BoolVar(&c.config.HostPolicy.Insecure, "insecure", false,
		"allow a TCP port beyond loopback that verifies no client")
	flags.BoolVar(&c.config.CORS, "cors", false, "accept requests from any web page")
	flags.DurationVar(&c.heartbeat, "heartbeat", 3*time.Second, "time between readings of a file:// DISCOVERY")
	flags.IntVar(&c.config.MaxConnections, "max-connections", 8192,
		"how many connections, streams included, each client may have open")
	flags.Uint16Var(&c.config.ContextPort, "context-port", access.DefaultPort,
		"TCP `port` for the holders of contexts, opened once there is one; 0 takes any")
	flags.StringVar(&c.config.MetricsAddr, "metrics-addr", "",
		"`HOST:PORT` at which to serve /metrics, /healthz and /readyz to anyone")
	flags.StringVar(&c.config.JoinFile, "join-file", "",
		"`file` in which to keep the join URL, for agents with the same flag")
	return cmd
}

func (c *manageCommand) run(ctx context.Context, url string) error {
	hangups, stop := catchHangups()
	defer stop()
	config, err := c.parse(ctx, url)
	if err != nil {
		return err
	}
	if config.Home, err = c.member.dataDir.lock(); err != nil {
		return err
	}
	defer config.Home.Unlock()

	config.Started = func(dockerHost, joinURL string) { c.announce(config.Home.Path(), dockerHost, joinURL) }
	if c.cluster.schedulerFile != "" {
		config.WatchScheduler = func(ctx context.Context, set func(*scheduler.Scheduler)) {
			c.reloadScheduler(ctx, hangups, set)
		}
	}
	return manager.Run(ctx, config)
}

// parse checks the whole command line, before any folder is made or any port is opened.
func (c *manageCommand) parse(ctx context.Context, url string) (config manager.Config, err error) {
	config = c.config
	if config.Cluster, err = c.cluster.parse(); err != nil {
		return config, err
	}
	if err := c.tls.apply(&config); err != nil {
		return config, err
	}

	agentless := url != "" && !isGossipURL(url)
	switch {
	case config.JoinFile != "" && agentless:
		err = errors.New("--join-file needs a gossip cluster: engines in a list or a file run no agent")
	case config.MaxConnections < 1:
		err = errors.New("--max-connections must be at least 1")
	case c.heartbeat <= 0:
		err = errors.New("--heartbeat must be positive")
	case agentless:
		config.Cluster.Discovery, err = discovery.Parse(url, c.heartbeat, c.log)
	case url != "":
		config.Invitation, err = manager.ParseInvitation(url)
	}
	if err != nil {
		return config, err
	}
	config.Config, err = c.member.parse(ctx, c.engineURL(agentless), c.console)
	if config.Offer.Engine != nil && agentless {
		err = errors.New("--engine needs a gossip cluster: add this machine's engine to the list or file instead")
	}
	return config, err
}

// engineURL returns the engine that the manager offers to its own cluster, or noEngine.
func (c *manageCommand) engineURL(agentless bool) string {
	if c.member.engine != "" {
		return c.member.engine
	}
	if agentless {
		c.log.Info("Managing only the engines that DISCOVERY names")
		return noEngine
	}
	if _, err := os.Stat(localSocket); err != nil {
		c.log.Infof("Offering no engine of this machine, as there is no %s: name one with --engine", localSocket)
		return noEngine
	}
	return localEngine
}

// announce tells the user how to reach the manager and how to add machines. The join URL is a
// secret, so it is shown on a terminal but never written to a file or a journal. Write errors
// are ignored, because a manager can run without its stdout.
func (c *manageCommand) announce(dataDir, dockerHost, joinURL string) {
	if joinURL != "" {
		c.log.Infof("To add a machine, run `shoal token --data-dir %s` here, and `shoal join` there with what it prints",
			shellQuote(dataDir))
		if isTerminal(c.stdout) {
			_ = c.println("shoal join " + shellQuote(joinURL))
		}
	}
	_ = c.println("export DOCKER_HOST=" + shellQuote(dockerHost))
}

// reloadScheduler reads the scheduler's file again at each SIGHUP, until ctx ends.
func (c *manageCommand) reloadScheduler(ctx context.Context, hangups <-chan os.Signal, set func(*scheduler.Scheduler)) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-hangups:
		}
		s, err := c.cluster.newScheduler()
		if err != nil {
			c.log.WithError(err).Error("Keeping the scheduler's old settings")
			continue
		}
		set(s)
		c.log.WithField("file", c.cluster.schedulerFile).Info("Reloaded the scheduler's settings")
	}
}
