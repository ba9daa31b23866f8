// Package reschedule keeps the containers that asked for it running when their nodes fail
// or are drained. Each is a ward, recorded in the store as its client asked for it: what an
// engine says of itself can keep a container where it is, but never defines a new one.
//
// The primary's [Warden] compares the wards with the engines, again and again, and takes
// one step for each. Every step leaves a state that the next round understands, so a new
// primary carries on wherever the last one stopped:
//
//  1. The replacement is created, and not started. If nothing follows, it is removed.
//  2. One write makes it the ward, and the original a leftover.
//  3. If the original's node is well, the original is stopped.
//  4. The replacement is started.
//  5. The leftover is put out of the way, as soon as its node answers. It keeps its files.
//
// A replacement is started only if the original was left running. A user's stop is recorded
// before it is made, and any other end as soon as it is heard of. In case the primary was not
// the one to hear, it asks every manager's [Witness] before it replaces a lost container.
// It waits for a manager that is down only if none of the others has watched the node.
package reschedule

import (
	"context"
	"sync"
	"time"

	"github.com/moby/locker"
	"github.com/sirupsen/logrus"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/agent"
	"github.com/shoal-cluster/shoal/internal/agent/fence"
	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/observe/metrics"
	"github.com/shoal-cluster/shoal/internal/reschedule/nodemonitor"
	"github.com/shoal-cluster/shoal/internal/resource/homes"
	"github.com/shoal-cluster/shoal/internal/resource/images"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view/inventory"
	"github.com/shoal-cluster/shoal/internal/view/roster"
	"github.com/shoal-cluster/shoal/internal/wire/pace"
)

const (
	roundInterval = time.Second
	// roundPause folds a burst of reasons for a round into one.
	roundPause = 20 * time.Millisecond
)

// Cluster is what a warden needs of the placing of containers.
type Cluster interface {
	// Recreate makes a ward's replacement, and does not start it. Without a target it
	// chooses a node, other than the ward's and those whose IDs are shunned.
	Recreate(ctx context.Context, ward store.Ward, target *engine.Engine, shunned ...string) (*engine.Container, error)
	// Refuges returns the other nodes that a ward's constraints allow.
	Refuges(ward store.Ward) []*engine.Engine
	// Allows reports whether a ward's constraints allow a node.
	Allows(ward store.Ward, e *engine.Engine) bool
	// Revised returns a request with the limits, restart policy and networks that its container has now.
	Revised(request string, c *engine.Container, inspected gjson.Result) string
	// HoldForStart keeps what a container needs to start, until release.
	HoldForStart(*engine.Container) (release func(), err error)
	// Start starts a container. An engine's refusal is an *engine.RefusalError.
	Start(context.Context, *engine.Container) error
	// OtherSightings returns what the other managers know of a ward's container, and the names
	// of those that are down.
	OtherSightings(ctx context.Context, ward store.Ward) (seen []Sighting, down []string, err error)
	// LeftoversChanged returns once clients see no container that the store has as a leftover.
	LeftoversChanged()
}

// Config is what a warden needs.
type Config struct {
	Cluster    Cluster
	Store      *store.Store
	Engines    *roster.Roster
	Containers *inventory.Inventory
	Images     *images.Service
	Witness    *Witness
	Homes      map[engine.Kind]*homes.Register
	Agents     *agent.Client // nil in a cluster without agents
	// Grace is how long a node whose host answers may be unhealthy before it is lost.
	Grace   time.Duration
	Metrics *metrics.Metrics
	Log     logrus.FieldLogger
}

// Warden looks after the wards for one term of the primary. It is safe for concurrent use.
type Warden struct {
	Config
	term   context.Context
	vigil  *nodemonitor.Vigil
	leases *fence.Leases
	jobs   *jobs
	woken  chan struct{} // capacity 1

	records locker.Locker // by Swarm ID: orders the changes to a ward's record
	// spareTrouble has, by Swarm ID, why a ward's image is on no second node.
	spareTrouble sync.Map
	// refusedStart has, by Swarm ID, the IDs of the nodes that have failed to start a replacement.
	refusedStart sync.Map
}

// New returns the warden of a term.
func New(term context.Context, config Config) *Warden {
	w := &Warden{Config: config, term: term, woken: make(chan struct{}, 1)}
	w.vigil = nodemonitor.New(nodemonitor.Config{Engines: config.Engines, Store: config.Store, Agents: config.Agents, Grace: config.Grace, Lost: w.Wake})
	w.leases = fence.NewLeases(lessor{w})
	w.jobs = newJobs(w.Wake)
	return w
}

// Run works until the term ends. Leases cannot wait, but all else does until caughtUp closes.
func (w *Warden) Run(caughtUp <-chan struct{}) {
	var tasks sync.WaitGroup
	defer tasks.Wait()
	defer w.vigil.Wait()
	defer w.jobs.wait()
	tasks.Go(w.keepLeases)
	w.vigil.Watch(w.term, w.watchedNodes(w.Store.Wards()))
	select {
	case <-caughtUp:
	case <-w.term.Done():
		return
	}
	tasks.Go(w.keepSpares)
	tasks.Go(w.keepAsking)
	for w.sleep(roundPause) {
		w.round()
		select {
		case <-w.woken:
		case <-time.After(roundInterval):
		case <-w.term.Done():
		}
	}
}

// Wake asks for a round now. It does not block.
func (w *Warden) Wake() {
	select {
	case w.woken <- struct{}{}:
	default:
	}
}

func (w *Warden) round() {
	wards := w.Store.Wards()
	w.vigil.Watch(w.term, w.watchedNodes(wards))
	current := make(map[string]bool, len(wards))
	for _, ward := range wards {
		current[ward.SwarmID] = true
		w.jobs.offer(ward.SwarmID, func() step {
			if ward, ok := w.Store.Ward(ward.SwarmID); ok { // a job may have ended since
				return w.next(ward)
			}
			return step{}
		})
	}
	for _, leftover := range w.Store.Leftovers() {
		key := "leftover " + leftover.ContainerID
		current[key] = true
		w.jobs.offer(key, func() step { return w.nextForLeftover(leftover) })
	}
	w.jobs.forgetAllBut(current)
}

func (w *Warden) watchedNodes(wards []store.Ward) map[string]bool {
	nodeIDs := map[string]bool{}
	for _, ward := range wards {
		nodeIDs[ward.NodeID] = true
	}
	for _, leftover := range w.Store.Leftovers() {
		if leftover.Planned {
			nodeIDs[leftover.NodeID] = true
		}
	}
	return nodeIDs
}

// sleep reports whether the term has lasted.
func (w *Warden) sleep(d time.Duration) bool { return pace.Pause(w.term, d) }

// healthy returns a node's engine if that is well, or else nil.
func (w *Warden) healthy(nodeID string) *engine.Engine {
	if e := w.Engines.ByID(nodeID); e != nil && e.Healthy() {
		return e
	}
	return nil
}

func (w *Warden) nodeName(nodeID string) string {
	if node, known := w.Store.Node(nodeID); known {
		return node.Name
	}
	return nodeID
}
