// Package cluster makes many engines one. It decides which nodes belong, and connects the parts that answer
// for the cluster: each change on an engine is passed to every part that must know of it.
//
// The work itself is done by those parts, which are the exported fields of [Cluster]. They are internal
// packages, so only the shoal command can build a cluster. Other programs use one through its Docker API.
package cluster

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shoal-cluster/shoal/discovery"
	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/manager/leadership"
	"github.com/shoal-cluster/shoal/internal/observe/doctor"
	"github.com/shoal-cluster/shoal/internal/observe/metrics"
	"github.com/shoal-cluster/shoal/internal/observe/report"
	"github.com/shoal-cluster/shoal/internal/observe/status"
	"github.com/shoal-cluster/shoal/internal/placement"
	"github.com/shoal-cluster/shoal/internal/placement/ledger"
	"github.com/shoal-cluster/shoal/internal/placement/lifecycle"
	"github.com/shoal-cluster/shoal/internal/placement/move"
	"github.com/shoal-cluster/shoal/internal/placement/spec"
	"github.com/shoal-cluster/shoal/internal/reschedule"
	"github.com/shoal-cluster/shoal/internal/resource/binds"
	"github.com/shoal-cluster/shoal/internal/resource/builds"
	"github.com/shoal-cluster/shoal/internal/resource/fabric"
	"github.com/shoal-cluster/shoal/internal/resource/gateway"
	"github.com/shoal-cluster/shoal/internal/resource/homes"
	"github.com/shoal-cluster/shoal/internal/resource/images"
	"github.com/shoal-cluster/shoal/internal/resource/locality"
	"github.com/shoal-cluster/shoal/internal/resource/networks"
	"github.com/shoal-cluster/shoal/internal/resource/volumes"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/view/eventlog"
	"github.com/shoal-cluster/shoal/internal/view/execs"
	"github.com/shoal-cluster/shoal/internal/view/inventory"
	"github.com/shoal-cluster/shoal/internal/view/lookup"
	"github.com/shoal-cluster/shoal/internal/view/saved"
	"github.com/shoal-cluster/shoal/internal/wire/pace"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

const (
	choreInterval = 2 * time.Second
	choreTimeout  = time.Minute
)

// Cluster is safe for concurrent use. Its exported fields do not change after New.
type Cluster struct {
	Engines    *view.Roster
	Store      *store.Store
	Leadership *leadership.Leadership

	Containers *lookup.Containers // finds containers
	Placer     *placement.Placer  // creates them
	Lifecycle  *lifecycle.Service // changes them
	Mover      *move.Mover        // takes them, and volumes, to other nodes
	Execs      *execs.Index
	Runs       *reschedule.RunTracker

	Images   *images.Service
	Builders *builds.Assigner
	Volumes  *volumes.Service
	Networks *networks.Service

	Secrets *Secrets
	Events  *eventlog.Log
	Status  *status.Reporter
	Load    *placement.LoadMeter
	Metrics *metrics.Metrics

	config   Config
	pool     *view.Pool
	ledger   *ledger.Ledger
	homes    map[engine.Kind]*homes.Register
	fabric   *fabric.Fabric   // nil without Config.Overlay
	gateway  *gateway.Gateway // nil without Config.Gateway
	ownIPs   []netip.Addr     // this machine's
	hidden   *lookup.Hidden
	restarts *reschedule.Restarts
	views    *saved.Folder
	// viewsRestored is set when the start is over. Nodes that have not been read then get their saved views.
	viewsRestored atomic.Bool

	duplicates *duplicates
	conflicts  *nameConflicts
	removals   *removals
	adminMu    sync.Mutex // allows one change to the nodes or the secrets at a time

	membersMu sync.Mutex
	members   map[string]*member // by node ID

	latestTerm atomic.Pointer[term]
	traits     derived[rawjson.Object]
	byIP       derived[map[netip.Addr][]*view.Engine]
	goroutines sync.WaitGroup // Run waits for these
}

