// Package manager runs one manager process. It opens the sockets, the store and the gossip
// ports, builds the cluster and the API's handler on them, and stops everything in order.
//
// A client's request enters the program in this file: serveAPI serves the sockets with the
// handler from package api. The package keeps no global state but for the garbage collector's
// setting, so one process can run many managers.
package manager

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shoal-cluster/shoal/api"
	"github.com/shoal-cluster/shoal/cluster"
	"github.com/shoal-cluster/shoal/internal/manager/access"
	"github.com/shoal-cluster/shoal/internal/manager/member"
	"github.com/shoal-cluster/shoal/internal/manager/peers"
	"github.com/shoal-cluster/shoal/internal/observe/metrics"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/store/datadir"
	"github.com/shoal-cluster/shoal/internal/store/identity"
	"github.com/shoal-cluster/shoal/internal/store/raftlog"
	"github.com/shoal-cluster/shoal/internal/wire/listen"
	"github.com/shoal-cluster/shoal/internal/wire/serve"
)

const (
	// headerTimeout is the API server's only timeout, because any other would cut streams.
	headerTimeout = 30 * time.Second
	// streamGrace is how long events and followed logs go on once a manager is told to stop.
	streamGrace = 2 * time.Second
	// handoverTimeout bounds how long a primary that is told to stop looks for a successor.
	handoverTimeout = 2 * time.Second
)

// Run runs a manager until ctx ends or one of its parts fails. If the manager has been removed
// from its cluster, Run erases the cluster's state and secrets from the data folder, and
// returns peers.ErrRemoved.
func Run(ctx context.Context, config Config) error {
	err := peers.ErrRemoved
	if !config.Home.Removed() {
		tuneGC()
		err = (&manager{Config: config}).run(ctx)
	}
	if errors.Is(err, peers.ErrRemoved) {
		return errors.Join(err, member.DataDirError(config.Home.Erase()))
	}
	return err
}

// manager holds what a running manager has opened.
type manager struct {
	Config
	sockets []listen.Listener // for the Docker API
	metrics net.Listener      // nil without MetricsAddr
	gossip  *gossipManager    // nil for a list or a file
	store   *store.Store
	gate    *access.Gate
	// containers is the port for containers' Docker sockets. Without gossip, nothing arrives there.
	containers *socketPort
}

// run opens the ports and then the store, serves, and closes them in reverse order.
func (m *manager) run(ctx context.Context) (err error) {
	if len(m.Hosts) == 0 {
		m.Hosts = []string{"unix://" + m.Home.Socket()}
	}
	if engine := m.Offer.Engine; engine != nil && slices.Contains(m.Hosts, engine.String()) {
		return fmt.Errorf("-H and --engine are both %s, so the manager would manage itself", engine)
	}
	for _, host := range m.Hosts {
		socket, err := m.HostPolicy.Open(ctx, host)
		if err != nil {
			return fmt.Errorf("-H %s: %w", host, err)
		}
		defer socket.Close()
		m.sockets = append(m.sockets, socket)
	}
	if m.MetricsAddr != "" {
		if m.metrics, err = net.Listen("tcp", m.MetricsAddr); err != nil {
			return fmt.Errorf("--metrics-addr: %w", err)
		}
		defer m.metrics.Close()
	}

	var peering raftlog.Peering
	if m.Cluster.Discovery == nil {
		if m.gossip, err = openGossip(m.Config); err != nil {
			return err
		}
		defer m.gossip.Close()
		if at := m.gossip.Address; m.ContextPort == at.TLSPort || m.ContextPort == at.GossipPort {
			return fmt.Errorf("--context-port: %d is also --tls-port or --gossip-port", m.ContextPort)
		}
		peering = raftlog.Peering{Network: m.gossip.link.Network(), Join: m.Home.Shared()}
	}

	if m.store, err = store.OpenShared(ctx, m.Home.Store(), m.Home.ID(), peering, m.Log); err != nil {
		return member.DataDirError(err)
	}
	defer func() { err = errors.Join(err, m.store.Close()) }()

	m.gate = m.newGate()
	defer m.gate.Close()
	return m.serve(ctx)
}

