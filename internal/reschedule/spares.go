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

// keepSpares sees to it that each ward's image is on a second node, where it outlives the
// first. Copies get pruned, and their nodes fail too.
func (w *Warden) keepSpares() {
	for w.sleep(spareInterval) {
		_ = fanout.Each(w.Store.Wards(), concurrentSpares, func(ward store.Ward) error { return w.spare(w.term, ward) })
	}
}

func (w *Warden) spare(ctx context.Context, ward store.Ward) (err error) {
	if ward.Anchor == "" && w.healthy(ward.NodeID) != nil && !w.Images.HasSpare(ward.Image, ward.NodeID) {
		err = errNoRefuge
		if refuges := w.Cluster.Refuges(ward); len(refuges) > 0 {
			err = w.Images.MakeSpare(ctx, ward.Image, refuges)
		}
	}
	if err == nil {
		w.spareTrouble.Delete(ward.SwarmID)
	} else {
		w.spareTrouble.Store(ward.SwarmID, "its image is on no second node: "+err.Error())
	}
	return err
}
