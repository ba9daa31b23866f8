package raftlog

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"

	"github.com/shoal-cluster/shoal/internal/store/datadir"
)

const (
	databaseFile = "raft.db"

	// lockTimeout lets a manager that is just exiting release the database.
	lockTimeout = time.Second
)

func databasePath(dir string) string { return filepath.Join(dir, databaseFile) }

// database holds Raft's log, its term and its vote.
type database interface {
	raft.LogStore
	raft.StableStore
	io.Closer
}

func openDatabase(path string, options bbolt.Options) (database, error) {
	options.Timeout = lockTimeout
	db, err := raftboltdb.New(raftboltdb.Options{Path: path, BoltOptions: &options})
	if err != nil {
		return nil, err
	}
	return checksummed{db}, nil
}

// readNumber returns zero for a key that has never been written.
func readNumber(db raft.StableStore, key string) (uint64, error) {
	number, err := db.GetUint64([]byte(key))
	if errors.Is(err, raftboltdb.ErrKeyNotFound) {
		return 0, nil
	}
	return number, err
}

// Create makes a log in dir whose only member is the configured manager, or with Join a newcomer's empty log.
// The database appears whole or not at all, so one that is later found empty or cut short is known to be damaged.
func Create(dir string, config Config) error {
	path := databasePath(dir)
	partial := path + ".new"
	if err := errors.Join(os.MkdirAll(dir, 0o700), os.RemoveAll(partial)); err != nil {
		return err
	}
	db, err := openDatabase(partial, bbolt.Options{})
	if err != nil {
		return err
	}
	if config.Join {
		err = db.SetUint64([]byte(newcomerKey), 1)
	} else {
		snapshots := raft.NewDiscardSnapshotStore()
		err = raft.BootstrapCluster(config.raft(), db, db, snapshots, config.noNetwork(), config.alone())
	}
	if err := errors.Join(err, db.Close()); err != nil {
		return err
	}
	if err := os.Rename(partial, path); err != nil {
		return err
	}
	return errors.Join(datadir.SyncFolder(dir), datadir.SyncFolder(filepath.Dir(dir)))
}

// checksummed keeps a checksum in each entry's extensions, since bbolt has none for its values.
type checksummed struct{ database }

func (c checksummed) StoreLog(entry *raft.Log) error { return c.StoreLogs([]*raft.Log{entry}) }

func (c checksummed) StoreLogs(entries []*raft.Log) error {
	sealed := make([]*raft.Log, len(entries))
	for i, entry := range entries {
		sealed[i] = new(*entry)
		sealed[i].Extensions = checksum(entry)
	}
	return c.database.StoreLogs(sealed)
}

func (c checksummed) GetLog(index uint64, entry *raft.Log) error {
	if err := c.database.GetLog(index, entry); err != nil {
		return err
	}
	if entry.Index != index || !bytes.Equal(entry.Extensions, checksum(entry)) {
		return errors.New("it fails its checksum")
	}
	entry.Extensions = nil
	return nil
}

func checksum(entry *raft.Log) []byte {
	sum := crc32.NewIEEE()
	fmt.Fprintln(sum, entry.Index, entry.Term, uint8(entry.Type))
	sum.Write(entry.Data)
	return sum.Sum(nil)
}
