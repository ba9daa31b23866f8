package reschedule

import (
	"cmp"
	"fmt"

	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/label"
)

// An action is one of the things that a round can do about a task.
type action string

const (
	// These change only the task's record.
	recordStart   action = "record that the container has started"
	recordEnd     action = "record that the container has finished or was stopped"
	cancelStart   action = "record that no start is due"
	explainExit   action = "find out whether the fence stopped the container"
	confirmRecord action = "record that the node's present engine has the container"
	updateRecord  action = "copy what the engine reports into the record"
	drop          action = "drop the task"
	dropIfRemoved action = "drop the task, unless its engine turns out to have been replaced"

	// These change which containers exist or run.
	start               action = "start the container"
	drain               action = "move the container off a healthy node"
	failOver            action = "replace a container that was lost"
	recreate            action = "create the container again on the same node"
	undoMove            action = "give up a replacement that has only some of its files"
	discardDuplicate    action = "get rid of a duplicate"
	promoteDuplicate    action = "make a duplicate the task's container"
	failOverToDuplicate action = "make a duplicate take the place of a container that was lost"
)

// A decision is what to do next about one task. The zero value means that nothing needs doing.
type decision struct {
	action action
	// container is the one that the action is about, for the actions that need it.
	container *view.Container
	// exclusive is set if the action must not overlap a user's change to the container.
	exclusive bool
	// ifGone is set if the engine must first confirm that it lacks the task's container, as the view may be behind.
	ifGone bool
	// blocked says why there is no action although one is needed. Users see it.
	blocked string
}

// unless returns d if there is no reason to wait, and otherwise a decision to wait for that reason.
func (d decision) unless(reason string) decision {
	if reason != "" {
		return decision{blocked: reason}
	}
	return d
}

// facts is what the primary knows about one task at one moment. A decision depends on nothing else.
type facts struct {
	task store.Task
	// run is what this manager knows of the latest run of the task's container.
	run LastRun
	// keepsHistory is whether the store keeps the task's Since and Installation.
	keepsHistory bool
	duplicates   []duplicate
	blockers

	// engine is that of the task's node, or nil if the node is not healthy.
	engine *view.Engine

	// These are set only while the node is healthy.
	nodeName     string
	installation string
	drained      bool
	container    *view.Container // nil if the view does not show it on the node
	outdated     bool            // the record differs from what the view shows of the container
	incomplete   bool            // the container was being given its original's files when that was cut short

	// These are set only while the node is not healthy.
	nodeRemoved bool
	elsewhere   *view.Container // the task's container, if another node that is healthy reports it
}

// A duplicate is a container that has a task's Swarm ID and name, but of which the store knows nothing. There are four
// causes: a primary stopped in the middle of a move, the store is from a backup, a node has come back under a new key,
// or a node is lying.
type duplicate struct {
	*view.Container
	allowed bool // the task's constraints allow its node
}

// blockers finds the reasons why a task must wait. Each method returns a sentence for users, or "" if there is no such
// reason. They are not fields of facts because some are costly, and most tasks need none.
type blockers interface {
	// lossBlocker says why the task cannot be taken from its node, which is not healthy.
	lossBlocker(store.Task) string
	// startBlocker says why the task's container cannot be started.
	startBlocker(store.Task) string
	// dependencyBlocker names a container that must move, and start, before the task does.
	dependencyBlocker(store.Task) string
	// dependentBlocker names a container that needs the given one beside it, and could not follow it.
	dependentBlocker(*view.Container) string
	// unconfirmedBlocker says why the task cannot be replaced while its record may be out of date.
	unconfirmedBlocker(store.Task) string
	// unreadBlocker names a node that has not been read, and so may have a replacement that the store lacks.
	unreadBlocker() string
}

// decide returns what to do next about the task. It does no I/O.
func (f facts) decide() decision {
	for _, dup := range f.duplicates {
		if d := f.decideDuplicate(dup); d.action != "" {
			d.container, d.exclusive = dup.Container, true
			return d
		}
	}
	switch {
	case f.engine == nil:
		return f.decideNodeDown()
	case f.container == nil || f.container.Superseded():
		return f.decideContainerGone()
	}
	return f.decideContainerPresent()
}

