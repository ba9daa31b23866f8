// Package cluster makes many engines one. It knows who belongs, places each
// new container, and finds the engine that holds an existing one.
//
// The engines are the truth about containers: a Cluster holds a view of them
// that it can always rebuild, and updates it with its own writes before it
// answers them. It knows nothing of serving HTTP.
//
// A Cluster is made of internal packages, and so only the shoal command can
// build one. Other programs use a cluster through its Docker API.
package cluster

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"net/http"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/sirupsen/logrus"
	"golang.org/x/time/rate"

	"github.com/shoal-cluster/shoal/discovery"
	"github.com/shoal-cluster/shoal/internal/agent"
	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/observe/metrics"
	"github.com/shoal-cluster/shoal/internal/observe/report"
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
	"github.com/shoal-cluster/shoal/internal/view/eventlog"
	"github.com/shoal-cluster/shoal/internal/view/execs"
	"github.com/shoal-cluster/shoal/internal/view/inventory"
	"github.com/shoal-cluster/shoal/internal/view/roster"
	"github.com/shoal-cluster/shoal/internal/view/saved"
	"github.com/shoal-cluster/shoal/internal/wire/pace"
	"github.com/shoal-cluster/shoal/scheduler"
)

const (
	choreInterval = 2 * time.Second
	choreTimeout  = time.Minute
	// storePause folds a burst of changes to the store into one look at it.
	storePause = 50 * time.Millisecond
)

// Config describes a cluster.
type Config struct {
	Discovery discovery.Source
	Store     *store.Store
	Scheduler *scheduler.Scheduler
	// Agents reaches engines that joined by gossip. It is nil for a list or file.
	Agents *agent.Client
	// ManagerAddr returns where a manager is. It is nil for a list or file.
	ManagerAddr func(id string) string
	// Managers reaches the other managers. It is nil for a list or file.
	Managers http.RoundTripper
	// ViewDir is the folder for the last view of each node.
	ViewDir string
	// EndsFile is for the ends of reschedulable containers that no primary has recorded yet.
	EndsFile string
	// GatewayFile is where the gateway keeps what must outlast a restart.
	GatewayFile string
	// EngineTLS, if set, is used to reach engines that run no agent.
	EngineTLS *tls.Config
	// Certificates are those that the operator gave, by the flag that named each.
	Certificates map[string]*x509.Certificate

	// Overcommit is the fraction of a node's CPU and memory that may be
	// reserved beyond what it has.
	Overcommit float64
	// CreateRetries is how many other nodes are tried after an engine fails a create.
	CreateRetries int
	// RescheduleGrace is how long a node whose host answers may be unhealthy before its
	// containers are rescheduled.
	RescheduleGrace time.Duration
	// MaxWaiting is how many creates may wait for room at one time.
	MaxWaiting int
	// FailureLimit is the number of failures in a row that makes a node
	// Unhealthy. Zero means 3.
	FailureLimit int
	// RefreshMin and RefreshMax bound the random pause between full listings of
	// an engine. Zero for both means 30 and 60 seconds, and longer beyond 150 engines.
	RefreshMin, RefreshMax time.Duration

	// Overlay makes networks span the nodes.
	Overlay bool
	// Gateway, unless it is zero, is where published ports answer on this machine.
	Gateway netip.Addr

	// GroupBy has the labels whose values keep containers together.
	GroupBy []string
	// PerNodePaths are the host paths at and below which each node has files of its own.
	PerNodePaths []string
	// Classic makes the cluster behave as Classic Swarm did, where the two differ.
	Classic bool

	// Version is Shoal's own.
	Version string
	Log     logrus.FieldLogger
}

// Cluster is safe for concurrent use.
type Cluster struct {
	config Config
	pool   *engine.Pool

	scheduler       atomic.Pointer[scheduler.Scheduler]
	decisions       *lru.Cache[string, report.Explanation] // by container ID
	extenderWarning rate.Sometimes

	engines    roster.Roster
	containers *inventory.Inventory
	ledger     *ledger
	images     *images.Service
	homes      map[engine.Kind]*homes.Register
	volumes    *volumes.Service
	networks   *networks.Service
	fabric     *fabric.Fabric   // nil without Overlay
	gateway    *gateway.Gateway // nil without Gateway
	binds      *binds.Finder
	ties       locality.Pins
	builders   *builds.Assigner
	execs      *execs.Index
	witness    *reschedule.Witness
	events     eventlog.Log
	metrics    *metrics.Metrics
	loadRounds loadRounds

	reign      atomic.Pointer[reign] // the latest
	settingsMu sync.Mutex            // one change to the nodes at a time
	latecomers sync.Map              // the engines of containers that are to be renamed, by container ID

	agentVersions sync.Map // by node ID
	lostRemovals  sync.Map // a set of node IDs

	hidden     hiddenSet
	sight      sight
	duplicates *duplicates

	membersMu sync.Mutex
	members   map[string]*member // by node ID

	stopping   chan struct{}  // closed when creates should wait no longer
	ready      chan struct{}  // closed once the engines have been read
	goroutines sync.WaitGroup // Run waits for these
}

