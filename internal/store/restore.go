package store

import (
	"errors"
	"fmt"
	"time"

	"github.com/hashicorp/raft"
	"github.com/sirupsen/logrus"
)

// Restore makes a store in dir, which holds none, with one manager and the state of a dump
// that was taken at the given time.
func Restore(dir, serverID string, dump Dump, taken time.Time, log logrus.FieldLogger) error {
	m, err := dump.load(serverID)
	if err == nil {
		err = rebuild(dir, raftConfig(serverID, log), rewound{machine: m, behind: true, asOf: taken})
	}
	if err != nil {
		return fmt.Errorf("restore the store in %s: %w", dir, err)
	}
	return nil
}

// Recover makes the given manager the only one of the store in dir, which no manager may
// have open. All of its log then counts as committed. It may be repeated.
func Recover(dir, serverID string, log logrus.FieldLogger) error {
	found, err := readJoined(dir) // rebuild would found a store where there is none
	if err == nil {
		err = rebuild(dir, raftConfig(serverID, log), rewound{machine: newMachine(), behind: len(found.servers) > 1, asOf: found.written})
	}
	if err != nil {
		return fmt.Errorf("recover the store in %s: %w", dir, err)
	}
	return nil
}

// rebuild applies the log in dir to m, and replaces it with a snapshot that names one
// manager. With no log left, a manager that joins is sent that snapshot.
func rebuild(dir string, config *raft.Config, m rewound) (err error) {
	db, found, err := openFolder(dir, config)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	snapshots, err := openSnapshots(dir, config.Logger)
	if err != nil {
		return err
	}
	if err := markFormat(dir, NewestFormat); err != nil {
		return err
	}
	m.ranLast = found.index > 0 && outlivedAt(db) == found.index
	// Between snapshots of one index Raft goes by the clock, which may have been set back.
	if err := db.StoreLog(&raft.Log{Index: found.index + 1, Term: found.term, Type: raft.LogNoop}); err != nil {
		return err
	}
	_, transport := raft.NewInmemTransport(raft.ServerAddress(config.LocalID))
	return raft.RecoverCluster(config, m, db, db, snapshots, transport, alone(config.LocalID))
}

// rewound is a machine that may lack the latest writes. Nothing else uses it meanwhile.
type rewound struct {
	*machine
	behind bool      // unset if it is the recovered store of an only manager
	asOf   time.Time // of the last write that it has
	// ranLast is set if its manager outlived the others, and so saw what became of their containers.
	ranLast bool
}

// Snapshot is called once the log has been applied.
func (r rewound) Snapshot() (raft.FSMSnapshot, error) {
	*r.state.Format = NewestFormat // no other manager is left to hold it back
	r.state.Homes.doubtMoves()
	if r.behind {
		r.state.markRestored(r.asOf)
	}
	if r.behind && !r.ranLast {
		r.state.Tasks.doubt()
	}
	return r.machine.Snapshot()
}