// decideContainerPresent is for a task whose node is healthy and has its container.
func (f facts) decideContainerPresent() decision {
	task, c := f.task, f.container
	switch {
	case f.incomplete:
		return decision{action: undoMove, exclusive: true}
	case isDone(task, f.run, f.keepsHistory):
		return decision{action: recordEnd, exclusive: true}
	case task.Unconfirmed && task.Starting && !c.HasStarted():
		// The record is from a backup, and a user may have called the start off since.
		return decision{action: cancelStart, exclusive: true}
	case isStartDue(task, c.State.StartedAt, f.keepsHistory):
		return decision{action: start, exclusive: true}.unless(f.startBlocker(task))
	case task.Starting:
		return decision{action: recordStart, exclusive: true}
	case task.Running && !c.State.Running():
		return decision{action: explainExit, exclusive: true}
	case task.Unconfirmed, f.keepsHistory && task.Installation != f.installation:
		return decision{action: confirmRecord, container: c, exclusive: task.Unconfirmed}
	case f.outdated:
		return decision{action: updateRecord, container: c, exclusive: c.State.Running() != task.Running}
	case f.drained && task.PinReason != "":
		return decision{blocked: task.PinReason}
	case f.drained:
		return decision{action: drain, exclusive: true}.unless(cmp.Or(f.dependentBlocker(c), f.dependencyBlocker(task)))
	}
	return decision{}
}

// decideContainerGone is for a task whose node is healthy, but lacks its container or has it only as a superseded one.
func (f facts) decideContainerGone() decision {
	task, superseded := f.task, f.container != nil
	if task.Unconfirmed || superseded {
		if reason := f.unreadBlocker(); reason != "" {
			return decision{blocked: reason}
		}
	}
	switch engineReplaced := isOtherInstallation(task, f.installation); {
	case superseded: // No node has the container that superseded it, so a user has removed that.
		return decision{action: drop}
	case engineReplaced && task.PinReason != "":
		const format = "it was lost when the engine of node %s was replaced, and %s; `docker rm %s` frees its name"
		return decision{blocked: fmt.Sprintf(format, f.nodeName, task.PinReason, task.Name)}
	case engineReplaced:
		return decision{action: failOver, ifGone: true, exclusive: true}.unless(f.dependencyBlocker(task))
	case task.Starting && !task.Unconfirmed:
		return decision{action: recreate, ifGone: true, exclusive: true}
	}
	return decision{action: dropIfRemoved, ifGone: true}
}

// decideNodeDown is for a task whose node is not healthy.
func (f facts) decideNodeDown() decision {
	task := f.task
	switch {
	case isDone(task, f.run, f.keepsHistory):
		return decision{action: recordEnd, exclusive: true}
	case task.PinReason != "" && f.nodeRemoved:
		return decision{action: drop}
	case task.PinReason != "": // This comes first, so that no other node can unpin the task by reporting its container.
		return decision{blocked: task.PinReason}
	case f.elsewhere != nil: // The node's agent lost its data folder, and has come back as a new node.
		return decision{action: updateRecord, container: f.elsewhere}.unless(f.lossBlocker(task))
	}
	reason := cmp.Or(f.lossBlocker(task), f.unconfirmedBlocker(task), f.dependencyBlocker(task))
	return decision{action: failOver, exclusive: true}.unless(reason)
}

// decideDuplicate chooses between the task's container and a duplicate, or returns no action if it is too early to
// tell. Any node can report a duplicate, so the choice depends on what has become of the original.
func (f facts) decideDuplicate(dup duplicate) decision {
	task, own, hasRun := f.task, f.container, dup.HasStarted()
	if f.engine == nil {
		switch {
		case !dup.allowed && task.Unconfirmed: // The node's labels may be newer than the backup.
			return decision{}
		case !dup.allowed:
			return decision{action: discardDuplicate}
		case f.lossBlocker(task) != "":
			return decision{}
		case task.PinReason != "" || !hasRun && !task.Unconfirmed: // One that has never run may be only half created.
			return decision{action: discardDuplicate}
		}
		return decision{action: failOverToDuplicate}
	}
	tookOver := own != nil && hasRun && isLaterCopy(dup.Container, own)
	switch {
	case task.Unconfirmed && tookOver && dup.allowed && task.PinReason == "": // The task has moved since the backup.
		return decision{action: promoteDuplicate}
	case own != nil && own.Name == task.Name, !dup.allowed && task.Starting:
		return decision{action: discardDuplicate}
	case own != nil && !own.Superseded(), !dup.allowed:
		// The task is about to give up the name, and the duplicate may be the only container left with it.
		return decision{}
	}
	return decision{action: promoteDuplicate, ifGone: own == nil}
}

// isLaterCopy reports whether c was made for a later move than own was. A copy that has a past shows the time at which
// the first one was created.
func isLaterCopy(c, own *view.Container) bool {
	if c.Past() != nil {
		return !own.Replaces(c)
	}
	return own.Past() == nil && c.Labels[label.Replaces] != "" && c.Created.After(own.Created)
}
