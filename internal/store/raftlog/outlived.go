package store

import "github.com/hashicorp/raft"

// outlivedKey holds the length of the log at which this manager lost its primary while it ran,
// or zero once it has found another.
const outlivedKey = "shoal-outlived"

// outlivedNoter returns an observer that keeps outlivedKey up to date, for Recover. It must be
// removed before Raft's shutdown, which forgets the primary too.
func outlivedNoter(db raft.StableStore) *raft.Observer {
	return raft.NewObserver(nil, false, func(o *raft.Observation) bool {
		if change, ok := o.Data.(raft.LeaderObservation); ok {
			var index uint64
			if change.LeaderID == "" {
				index = o.Raft.LastIndex()
			}
			if outlivedAt(db) != index {
				_ = db.SetUint64([]byte(outlivedKey), index) // without it, a recovery is more careful
			}
		}
		return false
	})
}

func outlivedAt(db raft.StableStore) uint64 {
	index, _ := db.GetUint64([]byte(outlivedKey)) // zero if there is none
	return index
}
