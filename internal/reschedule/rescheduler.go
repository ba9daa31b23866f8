// Package reschedule keeps containers running when their nodes fail or are drained. Only containers that asked for
// this take part. Each has a task: a record in the store that holds the create request as its client sent it. What an
// engine reports can keep a container where it is, but a replacement is only ever made from the task.
//
// The primary's [Rescheduler] works in rounds. In each round it compares every task with the engines, and takes at
// most one step for it. Every step leaves a state that the next round understands, so a new primary carries on
// wherever the last one stopped. A move has these steps:
//
//  1. The replacement is created, but not started. If the move gets no further, a later round removes it.
//  2. One write to the store points the task at the replacement, and records the original as replaced.
//  3. If the original's node is healthy, the original is stopped, and the replacement gets its files and logs.
//  4. The replacement is started.
//  5. As soon as its node answers, the original is removed. If it has anything that the replacement lacks, it is
//     stopped and renamed instead.
//
// The replacement has its original's ID, and [Restarts] shows the move to clients as the end of a run and a start.
//
// A replacement is started only if the original was left running. So a user's stop is recorded before the engine
// gets it, and any other exit as soon as the primary learns of it. The primary may have missed an exit, so before it
// replaces a lost container it asks every manager's [RunTracker]. It waits for a manager that is down only if none
// of the others has watched the node.
//
// To follow a round, read decide.go, which chooses a task's next action and does no I/O, and then
// Rescheduler.perform, which hands each action to the part that carries it out.
package reschedule

import (
	"context"
	"sync"
	"time"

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
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/view/inventory"
	"github.com/shoal-cluster/shoal/internal/wire/pace"
)

const (
	roundInterval = time.Second
	// roundPause comes before each round, so that a burst of wake-ups leads to only one.
	roundPause = 20 * time.Millisecond
)

// Cluster is what a rescheduler needs from the code that places containers.
type Cluster interface {
	// Recreate creates a task's replacement, and does not start it. If target is nil, it chooses a node other than
	// the task's and those whose IDs are excluded.
	Recreate(ctx context.Context, task store.Task, target *view.Engine, excluded ...string) (*view.Container, error)
	// OtherNodes returns the nodes, besides its own, that a task's constraints allow.
	OtherNodes(task store.Task) []*view.Engine
	// Allows reports whether a task's constraints allow a node.
	Allows(task store.Task, e *view.Engine) bool
	// UpdatedRequest returns a request with the limits, restart policy and networks that its container has now.
	UpdatedRequest(request string, c *view.Container, inspected gjson.Result) string
	// HoldForStart claims what a container needs in order to start, until release is called.
	HoldForStart(*view.Container) (release func(), err error)
	// StartReplacement starts a container. If the engine refuses, the error is an *engine.RefusalError.
	StartReplacement(context.Context, *view.Container) error
	// OtherLastRuns returns what the other managers know of a task's container, and the names of those that are down.
	OtherLastRuns(ctx context.Context, task store.Task) (runs []LastRun, down []string, err error)
	// Carry gives a replacement the files and logs of its original, which has stopped, and reports whether it has. If
	// there is anything to send, it calls begin first.
	Carry(ctx context.Context, original, replacement *view.Container, begin func() error) (bool, error)
	// HoldOffPrunes keeps clients' prunes from some nodes until release is called.
	HoldOffPrunes(context.Context, ...*view.Engine) (release func(), err error)
	// HandOver tells clients that a container has moved, and has those that wait for it wait for its copy.
	HandOver(from, to *view.Container)
	// ReplacedChanged returns once every container that the store records as replaced is hidden from clients.
	ReplacedChanged()
}

// Config is what a rescheduler needs.
type Config struct {
	Cluster    Cluster
	Store      *store.Store
	Engines    *view.Roster
	Containers *inventory.Inventory
	Images     *images.Service
	Runs       *RunTracker
	Homes      map[engine.Kind]*homes.Register
	Agents     *agent.Client // nil in a cluster without agents
	// Grace is how long a node whose host answers may be unhealthy before it counts as lost.
	Grace   time.Duration
	Metrics *metrics.Metrics
	Log     logrus.FieldLogger
}

// Rescheduler looks after the tasks for one term of the primary. It is safe for concurrent use.
type Rescheduler struct {
	*base
	term  context.Context
	woken chan struct{} // capacity 1

	monitor *nodemonitor.Monitor
	runner  *runner
	planner *planner
	records *records
	mover   *mover
	fencing *fencing
	backups *imageBackups
}

