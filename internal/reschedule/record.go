package reschedule

import (
	"reflect"

	"github.com/shoal-cluster/shoal/internal/store"
)

// change writes what edit makes of a ward's present record, unless the ward has been
// dropped or has become another container since it was read. Edit may return nil.
func (w *Warden) change(read store.Ward, edit func(store.Ward) *store.WardChange) (written bool, err error) {
	w.records.Lock(read.SwarmID)
	defer func() { _ = w.records.Unlock(read.SwarmID) }() // fails only for a key that is not locked
	ward, ok := w.Store.Ward(read.SwarmID)
	if !ok || ward.ContainerID != read.ContainerID {
		return false, nil
	}
	change := edit(ward)
	if change == nil {
		return false, nil
	}
	err = w.Store.ChangeWards(w.term, *change)
	if change.PutLeftover != nil {
		w.Cluster.LeftoversChanged()
	}
	return err == nil, err
}

func (w *Warden) update(read store.Ward, edit func(*store.Ward)) error {
	_, err := w.change(read, func(was store.Ward) *store.WardChange {
		is := was
		if edit(&is); reflect.DeepEqual(is, was) {
			return nil
		}
		return &store.WardChange{Put: &is}
	})
	return err
}

func (w *Warden) drop(read store.Ward) error {
	_, err := w.change(read, func(store.Ward) *store.WardChange { return &store.WardChange{Drop: read.SwarmID} })
	w.spareTrouble.Delete(read.SwarmID)
	w.refusedStart.Delete(read.SwarmID)
	return err
}

func leftoverOf(ward store.Ward, kind moveKind) *store.Leftover {
	return &store.Leftover{ContainerID: ward.ContainerID, NodeID: ward.NodeID, SwarmID: ward.SwarmID, Name: ward.Name, Planned: kind == planned}
}
