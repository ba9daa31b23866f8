package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/shoal-cluster/shoal/cluster"
	"github.com/shoal-cluster/shoal/discovery"
	"github.com/shoal-cluster/shoal/internal/manager/access"
	"github.com/shoal-cluster/shoal/internal/manager/headroom"
	"github.com/shoal-cluster/shoal/internal/manager/peers"
	"github.com/shoal-cluster/shoal/internal/wire/listen"
)

const defaultHeartbeat = 3 * time.Second

type manageCommand struct {
	*console
	shutdownFlag
	maxConnections        int
	dataDir               dataDirFlag
	address               addressFlags
	offer                 offerFlags
	cluster               clusterFlags
	tls                   tlsFlags
	hosts                 []string
	insecure, cors        bool
	debug                 bool
	heartbeat             time.Duration
	contextPort           uint16
	metricsAddr, joinFile string
	obsolete              obsoleteFlags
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
			c.debug, _ = cmd.Flags().GetBool("debug") // every command has it
			return c.run(cmd.Context(), discoveryURL(args))
		},
	}
	flags := cmd.Flags()
	c.dataDir.register(flags)
	c.address.register(flags)
	c.offer.register(flags, "`URL` of this machine's engine, or none (default "+localEngine+" if it exists)")
	c.cluster.register(flags)
	c.tls.register(flags)
	flags.StringArrayVarP(&c.hosts, "host", "H", nil, "`URL` for the API: unix://PATH or tcp://HOST:PORT (repeatable; default shoal.sock in the data folder)")
	flags.BoolVar(&c.insecure, "insecure", false, "allow a TCP port beyond loopback that verifies no client")
	flags.BoolVar(&c.cors, "cors", false, "accept requests from any web page")
	flags.DurationVar(&c.heartbeat, "heartbeat", defaultHeartbeat, "time between readings of a file:// DISCOVERY")
	c.shutdownFlag.register(flags)
	flags.IntVar(&c.maxConnections, "max-connections", 8192, "how many connections, streams included, each client may have open")
	flags.Uint16Var(&c.contextPort, "context-port", access.DefaultPort, "TCP `port` for the holders of contexts, opened once there is one; 0 takes any")
	flags.StringVar(&c.metricsAddr, "metrics-addr", "", "`HOST:PORT` at which to serve /metrics, /healthz and /readyz to anyone")
	flags.StringVar(&c.joinFile, "join-file", "", "`file` in which to keep the join URL, for agents with the same flag")
	c.obsolete.forManage(flags)
	return cmd
}

// managerPlan is the command line, checked before anything is made or bound.
type managerPlan struct {
	cluster    cluster.Config // its Discovery is nil if the manager is to gossip
	invitation invitation
	offer      offer
	policy     listen.Policy
}

func (c *manageCommand) plan(ctx context.Context, url string) (plan managerPlan, err error) {
	if plan.cluster, err = c.cluster.parse(); err != nil {
		return plan, err
	}
	plan.cluster.Log, plan.cluster.Version = c.log, version
	plan.policy.Insecure = c.insecure
	if plan.policy.TLS, plan.cluster.EngineTLS, err = c.tls.load(); err != nil {
		return plan, err
	}
	plan.cluster.Certificates = c.tls.ending(plan.policy.TLS)
	if _, err := parseBind(c.address.bind); err != nil {
		return plan, err
	}
	switch err = c.shutdownFlag.check(); {
	case err != nil:
	case c.joinFile != "" && url != "" && !isGossipURL(url):
		err = errors.New("--join-file needs a gossip cluster: engines in a list or a file run no agent")
	case c.maxConnections < 1:
		err = errors.New("--max-connections must be at least 1")
	case c.heartbeat <= 0:
		err = errors.New("--heartbeat must be positive")
	case isGossipURL(url):
		plan.invitation, err = parseManagerURL(url)
	case url != "":
		plan.cluster.Discovery, err = discovery.Parse(url, c.heartbeat, c.log)
	}
	if err != nil {
		return plan, err
	}
	agentless := plan.cluster.Discovery != nil
	ignored := c.cluster.foreignOptions()
	if _, err := parseAdvertise(c.address.advertise); agentless && c.address.advertise != "" && err != nil { // Classic's was a HOST:PORT
		ignored = append(ignored, "--advertise")
	}
	if err := c.obsolete.dismiss(c.log, ignored...); err != nil {
		return plan, err
	}
	plan.offer, err = c.offer.parse(ctx, c.defaultEngine(agentless), c.log)
	if plan.offer.engine != nil && agentless {
		return plan, errors.New("--engine needs a gossip cluster: add this machine's engine to the list or file instead")
	}
	return plan, err
}

func (c *manageCommand) defaultEngine(agentless bool) string {
	if c.offer.engine != "" {
		return c.offer.engine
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

func (c *manageCommand) run(ctx context.Context, url string) error {
	defer surviveHangups()()
	plan, err := c.plan(ctx, url)
	if err != nil {
		return err
	}
	home, err := c.dataDir.occupy()
	if err != nil {
		return err
	}
	defer home.release()
	err = c.runIn(ctx, home, plan)
	if errors.Is(err, peers.ErrRemoved) {
		return errors.Join(err, dataDirError(home.Erase()))
	}
	return err
}

func (c *manageCommand) runIn(ctx context.Context, home *home, plan managerPlan) error {
	if home.Removed() {
		return peers.ErrRemoved
	}
	headroom.Keep()

	front, err := c.listen(ctx, home, plan)
	if err != nil {
		return err
	}
	defer front.close()

	m := &manager{manageCommand: c, home: home, front: front}
	if c.metricsAddr != "" {
		if m.monitor, err = net.Listen("tcp", c.metricsAddr); err != nil {
			return fmt.Errorf("--metrics-addr: %w", err)
		}
		defer m.monitor.Close()
	}
	if plan.cluster.Discovery == nil {
		if m.gossip, err = c.openGossip(home, plan); err != nil {
			return err
		}
		if at := m.gossip.endpoint; c.contextPort == at.TLSPort || c.contextPort == at.GossipPort {
			m.gossip.abandon()
			return fmt.Errorf("--context-port: %d is also --tls-port or --gossip-port", c.contextPort)
		}
	}
	return m.serve(ctx, plan.cluster)
}

func (c *manageCommand) listen(ctx context.Context, home *home, plan managerPlan) (frontend, error) {
	hosts := c.hosts
	if len(hosts) == 0 {
		hosts = []string{"unix://" + home.Socket()}
	}
	if engine := plan.offer.engine; engine != nil && slices.Contains(hosts, engine.String()) {
		return nil, fmt.Errorf("-H and --engine are both %s, so the manager would manage itself", engine)
	}
	return openFrontend(ctx, hosts, plan.policy)
}

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

func shellQuote(word string) string {
	if plainWord.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