// New returns the rescheduler of a term. The context ends when the term does.
func New(term context.Context, config Config) *Rescheduler {
	b := &base{config.Cluster, config.Store, config.Engines, config.Runs, config.Homes, config.Log}
	r := &Rescheduler{base: b, term: term, woken: make(chan struct{}, 1)}
	r.runner = newRunner(r.Wake)
	r.monitor = nodemonitor.New(nodemonitor.Config{
		Engines: b.engines, Store: b.store, Agents: config.Agents, Grace: config.Grace, Lost: r.Wake,
	})
	r.records = &records{base: b, term: term}
	r.fencing = &fencing{base: b, term: term, records: r.records, monitor: r.monitor, agents: config.Agents}
	r.fencing.leases = fence.NewLeases(r.fencing)
	r.planner = &planner{base: b, fencing: r.fencing, containers: config.Containers}
	r.mover = &mover{base: b, records: r.records, fencing: r.fencing, runner: r.runner, metrics: config.Metrics}
	r.backups = &imageBackups{base: b, problems: &r.records.backupProblems, images: config.Images}
	return r
}

// Run works until the term ends. It renews leases and watches nodes at once, since leases would otherwise run out.
// Everything else waits until caughtUp is closed, which means that the primary has read the engines.
func (r *Rescheduler) Run(caughtUp <-chan struct{}) {
	var goroutines sync.WaitGroup
	defer goroutines.Wait()
	defer r.monitor.Wait()
	defer r.runner.steps.Wait()
	goroutines.Go(r.fencing.run)
	r.watchNodes(r.store.Tasks.All())
	select {
	case <-caughtUp:
	case <-r.term.Done():
		return
	}
	goroutines.Go(func() { r.backups.run(r.term) })
	goroutines.Go(func() { r.records.pollManagers(r.term, r.monitor) })
	for pace.Pause(r.term, roundPause) {
		r.round()
		select {
		case <-r.woken:
		case <-time.After(roundInterval):
		case <-r.term.Done():
		}
	}
}

// Wake asks for a round now. It does not block.
func (r *Rescheduler) Wake() {
	select {
	case r.woken <- struct{}{}:
	default:
	}
}

// round offers the runner one step for each task, and one for each replaced container.
func (r *Rescheduler) round() {
	tasks := r.store.Tasks.All()
	r.watchNodes(tasks)
	keys := make(map[string]bool, len(tasks))
	for _, task := range tasks {
		keys[task.SwarmID] = true
		r.runner.offer(task.SwarmID, func() step { return r.nextStep(task.SwarmID) })
	}
	for _, replaced := range r.store.Tasks.Replaced() {
		key := "replaced " + replaced.ContainerID
		keys[key] = true
		r.runner.offer(key, func() step { return r.mover.clearUpStep(r.term, replaced) })
	}
	r.runner.forgetAllBut(keys)
}

// watchNodes has the monitor watch every node that has a task, or the original of a planned move.
func (r *Rescheduler) watchNodes(tasks []store.Task) {
	nodeIDs := map[string]bool{}
	for _, task := range tasks {
		nodeIDs[task.NodeID] = true
	}
	for _, replaced := range r.store.Tasks.Replaced() {
		if replaced.Planned {
			nodeIDs[replaced.NodeID] = true
		}
	}
	r.monitor.Watch(r.term, nodeIDs)
}

// nextStep decides what to do about a task. It reads the task again, because a step may have changed it since the
// round began.
func (r *Rescheduler) nextStep(swarmID string) step {
	task, ok := r.store.Tasks.Get(swarmID)
	if !ok {
		return step{}
	}
	f := r.planner.gather(task)
	d := f.decide()
	s := step{do: func() error { return r.perform(r.term, d, task, f.engine) }, exclusive: d.exclusive}
	switch d.action {
	case "":
		return step{blocked: d.blocked}
	case explainExit:
		s.after = shutdownDelay
	case drain:
		s.lane = task.NodeID
	}
	return s
}

// perform carries out a decision. The engine is that of the task's node, or nil if the node was not healthy.
func (r *Rescheduler) perform(ctx context.Context, d decision, task store.Task, e *view.Engine) error {
	if d.ifGone {
		if gone, err := isGone(ctx, e, task.ContainerID); !gone {
			return err
		}
	}
	switch d.action {
	case recordStart:
		return r.mover.recordStart(task)
	case recordEnd:
		return r.records.recordEnd(task)
	case cancelStart:
		return r.records.update(task, r.records.markStopped)
	case drop:
		return r.records.drop(task)
	case dropIfRemoved:
		return r.records.dropIfRemoved(ctx, task, e)
	case explainExit:
		return r.fencing.explainExit(ctx, task, e)
	case confirmRecord:
		return r.records.confirmRecord(ctx, task, d.container)
	case updateRecord:
		return r.records.updateRecord(ctx, task, d.container.Engine)
	case start:
		return r.mover.start(ctx, task)
	case drain:
		return r.mover.move(ctx, task, planned, nil)
	case failOver:
		return r.mover.failOver(ctx, task)
	case recreate:
		return r.mover.recreate(ctx, task, e)
	case undoMove:
		return r.mover.undoMove(ctx, task, e)
	case discardDuplicate:
		return r.mover.discard(ctx, task, d.container)
	case promoteDuplicate:
		return r.mover.promote(task, d.container)
	case failOverToDuplicate:
		return r.fencing.withoutLease(task, func() error { return r.mover.promote(task, d.container) })
	}
	panic("no code to " + d.action)
}
