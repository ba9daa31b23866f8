package reschedule

import (
	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/wire/label"
)

// twinsOf returns the containers on healthy nodes that have a ward's Swarm ID and name, and of
// which the store knows nothing: a primary stopped in the middle of a move, the store is from a
// backup, a node is back under a new key, or a node has made one up.
func (w *Warden) twinsOf(ward store.Ward) (twins []*engine.Container) {
	for _, c := range w.Containers.Labelled(label.SwarmID, ward.SwarmID) {
		if c.ID == ward.ContainerID || c.Name != ward.Name || !c.Engine.Healthy() || !c.Inspected() {
			continue
		}
		if _, covered := w.Store.WardIn(c.ID); !covered && !w.Store.IsLeftover(c.ID) {
			twins = append(twins, c)
		}
	}
	return twins
}

// settleTwin returns what decides between a ward and its twin, or nil if nothing can yet. Any
// node can report a twin, so it is the fate of the original that counts.
func (w *Warden) settleTwin(ward store.Ward, twin *engine.Container) func() error {
	discard := func() error { return w.discard(ward, twin) }
	allowed := w.Cluster.Allows(ward, twin.Engine)
	e := w.healthy(ward.NodeID)
	if e == nil {
		switch {
		case !allowed && ward.Doubted: // the node's labels may be newer than the backup
			return nil
		case !allowed:
			return discard
		case w.lossHeld(ward) != "":
			return nil
		case ward.Anchor != "" || twin.State.StartedAt.IsZero() && !ward.Doubted: // it may be half made
			return discard
		}
		return func() error { return w.succeedLost(ward, twin) }
	}
	switch own := e.Container(ward.ContainerID); {
	case ward.Doubted && allowed && ward.Anchor == "" && twin.Labels[label.Replaces] != "" && own != nil &&
		twin.Created.After(own.Created) && !twin.State.StartedAt.IsZero(): // it took over since the backup
		return func() error { return w.yieldTo(ward, twin) }
	case own != nil && own.Name == ward.Name, !allowed && ward.Starting:
		return discard
	case own != nil && !own.Superseded(), !allowed: // the ward gives up the name, and the twin may be all that is left
		return nil
	case own != nil:
		return func() error { return w.yieldTo(ward, twin) }
	}
	return w.ifGone(ward, e, func() error { return w.yieldTo(ward, twin) })
}

func (w *Warden) succeedLost(ward store.Ward, twin *engine.Container) error {
	restore, err := w.revokeLease(ward)
	if err != nil {
		return err
	}
	defer restore()
	return w.yieldTo(ward, twin)
}

func (w *Warden) yieldTo(ward store.Ward, twin *engine.Container) error {
	_, err := w.succeed(ward, twin, forced)
	return err
}

// discard makes a twin a leftover, unless it has never run and so has nothing to keep.
func (w *Warden) discard(ward store.Ward, twin *engine.Container) error {
	if twin.State.StartedAt.IsZero() {
		return remove(w.term, twin.Engine, twin.ID)
	}
	leftover := store.Leftover{ContainerID: twin.ID, NodeID: twin.Engine.ID, SwarmID: ward.SwarmID, Name: ward.Name}
	_, err := w.change(ward, func(store.Ward) *store.WardChange { return &store.WardChange{PutLeftover: &leftover} })
	return err
}