// serve builds the cluster and the API's handler, and runs all of the manager's parts.
func (m *manager) serve(ctx context.Context) error {
	streamsEnd, endStreams := context.WithCancel(context.WithoutCancel(ctx))
	defer endStreams()

	config := m.Cluster
	config.Store, config.Version, config.Log = m.store, m.Version, m.Log
	config.ViewDir, config.EndsFile, config.GatewayFile = m.Home.Views(), m.Home.Ends(), m.Home.GatewayFile()
	options := api.Options{
		Version: m.Version, CORS: m.CORS, Debug: m.Debug, Log: m.Log,
		ExecDir: m.Home.Execs(), StreamsEnd: streamsEnd, Gate: m.gate,
	}
	if g := m.gossip; g != nil {
		config.Discovery, config.Agents = g.Gossip, g.agents
		config.ManagerAddr, config.Managers, options.Peers = g.link.Addr, g.link, g.link
	}
	engines := cluster.New(config)
	handler := api.NewHandler(engines, options)
	m.containers = newSocketPort(engines)

	// The parts stop from last to first. So a primary first hands over, and then the requests
	// in flight finish while the cluster and gossip still run. The probes answer until the end.
	parts := m.probes(engines)
	var joinURL string
	if g := m.gossip; g != nil {
		rotation, err := g.firstRotation(ctx, m.store)
		if err != nil {
			return member.DataDirError(err)
		}
		if err := g.publishToken(rotation); err != nil {
			return err
		}
		joinURL = g.joinURL(rotation)
		g.Agent.ServeSockets(m.containers.take)
		parts = append(parts, g.parts(m.store, engines.ShareViews(handler), rotation)...)
	}
	if m.WatchScheduler != nil {
		parts = append(parts, func(ctx context.Context) error {
			m.WatchScheduler(ctx, engines.Placer.SetScheduler)
			return nil
		})
	}
	serveAPI := func(ctx context.Context) error {
		context.AfterFunc(ctx, func() {
			engines.Placer.StopWaiting()
			time.AfterFunc(min(streamGrace, m.ShutdownTimeout), endStreams)
		})
		return m.serveAPI(ctx, handler)
	}
	parts = append(parts, engines.Run, serveAPI, m.handOver)

	m.Started(m.sockets[0].URL, joinURL)
	return member.RunParts(ctx, parts...)
}

// serveAPI serves handler on the API's sockets, and to contexts and containers. Once ctx ends, the
// requests of all these, and those that other managers have passed on, get the same time to finish.
func (m *manager) serveAPI(ctx context.Context, handler http.Handler) error {
	if m.gossip != nil {
		defer m.gossip.drain(ctx)()
	}
	refusal := fmt.Sprintf("this client has %d connections open, which is the limit: "+
		"close those that it no longer needs, or raise the manager's --max-connections", m.MaxConnections)
	quota := &serve.Quota{Max: m.MaxConnections, Refuse: serve.Refusal(http.StatusTooManyRequests, refusal)}
	serveOn := func(ctx context.Context, handler http.Handler, listeners ...net.Listener) error {
		server := &http.Server{Handler: handler, ReadHeaderTimeout: headerTimeout}
		quota.Enforce(server)
		return serve.HTTP(ctx, server, m.ShutdownTimeout, m.Log, listeners...)
	}

	var sockets []net.Listener
	for _, socket := range m.sockets {
		m.Log.Infof("Serving the Docker API on %s://%s", socket.Addr().Network(), socket.Addr())
		if socket.Exposed {
			m.Log.Warnf("Anyone who reaches %s is root on every node (--insecure)", socket.Addr())
		}
		sockets = append(sockets, socket)
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return serveOn(ctx, handler, sockets...) })
	group.Go(func() error { return serveOn(ctx, m.containers.identify(handler), m.containers) })
	group.Go(func() error {
		return m.gate.Run(ctx, func(ctx context.Context, port net.Listener) error {
			return serveOn(ctx, m.gate.Guard(handler), port)
		})
	})
	return group.Wait()
}

// probes returns the parts that answer `shoal health`, and that serve the port for metrics.
func (m *manager) probes(engines *cluster.Cluster) []member.Part {
	parts := []member.Part{member.ServeCheckups(m.Home, metrics.Probes(engines.Unready), m.Log)}
	if m.metrics == nil {
		return parts
	}
	m.Log.Infof("Serving metrics on http://%s/metrics", m.metrics.Addr())
	server := &http.Server{
		Handler:           engines.Metrics.Monitor(engines.Unready),
		ReadHeaderTimeout: headerTimeout,
		IdleTimeout:       2 * headerTimeout,
	}
	return append(parts, func(ctx context.Context) error { return serve.HTTP(ctx, server, 0, m.Log, m.metrics) })
}

// handOver makes another manager the primary when ctx ends, if this one is the primary.
func (m *manager) handOver(ctx context.Context) error {
	<-ctx.Done()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), handoverTimeout)
	defer cancel()
	_ = m.store.Raft.StepDown(ctx) // if this fails, the other managers hold an election
	return nil
}

// newGate returns the keeper of contexts, which opens its port once there is a context.
func (m *manager) newGate() *access.Gate {
	config := access.Config{Store: m.store, Bind: m.Network.Bind, Port: m.ContextPort, Log: m.Log}
	if g := m.gossip; g != nil {
		config.Authority = func() (*identity.Authority, error) { return g.agents.Authority(), nil }
		config.Advertise = func() (netip.Addr, error) { return g.Address.IP, nil }
		return access.NewGate(config)
	}
	// The manager of a list or a file needs secrets and an address only to issue a context.
	config.Authority = m.Home.Found
	config.Advertise = func() (netip.Addr, error) {
		address, err := m.Network.Resolve(datadir.Address{}, nil, m.Log)
		return address.IP, err
	}
	return access.NewGate(config)
}
