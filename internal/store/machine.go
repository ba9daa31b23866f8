package store

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/hashicorp/raft"
)

// machine is the raft.FSM: it turns the log into the state.
type machine struct {
	mu    sync.RWMutex // guards state and err
	state state
	err   error // from the first entry that could not be applied

	changes, nodeChanges broadcast
}

func newMachine() *machine { return &machine{state: newState()} }

func (m *machine) read(look func(state)) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	look(m.state)
}

// failure reports whether the state lacks part of the log.
func (m *machine) failure() error {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.err
}

// Apply returns an error or nil.
func (m *machine) Apply(entry *raft.Log) any {
	var cmd command
	err := json.Unmarshal(entry.Data, &cmd)
	defer m.changes.announce()
	if cmd.isAboutNodes() {
		defer m.nodeChanges.announce()
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	if err == nil {
		err = m.state.apply(cmd)
	}
	if err != nil && m.err == nil {
		m.err = fmt.Errorf("apply log entry %d: %w", entry.Index, err)
	}
	return err
}

func (m *machine) Snapshot() (raft.FSMSnapshot, error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	if m.err != nil {
		return nil, m.err // a snapshot would bury the entry for good
	}
	data, err := json.Marshal(m.state)
	return snapshot(data), err
}

func (m *machine) Restore(from io.ReadCloser) error {
	restored, err := decodeState(from)
	if err != nil {
		return fmt.Errorf("read snapshot: %w", err)
	}
	defer m.changes.announce()
	defer m.nodeChanges.announce()
	m.mu.Lock()
	defer m.mu.Unlock()
	m.state = restored
	return nil
}

// snapshot is an encoded state.
type snapshot []byte

func (s snapshot) Persist(sink raft.SnapshotSink) error {
	if _, err := sink.Write(s); err != nil {
		return errors.Join(err, sink.Cancel())
	}
	return sink.Close()
}

func (snapshot) Release() {}
