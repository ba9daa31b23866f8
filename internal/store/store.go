// Package store keeps what the engines cannot: facts about the cluster that must outlive a manager. A write is on the
// disks of most managers before it returns, and a read comes from memory. Only the primary can write, and the reads
// of other managers may lag.
//
// A [Store] is a set of tables on top of a replicated log, which is package raftlog. A write appends a command to the
// log, and every manager applies that command to its own copy of the state.
//
// # Adding a table
//
// builders.go is a short example to copy.
//
//  1. Write a file with the record and an XxxTable type, whose methods call read and commit.
//  2. In state.go, give the rows a field in state, and each change a field in command and a case in apply.
//  3. Tag the new fields with their format, as [NewestFormat] describes.
//  4. Add the table to [Store], in this file.
package store

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/sirupsen/logrus"

	"github.com/shoal-cluster/shoal/internal/store/raftlog"
)

// Store is the tables, and the log that replicates them. All of it is safe for concurrent use.
type Store struct {
	// Raft says which manager is the primary, and whether it can write.
	Raft *raftlog.Log

	Access    AccessTable
	Builders  BuilderTable
	Fabric    FabricTable
	Homes     HomeTable
	HostPaths HostPathTable
	Managers  *ManagerTable
	Nodes     NodeTable
	Tags      TagTable
	Tasks     TaskTable

	table
}

func newStore(m *machine, log *raftlog.Log) *Store {
	t := table{machine: m, log: log}
	return &Store{
		Raft:      log,
		Access:    AccessTable{t},
		Builders:  BuilderTable{t},
		Fabric:    FabricTable{t},
		Homes:     HomeTable{t},
		HostPaths: HostPathTable{t},
		Managers:  &ManagerTable{table: t, members: log, reports: map[string]receivedReport{}},
		Nodes:     NodeTable{t},
		Tags:      TagTable{t},
		Tasks:     TaskTable{t},
		table:     t,
	}
}

// Open opens the store of a manager that has no peers.
func Open(ctx context.Context, dir, id string, log logrus.FieldLogger) (*Store, error) {
	return OpenShared(ctx, dir, id, raftlog.Peering{}, log)
}

// OpenShared opens the store in dir, or creates it there. The manager's id must be the same every time. For the only
// manager, it returns once all that was ever written can be read. One of several managers answers reads from its own
// copy of the log until it hears from the primary.
func OpenShared(ctx context.Context, dir, id string, peering raftlog.Peering, log logrus.FieldLogger) (*Store, error) {
	s, err := open(ctx, dir, raftlog.Config{ID: id, Peering: peering, Logger: log})
	if err != nil {
		return nil, fmt.Errorf("open the store in %s: %w", dir, err)
	}
	return s, nil
}

func open(ctx context.Context, dir string, config raftlog.Config) (*Store, error) {
	found, err := readOrCreate(dir, config)
	if err != nil {
		return nil, err
	}
	if err := markFormat(dir, *found.state.Format); err != nil {
		return nil, err
	}
	m := newMachine()
	m.preview = &found.state
	m.formatRose = func(format int) {
		if err := markFormat(dir, format); err != nil { // the next start tries again
			config.Logger.WithError(err).Error("Cannot mark the store's folder with its new format")
		}
	}
	log, err := found.Start(ctx, m, config)
	if err != nil {
		return nil, err
	}
	s := newStore(m, log)
	if log.Term() != nil && !log.NeedsPeers() {
		if err := s.Managers.RaiseFormat(ctx); err != nil {
			return nil, errors.Join(err, log.Close())
		}
	}
	return s, nil
}

// Close finishes the writes under way and releases the folder. Reads go on working. It may be called again.
func (s *Store) Close() error { return s.Raft.Close() }

// folder is a store on disk, with the state that all of its log adds up to.
type folder struct {
	*raftlog.Folder
	state state
}

// readFolder reads all of the store in dir, and writes nothing. It returns nil if there is no store.
func readFolder(dir string) (*folder, error) {
	format, err := readFormat(dir)
	if err != nil || format == 0 && !raftlog.Exists(dir) {
		return nil, err
	}
	m := newMachine()
	found, err := raftlog.Read(dir, m)
	return &folder{found, m.state}, err
}

func readOrCreate(dir string, config raftlog.Config) (*folder, error) {
	if found, err := readFolder(dir); found != nil || err != nil {
		return found, err
	}
	if err := raftlog.Create(dir, config); err != nil {
		return nil, err
	}
	return readFolder(dir)
}

// table is what every table is built on: the state to read, and the log to write to.
type table struct {
	machine *machine
	log     interface {
		Append(ctx context.Context, encode func() ([]byte, error)) error
	}
}

// read calls look under a lock, so look must not block or keep a map of the state.
func (t table) read(look func(state)) {
	t.machine.mu.RLock()
	defer t.machine.mu.RUnlock()
	look(*cmp.Or(t.machine.preview, &t.machine.state))
}

// commit returns once cmd is on disk and applied. Its error begins with action. After any error but
// [raftlog.ErrNotWritten], cmd may still take effect.
func (t table) commit(ctx context.Context, action string, cmd command) error {
	if err := t.append(ctx, cmd); err != nil {
		return fmt.Errorf("%s: %w", action, err)
	}
	return nil
}

func (t table) append(ctx context.Context, cmd command) error {
	return t.log.Append(ctx, func() ([]byte, error) {
		if err := checkReadable(cmd, t.Format()); err != nil {
			return nil, err
		}
		return json.Marshal(cmd)
	})
}
