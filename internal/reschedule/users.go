package reschedule

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"time"

	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/store/raftlog"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/fanout"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
)

// This file has what users ask of the rescheduler, as opposed to what it does by itself in rounds.

const (
	// evictTimeout keeps a node that misbehaves from holding up its own removal.
	evictTimeout        = 10 * time.Second
	concurrentEvictions = 32
)

// Register records a new task whose container is c. It returns what the container's user should be warned of.
func (r *Rescheduler) Register(ctx context.Context, task store.Task, c *view.Container) ([]string, error) {
	task = r.withContainer(task, c)
	if err := r.store.Tasks.Change(r.term, store.TaskChange{Put: &task}); err != nil {
		return nil, err
	}
	r.Wake()
	if task.PinReason != "" {
		return []string{fmt.Sprintf("container %s will not be rescheduled: %s", task.Name, task.PinReason)}, nil
	}
	return r.backups.ensureFirst(ctx, task), nil
}

// Problem says why a task is not where it should be, or is not as safe as it should be. It returns "" if all is well.
// The rescheduler may be nil.
func (r *Rescheduler) Problem(task store.Task) string {
	if r == nil {
		return "there is no primary manager"
	}
	stored, _ := r.backups.problems.Load(task.SwarmID)
	noBackup, _ := stored.(string)
	return cmp.Or(r.runner.problem(task.SwarmID), noBackup)
}

// Movable reports whether a task's node is healthy, and the task can leave it without any other container.
func (r *Rescheduler) Movable(task store.Task) bool {
	e := r.healthy(task.NodeID)
	if e == nil || task.PinReason != "" || task.Starting || len(task.Needs) > 0 {
		return false
	}
	c := e.Mirror.Container(task.ContainerID)
	return c != nil && c.State.Running() == task.Running && len(r.dependentsOf(c)) == 0
}

// Move moves a container from a healthy node to target, and returns the replacement once that runs. A move that has
// begun is finished even if ctx ends.
func (r *Rescheduler) Move(ctx context.Context, swarmID string, target *view.Engine) (*view.Container, error) {
	err := r.runner.run(ctx, swarmID, func() error {
		task, _ := r.store.Tasks.Get(swarmID)
		if !r.Movable(task) {
			return fault.Conflict("it has changed since the plan was made")
		}
		return r.mover.move(r.term, task, planned, target)
	})
	if err != nil {
		return nil, err
	}
	task, _ := r.store.Tasks.Get(swarmID)
	return target.Mirror.Container(task.ContainerID), nil
}

// Abandon drops a task whose container no engine has. It waits for any attempt to move the task.
func (r *Rescheduler) Abandon(ctx context.Context, task store.Task) error {
	return r.runner.run(ctx, task.SwarmID, func() error {
		if err := r.checkNotMoved(task); err != nil {
			return err
		}
		return r.records.drop(task)
	})
}

// Exclude keeps the rescheduler from a container's task, if it has one, while something else moves the container. The
// rescheduler may be nil.
func (r *Rescheduler) Exclude(ctx context.Context, c *view.Container) (release func(), err error) {
	if r == nil {
		return nil, raftlog.ErrNotPrimary
	}
	task, isTask := r.store.Tasks.ByContainer(c.ID)
	if !isTask {
		return func() {}, r.checkNotReplaced(c)
	}
	if release, err = r.runner.take(ctx, task.SwarmID); err != nil {
		return nil, err
	}
	if err := r.claim(task); err != nil {
		release()
		return nil, err
	}
	return release, nil
}

// ErrMoved marks a change to a container whose task has got another meanwhile.
var ErrMoved = errors.New("the task has moved")

// checkNotReplaced fails for a container that was replaced just after it was looked up. The next lookup finds its
// replacement.
func (r *Rescheduler) checkNotReplaced(c *view.Container) error {
	if !r.store.Tasks.IsReplaced(c.ID) {
		return nil
	}
	r.cluster.ReplacedChanged()
	return fault.Also(fault.Conflict("container %s has just been moved: try again", c.Name), ErrMoved)
}

// checkNotMoved fails if a task has got another container since it was read.
func (r *Rescheduler) checkNotMoved(read store.Task) error {
	if now, ok := r.store.Tasks.Get(read.SwarmID); ok && now.ContainerID != read.ContainerID {
		return fault.Also(fault.Conflict("container %s has just been moved to node %s: try again",
			now.Name, r.nodeName(now.NodeID)), ErrMoved)
	}
	return nil
}