// New returns a cluster that has no nodes until it is run.
func New(config Config) *Cluster {
	shared, log, rules := config.Store, config.Log, spec.Rules{Classic: config.Classic}
	engines, containers, pins := &view.Roster{}, inventory.New(), &locality.Pins{}
	gate := &locality.Gate{}
	c := &Cluster{
		config: config, Store: shared, Engines: engines, Events: &eventlog.Log{}, members: map[string]*member{},
		Leadership: leadership.New(shared, config.ManagerAddr), ownIPs: gateway.LocalAddrs(),
	}

	// The view: what this manager knows of the engines.
	c.pool = view.NewPool(view.Policy{
		FailureLimit: cmp.Or(config.FailureLimit, 3),
		RelistMin:    cmp.Or(config.RefreshMin, config.RefreshMax/2),
		RelistMax:    max(config.RefreshMin, config.RefreshMax),
		PassportKey:  shared.PassportKey,
		Electing:     func() bool { return c.fabric.Electing() },
	})
	c.Containers = &lookup.Containers{
		Inventory: containers, Engines: engines, Store: shared, EngineReplaced: reschedule.EngineReplaced,
		WhyNotMoved: func(task store.Task) string { return c.rescheduler().Problem(task) },
	}
	c.hidden = &lookup.Hidden{Store: shared, Engines: engines}
	c.views = saved.NewFolder(config.ViewDir, log)
	c.Execs = execs.NewIndex(engines)
	c.restarts = reschedule.NewRestarts(shared, containers)
	c.Runs = reschedule.NewRunTracker(shared, engines, config.EndsFile, log)
	c.Metrics = metrics.New(c.metricsState)

	// The resources that containers use.
	c.Images = images.New(engines, containers, shared, c.Metrics, log)
	c.Builders = builds.NewAssigner(engines, shared)
	c.homes = map[engine.Kind]*homes.Register{
		engine.Volume:  homes.NewRegister(engine.Volume, engines, shared, log),
		engine.Network: homes.NewRegister(engine.Network, engines, shared, log),
	}
	c.Volumes = &volumes.Service{
		Engines: engines, Containers: containers, Homes: c.homes[engine.Volume], Pins: pins, Gate: gate,
		Events: c.Events, Store: shared, NodeNames: config.Classic, Log: log,
	}
	if config.Overlay {
		c.fabric = fabric.New(engines, shared, log)
	}
	c.Networks = networks.New(engines, containers, c.homes[engine.Network], pins, c.fabric)
	c.Networks.NodeNames, c.Networks.SubnetPool = config.Classic, config.SubnetPool
	if config.Gateway.IsValid() {
		c.gateway = gateway.New(gateway.Config{
			Addr: config.Gateway, ManagerID: shared.Raft.ID(), File: config.GatewayFile,
			Agents: config.Agents, Engines: engines, Log: log,
		})
	}
	pathConfig := binds.Config{
		Engines: engines, Containers: containers, Records: shared.HostPaths, PerNode: config.PerNodePaths,
	}
	if config.Agents != nil { // A nil pointer would make an interface that is not nil.
		pathConfig.Agents = config.Agents
	}
	paths := binds.NewFinder(pathConfig)

	// Placing containers, and changing them afterwards.
	c.ledger = ledger.New(placement.Directory{Containers: c.Containers}, config.MaxWaiting)
	c.Load = placement.NewLoadMeter(config.Agents, engines, c.ledger)
	c.Mover = move.New(move.Config{
		Store: shared, Engines: engines, Containers: containers, Hidden: c.hidden, Volumes: c.homes[engine.Volume],
		Networks: c.Networks, Gate: gate, Agents: config.Agents, Rescheduler: c.rescheduler, Rules: rules,
		Limit: config.MaxMove, Events: c.Events, Metrics: c.Metrics, Log: log,
	})
	c.Placer = placement.New(placement.Config{
		Scheduler: config.Scheduler, Ledger: c.ledger, Pins: pins, Leadership: c.Leadership, Rescheduler: c.rescheduler,
		Store: shared, Engines: engines, Containers: c.Containers, Agents: config.Agents,
		Images: c.Images, Volumes: c.Volumes, Networks: c.Networks, Binds: paths, Gateway: c.gateway,
		Rules: rules, GroupBy: config.GroupBy, Retries: config.CreateRetries, MaxWaiting: config.MaxWaiting,
		Gate: gate, Mover: c.Mover, Metrics: c.Metrics, Log: log,
	})
	c.Lifecycle = &lifecycle.Service{
		Containers: c.Containers, Ledger: c.ledger, Pins: pins, Store: shared, Leadership: c.Leadership,
		Rescheduler: c.rescheduler, PlacedByPaths: c.Placer.PlacedByPaths, NewErrand: c.Placer.NewErrand,
		Hidden: c.hidden, Followers: &c.Mover.Followers, Gate: gate, Volumes: c.Volumes,
		Networks: c.Networks, Binds: paths, Gateway: c.gateway, Rules: rules,
	}
	c.Status = &status.Reporter{
		Store: shared, Engines: engines, Containers: c.Containers, Ledger: c.ledger, Leadership: c.Leadership,
		Fabric: c.fabric, Rescheduler: c.rescheduler, Mover: c.Mover, Rules: rules,
	}

	// Membership.
	c.duplicates = &duplicates{members: map[view.Identity][]*member{}}
	c.conflicts = &nameConflicts{containers: containers, log: log, losers: map[string]*view.Engine{}}
	c.removals = &removals{
		store: shared, engines: engines, agents: config.Agents, images: c.Images, volumes: c.Volumes, networks: c.Networks,
	}
	c.Secrets = &Secrets{store: shared, engines: engines, agents: config.Agents, adminMu: &c.adminMu}
	return c
}