// New returns a cluster that has no nodes until it is run.
func New(config Config) *Cluster {
	var c *Cluster
	c = &Cluster{
		config: config,
		pool: engine.NewPool(engine.Policy{
			FailureLimit: cmp.Or(config.FailureLimit, 3),
			RelistMin:    cmp.Or(config.RefreshMin, config.RefreshMax/2),
			RelistMax:    max(config.RefreshMin, config.RefreshMax),
			Electing:     func() bool { return c.fabric.Electing() },
		}),
		containers: inventory.New(),
		sight:      sight{saved: saved.NewFolder(config.ViewDir, config.Log), blank: map[*engine.Engine]bool{}},
		duplicates: newDuplicates(),
		members:    map[string]*member{},
		loadRounds: loadRounds{wanted: make(chan struct{}, 1)},
		ready:      make(chan struct{}),
		stopping:   make(chan struct{}),
	}
	c.metrics = metrics.New(c.metricsState)
	c.scheduler.Store(config.Scheduler)
	c.decisions, _ = lru.New[string, report.Explanation](rememberedDecisions) // fails only for a size below 1
	c.extenderWarning.Interval = time.Minute
	c.ledger = newLedger(c.containers, c.rules(), config.MaxWaiting)
	c.ledger.awayTask, c.ledger.checkKnowable = c.awayTask, c.checkNameIsKnowable
	c.images = images.New(&c.engines, c.containers, config.Store, c.metrics, config.Log)
	c.builders = builds.NewAssigner(&c.engines, config.Store)
	c.homes = map[engine.Kind]*homes.Register{
		engine.Volume:  homes.NewRegister(engine.Volume, &c.engines, config.Store, config.Log),
		engine.Network: homes.NewRegister(engine.Network, &c.engines, config.Store, config.Log),
	}
	c.volumes = &volumes.Service{Engines: &c.engines, Containers: c.containers, Homes: c.homes[engine.Volume], Events: &c.events, NodeNames: config.Classic}
	c.volumes.Store, c.volumes.Pins, c.volumes.Log = config.Store, &c.ties, config.Log
	if config.Overlay {
		c.fabric = fabric.New(&c.engines, config.Store, config.Log)
	}
	c.gateway = newGateway(config)
	c.networks = &networks.Service{Fabric: c.fabric, Engines: &c.engines, Containers: c.containers, Homes: c.homes[engine.Network], Pins: &c.ties, NodeNames: config.Classic}
	c.binds = c.newPathFinder()
	c.execs = execs.NewIndex(&c.engines)
	c.witness = reschedule.NewWitness(config.Store, &c.engines, config.EndsFile, config.Log)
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
		c.beginGateway()
		close(discovered)
	})
	c.expectKnownNodes(ctx)
	c.goroutines.Go(func() { c.awaitEngines(ctx, discovered) })
	c.goroutines.Go(func() { c.sight.saved.Run(ctx) })
	c.goroutines.Go(func() { c.sight.awake.Run(ctx) })
	c.goroutines.Go(func() { c.witness.Run(ctx) })
	for _, task := range []func(context.Context){c.lead, c.logPrimaries, c.followNodes, c.followLeftovers, c.beginGatewayAtLast, c.followAgentLabels, c.takeReadings} {
		c.goroutines.Go(func() { task(ctx) })
	}
	for _, chore := range []func(context.Context){c.settleDoubts, c.dropGhosts, c.fetchViews, c.leaveToPrimary, c.retryGateway, c.networks.ForgetRemoved} {
		c.goroutines.Go(func() { repeat(ctx, chore) })
	}
	return c.config.Discovery.Watch(ctx, func(entries []discovery.Entry) {
		c.reconcile(ctx, entries)
		announce()
	})
}

// repeat does a chore again and again. What one round fails to do, the next tries.
func repeat(ctx context.Context, chore func(context.Context)) {
	for pace.Pause(ctx, choreInterval) {
		round, cancel := context.WithTimeout(ctx, choreTimeout)
		chore(round)
		cancel()
	}
}

// Builders returns what gives each client a node to build on.
func (c *Cluster) Builders() *builds.Assigner { return c.builders }

// Images returns the cluster's images.
func (c *Cluster) Images() *images.Service { return c.images }

// Volumes returns the cluster's volumes.
func (c *Cluster) Volumes() *volumes.Service { return c.volumes }

// Networks returns the cluster's networks.
func (c *Cluster) Networks() *networks.Service { return c.networks }

// Execs returns the index of the cluster's execs.
func (c *Cluster) Execs() *execs.Index { return c.execs }

// Events returns the cluster's events.
func (c *Cluster) Events() *eventlog.Log { return &c.events }