// Evict prepares for the removal of a node that is still up. It stops the containers that will be replaced, because
// nobody could stop them afterwards. If the node is still there when release is called, they are started again. The
// rescheduler may be nil.
func (r *Rescheduler) Evict(nodeID string) (release func()) {
	if r == nil || r.healthy(nodeID) == nil {
		return func() {}
	}
	ctx, cancel := context.WithTimeout(r.term, evictTimeout)
	defer cancel()
	releases, err := fanout.Map(r.store.Tasks.OnNode(nodeID), concurrentEvictions, func(task store.Task) (func(), error) {
		release, err := r.runner.hold(ctx, task.SwarmID)
		if err != nil {
			return func() {}, err
		}
		return release, r.evict(ctx, task)
	})
	if err != nil {
		r.log.WithError(err).Warnf("Node %s has not stopped all of its reschedulable containers: stop them on its host",
			r.nodeName(nodeID))
	}
	return func() {
		for _, release := range releases {
			release()
		}
	}
}

func (r *Rescheduler) evict(ctx context.Context, task store.Task) error {
	c := r.containerOf(task)
	if c == nil || !c.State.Running() || task.PinReason != "" || len(r.cluster.OtherNodes(task)) == 0 {
		return nil
	}
	// The record asks for a new start, so that no manager mistakes this exit for a user's stop.
	err := r.records.update(task, func(task *store.Task) {
		task.Running, task.Starting, task.Since = true, true, later(time.Now(), c.State.StartedAt)
	})
	if err != nil {
		return err
	}
	wasRunning, err := stop(ctx, c.Engine, c.ID, url.Values{"t": {"1"}})
	if err == nil && !wasRunning {
		return r.records.recordEnd(task)
	}
	return err
}

// A UserChange is a user's call that changes a task's container, such as a start or a rename. The container is not
// moved while it lasts. A container that has no task gets a nil UserChange, whose methods do nothing.
type UserChange struct {
	r       *Rescheduler
	task    store.Task
	release func()
}

// BeginChange begins a user's change to c, once any move of it has ended. The rescheduler may be nil.
func (r *Rescheduler) BeginChange(ctx context.Context, c *view.Container) (*UserChange, error) {
	if r == nil {
		return nil, nil
	}
	task, ok := r.store.Tasks.ByContainer(c.ID)
	if !ok {
		return nil, r.checkNotReplaced(c)
	}
	release, err := r.runner.hold(ctx, task.SwarmID)
	if err != nil {
		return nil, err
	}
	if err := r.claim(task); err != nil {
		release()
		return nil, err
	}
	return &UserChange{r: r, task: task, release: release}, nil
}

// claim fails unless a task's container is still the one that was read, and is whole. A planned move that was cut
// short before the files were carried is undone, as it may be long before it can go on.
func (r *Rescheduler) claim(read store.Task) error {
	task, _ := r.store.Tasks.Get(read.SwarmID)
	replaced, original := r.originalOf(task)
	if replaced.Carried == store.CarriedPart || replaced.Carried == "" && original != nil {
		if _, _, err := r.mover.switchBack(task); err != nil {
			return err
		}
	}
	return r.checkNotMoved(read)
}

// End lets the container be moved again.
func (u *UserChange) End() {
	if u != nil {
		u.release()
	}
}

// BeforeStart must succeed before the container is started.
func (u *UserChange) BeforeStart(ctx context.Context) error {
	if u == nil {
		return nil
	}
	if u.task.Starting && u.task.Fenced && len(u.r.predecessors(u.task)) > 0 {
		return fault.Conflict("container %s is fenced, and its forerunner may still be running: "+
			"it will be started when that is safe", u.task.Name)
	}
	return u.r.fencing.leaseForStart(ctx, u.task)
}

// BeforeStop must succeed before the container is stopped. The stop is recorded first, so that no later failure can
// lead to a running replacement. If the stop fails, the next round finds the container running and records that.
func (u *UserChange) BeforeStop() error {
	return u.Record(func(task *store.Task) { u.r.records.markStopped(task) })
}

// Started records that the user has started the container. The argument is the container as it was before the start.
func (u *UserChange) Started(before *view.Container) error {
	return u.Record(func(task *store.Task) {
		task.Running, task.Starting = true, false
		if before.State.Ended() { // The view may not show the start yet.
			task.Since = endOf(before)
		}
		if c := before.Engine.Mirror.Container(before.ID); c != nil {
			task.Since = later(task.Since, c.State.StartedAt)
		}
	})
}

// Record edits the task to match what the user has done to the container.
func (u *UserChange) Record(edit func(*store.Task)) error {
	if u == nil {
		return nil
	}
	return u.r.records.update(u.task, func(task *store.Task) {
		edit(task)
		// The change may have pinned the container. That is recorded now, as the node may be gone by the next round.
		if c := u.r.containerOf(*task); c != nil && c.Engine.Healthy() {
			task.PinReason = u.r.pinReason(c)
		}
	})
}

// Removed records that the user has removed the container.
func (u *UserChange) Removed() error {
	if u == nil {
		return nil
	}
	return u.r.records.drop(u.task)
}
