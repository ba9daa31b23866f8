package store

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
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"
)

// openFolder opens the database in dir for writing, once it has read all of the store and
// found it whole. Where there is no store it makes one: see createDatabase.
func openFolder(dir string, founder *raft.Config) (database, *replay, error) {
	found, err := readFolder(dir)
	if err == nil && found == nil {
		if err = createDatabase(dir, founder); err == nil {
			found, err = readFolder(dir)
		}
	}
	if err == nil {
		err = markFormat(dir, *found.machine.state.Format)
	}
	if err != nil {
		return nil, nil, err
	}
	db, err := openDatabase(filepath.Join(dir, databaseFile), bbolt.Options{})
	return db, found, err
}

// readFolder reads all of the store in dir, and writes nothing. It returns nil if there is none.
func readFolder(dir string) (*replay, error) {
	version, err := readFormat(dir)
	if err != nil {
		return nil, err
	}
	snapshots, err := readSnapshots(filepath.Join(dir, snapshotsFolder))
	if err != nil {
		return nil, err
	}
	path := filepath.Join(dir, databaseFile)
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) && version == 0 && len(snapshots) == 0 {
		return nil, nil
	}
	r := &replay{machine: newMachine()}
	return r, examine(func() error {
		lost := r.restore(snapshots)
		if err := r.applyFile(path); err != nil {
			return errors.Join(lost, fmt.Errorf("%s: %w", databaseFile, err))
		}
		if len(snapshots) > 0 && r.index < snapshots[0].index {
			return lost
		}
		return nil
	})
}

// replay rebuilds the state as Raft does at a start, but with nobody to ask what is committed.
type replay struct {
	machine     *machine
	index, term uint64   // of the last entry that it holds
	lastCommand raft.Log // zero if the snapshot has them all
	servers     []raft.Server
	written     time.Time // when the primary made the last entry, if the log still has that
	newcomer    bool
}

// restore loads the newest snapshot that is whole, and returns what is wrong with newer ones.
func (r *replay) restore(newestFirst []*snapshotFile) (lost error) {
	for _, file := range newestFirst {
		err := file.damage
		if err == nil {
			err = r.machine.Restore(io.NopCloser(bytes.NewReader(file.state)))
		}
		if err == nil {
			r.index, r.term, r.servers = file.index, file.term, file.meta.Configuration.Servers
			break
		}
		lost = errors.Join(lost, err)
	}
	return lost
}

func (r *replay) applyFile(path string) error {
	if err := checkPages(path); err != nil {
		return err
	}
	db, err := openDatabase(path, bbolt.Options{ReadOnly: true})
	if err != nil {
		return err
	}
	defer db.Close()
	first, errFirst := db.FirstIndex()
	last, errLast := db.LastIndex()
	term, errTerm := db.GetUint64([]byte(termKey))
	if errors.Is(errTerm, raftboltdb.ErrKeyNotFound) { // it has yet to join
		errTerm = nil
	}
	newcomer, errNew := isNewcomer(db)
	if err := errors.Join(errFirst, errLast, errTerm, errNew); err != nil {
		return err
	}
	r.newcomer = newcomer
	// Entries from before the snapshot are read too, since other managers may be sent them.
	for index := min(max(first, 1), r.index+1); index <= last; index++ {
		var entry raft.Log
		switch err := db.GetLog(index, &entry); {
		case errors.Is(err, raft.ErrLogNotFound) && index <= r.index: // a snapshot leaves a gap
		case err != nil:
			return fmt.Errorf("log entry %d: %w", index, err)
		case entry.Term > term:
			return fmt.Errorf("log entry %d is of a term that has not begun", index)
		case index > r.index:
			r.apply(&entry)
		}
		r.written = cmp.Or(entry.AppendedAt, r.written)
	}
	return nil
}

func (r *replay) apply(entry *raft.Log) {
	r.index, r.term = entry.Index, entry.Term
	switch entry.Type {
	case raft.LogCommand:
		r.machine.Apply(entry) // it remembers a failure
		r.lastCommand = *entry
	case raft.LogConfiguration:
		r.servers = raft.DecodeConfiguration(entry.Data).Servers
	}
}
