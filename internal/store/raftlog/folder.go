package raftlog

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/hashicorp/raft"
	"go.etcd.io/bbolt"
)

// Folder is a log on disk that [Read] has found whole.
type Folder struct {
	// Members has the IDs of the managers that share the log.
	Members []string
	// Written is when the primary made the last entry. It is zero if a snapshot has replaced that entry.
	Written time.Time

	dir         string
	last        position
	lastCommand position // zero if the snapshot holds every command
	newcomer    bool
	outlivedAt  uint64 // see outlivedKey
	err         error
}

// Exists reports whether dir holds any part of a log. It says yes if it cannot tell, so that nothing is overwritten.
func Exists(dir string) bool {
	snapshots, errSnapshots := readSnapshots(filepath.Join(dir, snapshotsFolder))
	_, err := os.Stat(databasePath(dir))
	return !errors.Is(err, fs.ErrNotExist) || errSnapshots != nil || len(snapshots) > 0
}

// Read applies all of the log in dir to an empty machine, committed or not, and fails if any of it is damaged.
// It writes nothing.
func Read(dir string, machine Machine) (*Folder, error) {
	snapshots, err := readSnapshots(filepath.Join(dir, snapshotsFolder))
	if err != nil {
		return nil, err
	}
	f, state := &Folder{dir: dir}, &fsm{machine: machine}
	err = examine(func() error {
		lost := f.readSnapshot(snapshots, state)
		if err := f.readDatabase(state); err != nil {
			return errors.Join(lost, fmt.Errorf("%s: %w", databaseFile, err))
		}
		if len(snapshots) > 0 && f.last.index < snapshots[0].index {
			return lost // the entries do not make up for the damaged snapshot
		}
		return nil
	})
	f.err = state.failure()
	return f, err
}

// Err returns an error if Read could not apply an entry, as when a newer Shoal wrote it.
func (f *Folder) Err() error { return f.err }

// Joined reports whether the folder's manager has founded a cluster, or has caught up with one.
func (f *Folder) Joined() bool { return f.last.index > 0 && !f.newcomer }

// OutlivedPrimary reports whether the folder's manager was running when it lost its primary, and has had no entry
// since.
func (f *Folder) OutlivedPrimary() bool { return f.last.index > 0 && f.outlivedAt == f.last.index }

// readSnapshot restores the newest snapshot that is whole, and returns what is wrong with newer ones.
func (f *Folder) readSnapshot(newestFirst []*snapshotFile, state *fsm) (lost error) {
	for _, file := range newestFirst {
		err := file.damage
		if err == nil {
			err = state.Restore(io.NopCloser(bytes.NewReader(file.state)))
		}
		if err == nil {
			f.last, f.Members = file.position, memberIDs(file.meta.Configuration)
			break
		}
		lost = errors.Join(lost, err)
	}
	return lost
}

func (f *Folder) readDatabase(state *fsm) error {
	if err := checkPages(databasePath(f.dir)); err != nil {
		return err
	}
	db, err := openDatabase(databasePath(f.dir), bbolt.Options{ReadOnly: true})
	if err != nil {
		return err
	}
	defer db.Close()
	first, errFirst := db.FirstIndex()
	last, errLast := db.LastIndex()
	term, errTerm := readNumber(db, termKey)
	newcomer, errNewcomer := readNumber(db, newcomerKey)
	if err := errors.Join(errFirst, errLast, errTerm, errNewcomer); err != nil {
		return err
	}
	f.newcomer = newcomer == 1
	f.outlivedAt, _ = readNumber(db, outlivedKey) // without it, a recovery is only more careful

	// Entries from before the snapshot are checked too, since other managers may be sent them.
	for index := min(max(first, 1), f.last.index+1); index <= last; index++ {
		var entry raft.Log
		switch err := db.GetLog(index, &entry); {
		case errors.Is(err, raft.ErrLogNotFound) && index <= f.last.index: // a snapshot leaves a gap
		case err != nil:
			return fmt.Errorf("log entry %d: %w", index, err)
		case entry.Term > term:
			return fmt.Errorf("log entry %d is of a term that has not begun", index)
		case index > f.last.index:
			f.apply(&entry, state)
		}
		f.Written = cmp.Or(entry.AppendedAt, f.Written)
	}
	return nil
}

func (f *Folder) apply(entry *raft.Log, state *fsm) {
	f.last = position{entry.Index, entry.Term}
	switch entry.Type {
	case raft.LogCommand:
		state.Apply(entry) // which remembers a failure
		f.lastCommand = f.last
	case raft.LogConfiguration:
		f.Members = memberIDs(raft.DecodeConfiguration(entry.Data))
	}
}

func memberIDs(members raft.Configuration) (ids []string) {
	for _, server := range members.Servers {
		ids = append(ids, string(server.ID))
	}
	return ids
}

// Rebuild makes the configured manager the folder's only one. It applies all of the log to machine, and replaces the
// log with the machine's snapshot. With no entries left, a manager that joins later is sent that snapshot.
func (f *Folder) Rebuild(machine Machine, config Config) (err error) {
	db, err := openDatabase(databasePath(f.dir), bbolt.Options{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	settings := config.raft()
	snapshots, err := openSnapshots(f.dir, settings.Logger)
	if err != nil {
		return err
	}
	// Of two snapshots with one index, Raft takes the later by the clock, which may have been set back. This entry
	// gives the new snapshot a higher index.
	if err := db.StoreLog(&raft.Log{Index: f.last.index + 1, Term: f.last.term, Type: raft.LogNoop}); err != nil {
		return err
	}
	return raft.RecoverCluster(settings, &fsm{machine: machine}, db, db, snapshots, config.noNetwork(), config.alone())
}
