// Package reschedule keeps the containers that asked for it running when their nodes fail
// or are drained. Each is a task, recorded in the store as its client asked for it: what an
// engine says of itself can keep a container where it is, but never defines a new one.
//
// The primary's [Rescheduler] compares the tasks with the engines, again and again, and takes
// one step for each. Every step leaves a state that the next round understands, so a new
// primary carries on wherever the last one stopped:
//
//  1. The replacement is created, and not started. If nothing follows, it is removed.
//  2. One write makes it the task, and the original a leftover.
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

// Cluster is what a rescheduler needs of the placing of containers.
type Cluster interface {
	// Recreate makes a task's replacement, and does not start it. Without a target it
	// chooses a node, other than the task's and those whose IDs are shunned.
	Recreate(ctx context.Context, task store.Task, target *engine.Engine, shunned ...string) (*engine.Container, error)
	// Refuges returns the other nodes that a task's constraints allow.
	Refuges(task store.Task) []*engine.Engine
	// Allows reports whether a task's constraints allow a node.
	Allows(task store.Task, e *engine.Engine) bool
	// Revised returns a request with the limits, restart policy and networks that its container has now.
	Revised(request string, c *engine.Container, inspected gjson.Result) string
	// HoldForStart keeps what a container needs to start, until release.
	HoldForStart(*engine.Container) (release func(), err error)
	// Start starts a container. An engine's refusal is an *engine.RefusalError.
	Start(context.Context, *engine.Container) error
	// OtherSightings returns what the other managers know of a task's container, and the names
	// of those that are down.
	OtherSightings(ctx context.Context, task store.Task) (seen []Sighting, down []string, err error)
	// LeftoversChanged returns once clients see no container that the store has as a leftover.
	LeftoversChanged()
}

// Config is what a rescheduler needs.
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

// Rescheduler looks after the tasks for one term of the primary. It is safe for concurrent use.
type Rescheduler struct {
	Config
	term    context.Context
	monitor *nodemonitor.Monitor
	leases  *fence.Leases
	jobs    *jobs
	woken   chan struct{} // capacity 1

	records locker.Locker // by Swarm ID: orders the changes to a task's record
	// spareTrouble has, by Swarm ID, why a task's image is on no second node.
	spareTrouble sync.Map
	// refusedStart has, by Swarm ID, the IDs of the nodes that have failed to start a replacement.
	refusedStart sync.Map
}

// New returns the rescheduler of a term.
func New(term context.Context, config Config) *Rescheduler {
	w := &Rescheduler{Config: config, term: term, woken: make(chan struct{}, 1)}
	w.monitor = nodemonitor.New(nodemonitor.Config{Engines: config.Engines, Store: config.Store, Agents: config.Agents, Grace: config.Grace, Lost: w.Wake})
	w.leases = fence.NewLeases(lessor{w})
	w.jobs = newJobs(w.Wake)
	return w
}

// Run works until the term ends. Leases cannot wait, but all else does until caughtUp closes.
func (w *Rescheduler) Run(caughtUp <-chan struct{}) {
	var goroutines sync.WaitGroup
	defer goroutines.Wait()
	defer w.monitor.Wait()
	defer w.jobs.wait()
	goroutines.Go(w.keepLeases)
	w.monitor.Watch(w.term, w.watchedNodes(w.Store.Tasks()))
	select {
	case <-caughtUp:
	case <-w.term.Done():
		return
	}
	goroutines.Go(w.keepSpares)
	goroutines.Go(w.keepAsking)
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
func (w *Rescheduler) Wake() {
	select {
	case w.woken <- struct{}{}:
	default:
	}
}

func (w *Rescheduler) round() {
	tasks := w.Store.Tasks()
	w.monitor.Watch(w.term, w.watchedNodes(tasks))
	current := make(map[string]bool, len(tasks))
	for _, task := range tasks {
		current[task.SwarmID] = true
		w.jobs.offer(task.SwarmID, func() step {
			if task, ok := w.Store.Task(task.SwarmID); ok { // a job may have ended since
				return w.next(task)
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

func (w *Rescheduler) watchedNodes(tasks []store.Task) map[string]bool {
	nodeIDs := map[string]bool{}
	for _, task := range tasks {
		nodeIDs[task.NodeID] = true
	}
	for _, leftover := range w.Store.Leftovers() {
		if leftover.Planned {
			nodeIDs[leftover.NodeID] = true
		}
	}
	return nodeIDs
}

// sleep reports whether the term has lasted.
func (w *Rescheduler) sleep(d time.Duration) bool { return pace.Pause(w.term, d) }

// healthy returns a node's engine if that is well, or else nil.
func (w *Rescheduler) healthy(nodeID string) *engine.Engine {
	if e := w.Engines.ByID(nodeID); e != nil && e.Healthy() {
		return e
	}
	return nil
}

func (w *Rescheduler) nodeName(nodeID string) string {
	if node, known := w.Store.Node(nodeID); known {
		return node.Name
	}
	return nodeID
}
