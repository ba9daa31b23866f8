package store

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

	// lockPatience lets a manager that is just exiting release the database.
	lockPatience = time.Second
)

// database holds Raft's log, its term and its vote.
type database interface {
	raft.LogStore
	raft.StableStore
	io.Closer
}

func openDatabase(path string, options bbolt.Options) (database, error) {
	options.Timeout = lockPatience
	db, err := raftboltdb.New(raftboltdb.Options{Path: path, BoltOptions: &options})
	if err != nil {
		return nil, err
	}
	return checksummed{db}, nil
}

// createDatabase makes a database that appears whole or not at all, so one that is empty
// or cut short is known to be damaged. Its log names the founder, or else it is a newcomer's.
func createDatabase(dir string, founder *raft.Config) error {
	path := filepath.Join(dir, databaseFile)
	partial := path + ".new"
	if err := errors.Join(os.MkdirAll(dir, 0o700), os.RemoveAll(partial)); err != nil {
		return err
	}
	db, err := openDatabase(partial, bbolt.Options{})
	if err != nil {
		return err
	}
	if founder != nil {
		_, transport := raft.NewInmemTransport(raft.ServerAddress(founder.LocalID))
		err = raft.BootstrapCluster(founder, db, db, raft.NewDiscardSnapshotStore(), transport, alone(founder.LocalID))
	} else {
		err = db.SetUint64([]byte(newcomerKey), 1)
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
