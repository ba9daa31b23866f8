package reschedule

import (
	"context"
	"errors"
	"time"

	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/wire/fanout"
)

const (
	spareInterval    = 5 * time.Second
	concurrentSpares = 4
	// sparePatience is how long a create waits for the copy, which then goes on without it.
	sparePatience = 30 * time.Second
)

var errNoRefuge = errors.New("no other healthy node meets its constraints")

// keepSpares sees to it that each task's image is on a second node, where it outlives the
// first. Copies get pruned, and their nodes fail too.
func (w *Rescheduler) keepSpares() {
	for w.sleep(spareInterval) {
		_ = fanout.Each(w.Store.Tasks(), concurrentSpares, func(task store.Task) error { return w.spare(w.term, task) })
	}
}

func (w *Rescheduler) spare(ctx context.Context, task store.Task) (err error) {
	if task.Anchor == "" && w.healthy(task.NodeID) != nil && !w.Images.HasSpare(task.Image, task.NodeID) {
		err = errNoRefuge
		if refuges := w.Cluster.Refuges(task); len(refuges) > 0 {
			err = w.Images.MakeSpare(ctx, task.Image, refuges)
		}
	}
	if err == nil {
		w.spareTrouble.Delete(task.SwarmID)
	} else {
		w.spareTrouble.Store(task.SwarmID, "its image is on no second node: "+err.Error())
	}
	return err
}
