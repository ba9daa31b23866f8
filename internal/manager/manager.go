package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shoal-cluster/shoal/api"
	"github.com/shoal-cluster/shoal/cluster"
	"github.com/shoal-cluster/shoal/internal/agent/advertise"
	"github.com/shoal-cluster/shoal/internal/manager/access"
	"github.com/shoal-cluster/shoal/internal/observe/metrics"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/store/identity"
	"github.com/shoal-cluster/shoal/internal/wire/serve"
)

// streamGrace is how long events and followed logs go on once a manager is told to stop.
const streamGrace = 2 * time.Second

// manager is a manager that has its folder and its ports, and is about to run.
type manager struct {
	*manageCommand
	home    *home
	front   frontend
	monitor net.Listener   // nil without --metrics-addr
	gossip  *gossipManager // nil for a list or a file
}

// serve opens the store and runs the manager.
func (m *manager) serve(ctx context.Context, config cluster.Config) (err error) {
	var peering store.Peering
	streamsEnd, endStreams := context.WithCancel(context.WithoutCancel(ctx))
	defer endStreams()
	options := api.Options{Version: version, CORS: m.cors, Debug: m.debug, ExecDir: m.home.Execs(), StreamsEnd: streamsEnd, Log: m.log}
	if g := m.gossip; g != nil {
		config.Discovery, config.Agents, config.ManagerAddr = g.gossip, g.agents, g.link.Addr
		peering, options.Peers, config.Managers = g.peering(), g.link, g.link
	}
	config.ViewDir, config.EndsFile = m.home.Views(), m.home.Ends()
	config.GatewayFile = m.home.GatewayFile()
	if config.Store, err = store.OpenShared(ctx, m.home.Store(), identity.KeyID(m.home.key), peering, m.log); err != nil {
		m.gossip.abandon()
		return dataDirError(err)
	}
	defer func() { err = errors.Join(err, config.Store.Close()) }()
	options.Gate = m.newGate(config.Store)
	defer options.Gate.Close()
	engines := cluster.New(config)
	handler := api.NewHandler(engines, options)

	parts := m.watchers(engines)
	if m.gossip != nil {
		rotation, err := m.invite(ctx, config.Store)
		if err != nil {
			m.gossip.abandon()
			return err
		}
		parts = append(append(parts, m.gossip.parts(config.Store, engines.ShareViews(handler))...), m.gossip.followRotations(config.Store, rotation, m.joinFile))
	}
	if m.cluster.schedulerFile != "" {
		parts = append(parts, m.reloadOnHangup(engines))
	}
	serveAPI := func(ctx context.Context) error {
		context.AfterFunc(ctx, func() {
			engines.StopWaiting()
			time.AfterFunc(min(streamGrace, m.shutdownTimeout), endStreams)
		})
		return m.serveClients(ctx, handler, options.Gate)
	}
	_ = m.println("export DOCKER_HOST=" + shellQuote(m.front[0].URL)) // a manager can do without stdout
	return runParts(ctx, append(parts, engines.Run, serveAPI, handOver(config.Store))...)
}

// watchers are the parts that tell how the manager is. They are the last to stop.
func (m *manager) watchers(engines *cluster.Cluster) []part {
	parts := []part{serveCheckups(m.home, metrics.Probes(engines.Unready), m.log)}
	if m.monitor == nil {
		return parts
	}
	m.log.Infof("Serving metrics on http://%s/metrics", m.monitor.Addr())
	server := &http.Server{Handler: engines.Metrics().Monitor(engines.Unready), ReadHeaderTimeout: headerTimeout, IdleTimeout: 2 * headerTimeout}
	return append(parts, func(ctx context.Context) error { return serve.HTTP(ctx, server, 0, m.log, m.monitor) })
}

// serveClients gives the requests of all three kinds of caller the same time to finish:
// those on the API's sockets, those of contexts, and those of other managers.
func (m *manager) serveClients(ctx context.Context, handler http.Handler, gate *access.Gate) error {
	if m.gossip != nil {
		defer m.gossip.drain(ctx, m.shutdownTimeout)()
	}
	quota := &serve.Quota{Max: m.maxConnections, Refuse: serve.Refusal(http.StatusTooManyRequests, fmt.Sprintf(
		"this client has %d connections open, which is the limit: close those that it no longer needs, or raise the manager's --max-connections", m.maxConnections))}
	serveOn := func(ctx context.Context, handler http.Handler, listeners ...net.Listener) error {
		server := &http.Server{Handler: handler, ReadHeaderTimeout: headerTimeout}
		quota.Enforce(server)
		return serve.HTTP(ctx, server, m.shutdownTimeout, m.log, listeners...)
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return serveOn(ctx, handler, m.front.announce(m.log)...) })
	group.Go(func() error {
		return gate.Run(ctx, func(ctx context.Context, port net.Listener) error { return serveOn(ctx, gate.Guard(handler), port) })
	})
	return group.Wait()
}

func (m *manager) newGate(shared *store.Store) *access.Gate {
	bind, _ := parseBind(m.address.bind) // the plan has checked it
	config := access.Config{Store: shared, Authority: m.home.Found, Bind: bind, Port: m.contextPort, Log: m.log}
	if m.gossip != nil {
		config.Authority = func() (*identity.Authority, error) { return m.gossip.agents.Authority(), nil }
	}
	config.Advertise = func() (netip.Addr, error) {
		if m.gossip != nil {
			return m.gossip.endpoint.IP, nil
		}
		if ip, err := parseAdvertise(m.address.advertise); err == nil {
			return ip, nil
		}
		if bind.IsValid() {
			return bind, nil
		}
		return advertise.Choose(nil)
	}
	return access.NewGate(config)
}
