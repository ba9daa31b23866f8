// Package placement takes a request for a container, and ends with that container on a node.
//
// Start at [Placer.Create] in create.go, which shows the six steps in order. The first three have a file each:
// request.go reads the request, needs.go finds what it needs, and choose.go chooses a node. Explaining a
// placement, replacing a lost container, draining and rebalancing all call those same steps. When a try fails,
// retry.go decides whether there is another, and wait.go waits for room. A new kind of thing that holds a
// container to a node is added in needs.go.
//
// If a request cannot be met where its things are, an [Errand] has them moved. planner.go chooses their node, copy.go
// makes the copies of containers, and package move does the rest.
//
// The locks of the ledger and of the pins are never held across I/O. Room is claimed in the ledger before an
// engine is called, and a create whose outcome is unknown is never sent to a second engine.
package placement

import (
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/sirupsen/logrus"
	"golang.org/x/time/rate"

	"github.com/shoal-cluster/shoal/internal/agent"
	"github.com/shoal-cluster/shoal/internal/manager/leadership"
	"github.com/shoal-cluster/shoal/internal/observe/metrics"
	"github.com/shoal-cluster/shoal/internal/observe/report"
	"github.com/shoal-cluster/shoal/internal/placement/ledger"
	"github.com/shoal-cluster/shoal/internal/placement/move"
	"github.com/shoal-cluster/shoal/internal/placement/spec"
	"github.com/shoal-cluster/shoal/internal/reschedule"
	"github.com/shoal-cluster/shoal/internal/resource/binds"
	"github.com/shoal-cluster/shoal/internal/resource/gateway"
	"github.com/shoal-cluster/shoal/internal/resource/images"
	"github.com/shoal-cluster/shoal/internal/resource/locality"
	"github.com/shoal-cluster/shoal/internal/resource/networks"
	"github.com/shoal-cluster/shoal/internal/resource/volumes"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/view/lookup"
	"github.com/shoal-cluster/shoal/scheduler"
)

// rememberedDecisions is for how many of the latest containers a manager keeps the reasons for their nodes.
const rememberedDecisions = 10_000

// Config is what a Placer works with.
type Config struct {
	Scheduler  *scheduler.Scheduler
	Ledger     *ledger.Ledger
	Pins       *locality.Pins
	Gate       *locality.Gate
	Mover      *move.Mover
	Leadership *leadership.Leadership
	// Rescheduler returns nil unless this manager is the primary.
	Rescheduler func() *reschedule.Rescheduler
	Store       *store.Store
	Engines     *view.Roster
	Containers  *lookup.Containers
	Agents      *agent.Client // nil for a list or a file

	Images   *images.Service
	Volumes  *volumes.Service
	Networks *networks.Service
	Binds    *binds.Finder
	Gateway  *gateway.Gateway // nil if it is turned off

	Rules spec.Rules
	// GroupBy has the labels whose values keep containers together.
	GroupBy []string
	// Retries is how many more nodes than usual are tried after an engine fails a create.
	Retries int
	// MaxWaiting is the ledger's limit on the creates that wait for room.
	MaxWaiting int

	Metrics *metrics.Metrics
	Log     logrus.FieldLogger
}

// Placer places containers. It is safe for concurrent use.
type Placer struct {
	config  Config
	reader  reader
	finder  finder
	chooser chooser
	permits permits

	scheduler atomic.Pointer[scheduler.Scheduler]
	decisions *lru.Cache[string, report.Explanation] // by container ID
	stopping  chan struct{}                          // closed when creates should wait no longer
}

// New returns a Placer.
func New(c Config) *Placer {
	p := &Placer{
		config: c,
		reader: reader{
			rules: c.Rules, images: c.Images, containers: c.Containers, store: c.Store, gateway: c.Gateway,
			hasAgents: c.Agents != nil,
		},
		finder: finder{
			groupBy: c.GroupBy, engines: c.Engines, containers: c.Containers, ledger: c.Ledger, store: c.Store,
			volumes: c.Volumes, networks: c.Networks, binds: c.Binds, gateway: c.Gateway,
		},
		chooser: chooser{
			classic: c.Rules.Classic, ledger: c.Ledger, pins: c.Pins, engines: c.Engines, metrics: c.Metrics, log: c.Log,
			warnings: &rate.Sometimes{Interval: time.Minute},
		},
		permits:  permits{agents: c.Agents, byNode: map[string]*permit{}},
		stopping: make(chan struct{}),
	}
	p.scheduler.Store(c.Scheduler)
	p.decisions, _ = lru.New[string, report.Explanation](rememberedDecisions) // fails only for a size below 1
	return p
}

// Scheduler returns the scheduler that chooses the nodes.
func (p *Placer) Scheduler() *scheduler.Scheduler { return p.scheduler.Load() }

// SetScheduler has s make the decisions that begin from now on.
func (p *Placer) SetScheduler(s *scheduler.Scheduler) { p.scheduler.Store(s) }

// ForgetContainer drops what the Placer remembers of a container that has been removed.
func (p *Placer) ForgetContainer(id string) { p.decisions.Remove(id) }

// ForgetNode drops what the Placer remembers of a node that has left the cluster.
func (p *Placer) ForgetNode(id string) {
	p.finder.socketless.Delete(id)
	p.permits.mu.Lock()
	defer p.permits.mu.Unlock()
	delete(p.permits.byNode, id)
}