// Run follows discovery and watches the engines until ctx ends.
func (c *Cluster) Run(ctx context.Context) error {
	defer c.gateway.Close()
	defer c.pool.Close()
	defer c.goroutines.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	discovered := make(chan struct{})
	announce := sync.OnceFunc(func() {
		c.gateway.Discovered()
		close(discovered)
	})
	c.expectKnownNodes(ctx)
	c.goroutines.Go(func() { c.startUp(ctx, discovered) })
	c.goroutines.Go(func() { c.Leadership.Lead(ctx, c.lead) })
	c.goroutines.Go(func() { c.Leadership.LogElections(ctx, c.config.Log) })
	for _, run := range []func(context.Context){
		c.Leadership.WatchForPauses, c.views.Run, c.Runs.Run, c.Load.Run, c.gateway.BeginAtLatest,
		c.followNodes, c.followHidden, c.followAgentLabels,
	} {
		c.goroutines.Go(func() { run(ctx) })
	}
	c.repeat(ctx,
		c.Placer.ResolvePending, c.forgetMovedEngines, c.fetchViews, c.leaveToPrimary, c.Networks.ForgetRemoved,
		func(context.Context) { c.gateway.Review() }, c.gateway.Save,
	)
	return c.config.Discovery.Watch(ctx, func(entries []discovery.Entry) {
		c.reconcile(ctx, entries)
		announce()
	})
}

// repeat runs each chore at intervals, on its own goroutine. What one round fails to do, the next tries again.
func (c *Cluster) repeat(ctx context.Context, chores ...func(context.Context)) {
	for _, chore := range chores {
		c.goroutines.Go(func() {
			for pace.Pause(ctx, choreInterval) {
				round, cancel := context.WithTimeout(ctx, choreTimeout)
				chore(round)
				cancel()
			}
		})
	}
}

// Classic reports whether the cluster behaves as Classic Swarm did.
func (c *Cluster) Classic() bool { return c.config.Classic }

// ListContainers lists containers as `docker ps` does.
func (c *Cluster) ListContainers(ctx context.Context, query inventory.Query) ([]*view.Container, error) {
	if ancestors := query.Filters.Get("ancestor"); len(ancestors) > 0 {
		query.Descends = c.Images.Lister.Descends(ctx, ancestors)
	}
	return c.Containers.List(query)
}

// AskEngines is [lookup.Containers.AskEngines], once this manager knows its engines.
func (c *Cluster) AskEngines(ctx context.Context, ref string) error {
	if err := c.Leadership.AwaitReady(ctx); err != nil {
		return err
	}
	return c.Containers.AskEngines(ctx, ref)
}

// Diagnose looks for what is wrong with the cluster, as seen from this manager.
func (c *Cluster) Diagnose(ctx context.Context) []report.Finding {
	gossip, _ := c.config.Discovery.(*discovery.Gossip)
	return doctor.Cluster{
		Store: c.Store, Engines: c.Engines, Gossip: gossip, Agents: c.config.Agents, Fabric: c.fabric,
		Networks: c.Networks, Certificates: c.config.Certificates, HasPrimary: c.Leadership.HasPrimary(),
	}.Examine(ctx)
}

// Unready returns why clients should go to another manager, or nil.
func (c *Cluster) Unready() error {
	switch {
	case isClosed(c.Placer.Stopping()):
		return errors.New("the manager is stopping")
	case !c.Leadership.HasPrimary():
		return errors.New("the manager hears from no primary")
	case !isClosed(c.Leadership.Started()):
		return errors.New("the manager is still reading its engines")
	}
	return c.Store.Raft.DiskError()
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func (c *Cluster) metricsState() metrics.State {
	applied, _ := c.Store.Raft.Progress()
	return metrics.State{
		Status: c.Status.Status(), Version: c.config.Version, Applied: applied,
		Primary: c.Store.Raft.Term() != nil, HasPrimary: c.Leadership.HasPrimary(),
	}
}
