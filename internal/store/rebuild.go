package store

import (
	"errors"
	"fmt"

	"github.com/hashicorp/raft"
	"github.com/sirupsen/logrus"
)

// Restore makes a store in dir, which holds none, with the dump's state and one manager.
func Restore(dir, serverID string, dump Dump, log logrus.FieldLogger) error {
	m, err := dump.load(serverID)
	if err == nil {
		err = rebuild(dir, raftConfig(serverID, log), m)
	}
	if err != nil {
		return fmt.Errorf("restore the store in %s: %w", dir, err)
	}
	return nil
}

// Recover makes the given manager the only one of the store in dir, which no manager may
// have open. All of its log then counts as committed. It may be repeated.
func Recover(dir, serverID string, log logrus.FieldLogger) error {
	_, err := readOffline(dir) // rebuild would found a store where there is none
	if err == nil {
		err = rebuild(dir, raftConfig(serverID, log), newMachine())
	}
	if err != nil {
		return fmt.Errorf("recover the store in %s: %w", dir, err)
	}
	return nil
}

// rebuild applies the log in dir to m, and replaces it with a snapshot that names one
// manager. With no log left, a manager that joins is sent that snapshot.
func rebuild(dir string, config *raft.Config, m *machine) (err error) {
	db, found, err := openFolder(dir, config)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	snapshots, err := openSnapshots(dir, config.Logger)
	if err != nil {
		return err
	}
	// Between snapshots of one index Raft goes by the clock, which may have been set back.
	if err := db.StoreLog(&raft.Log{Index: found.index + 1, Term: found.term, Type: raft.LogNoop}); err != nil {
		return err
	}
	_, transport := raft.NewInmemTransport(raft.ServerAddress(config.LocalID))
	return raft.RecoverCluster(config, rewound{m}, db, db, snapshots, transport, alone(config.LocalID))
}

// rewound is a machine that may lack the latest writes. Nothing else uses it meanwhile.
type rewound struct{ *machine }

// Snapshot is called once the log has been applied.
func (r rewound) Snapshot() (raft.FSMSnapshot, error) {
	r.state.Homes.doubtMoves()
	return r.machine.Snapshot()
}
