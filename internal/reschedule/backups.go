package reschedule

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/shoal-cluster/shoal/internal/resource/images"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/wire/fanout"
	"github.com/shoal-cluster/shoal/internal/wire/pace"
)

const (
	backupInterval    = 5 * time.Second
	concurrentBackups = 4
	// firstBackupTimeout is how long a create waits for its image to be copied. The copy carries on afterwards.
	firstBackupTimeout = 30 * time.Second
)

var errNoOtherNode = errors.New("no other healthy node meets its constraints")

// imageBackups keeps a copy of each task's image on a second node, so that the image survives the loss of the first.
type imageBackups struct {
	*base
	images   *images.Service
	problems *sync.Map // See records.backupProblems.
}

// run checks the copies again and again until ctx ends, because they get pruned, and their nodes fail too.
func (b *imageBackups) run(ctx context.Context) {
	for pace.Pause(ctx, backupInterval) {
		_ = fanout.Each(b.store.Tasks.All(), concurrentBackups, func(task store.Task) error { return b.ensure(ctx, task) })
	}
}

// ensure copies a task's image to a second node, unless one has it already or the task cannot move.
func (b *imageBackups) ensure(ctx context.Context, task store.Task) (err error) {
	if task.PinReason == "" && b.healthy(task.NodeID) != nil && !b.images.Catalog.HasOtherCopy(task.Image, task.NodeID) {
		err = errNoOtherNode
		if nodes := b.cluster.OtherNodes(task); len(nodes) > 0 {
			err = b.images.Provider.MakeBackupCopy(ctx, task.Image, nodes)
		}
	}
	if err == nil {
		b.problems.Delete(task.SwarmID)
	} else {
		b.problems.Store(task.SwarmID, "its image is on no second node: "+err.Error())
	}
	return err
}

// ensureFirst is ensure for a new task, whose user is waiting. It returns what that user should be warned of.
func (b *imageBackups) ensureFirst(ctx context.Context, task store.Task) (warnings []string) {
	ctx, cancel := context.WithTimeout(ctx, firstBackupTimeout)
	defer cancel()
	err := b.ensure(ctx, task)
	if err == nil && len(b.cluster.OtherNodes(task)) == 0 {
		err = errNoOtherNode // Another node has the image, but the task may not run there.
	}
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return []string{fmt.Sprintf("container %s cannot be rescheduled until its image has been copied "+
			"to a second node, which is under way", task.Name)}
	case err != nil:
		return []string{fmt.Sprintf("container %s cannot be rescheduled at present: %v", task.Name, err)}
	}
	return nil
}
