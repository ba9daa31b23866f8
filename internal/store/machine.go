package store

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/raft"
)

// machine is the raft.FSM: it turns the log into the state.
type machine struct {
	mu    sync.RWMutex // guards state and err
	state state
	err   error // from the first entry that could not be applied

	preview atomic.Pointer[preview] // stands in for state while that has yet to catch up with it

	changes, nodeChanges broadcast
	// formatRose is called before anything of a newer format is applied.
	formatRose func(format int)
}

func newMachine() *machine { return &machine{state: newState(), formatRose: func(int) {}} }

func (m *machine) read(look func(state)) {
	if p := m.preview.Load(); p != nil {
		look(p.state)
		return
	}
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
	err := decodeStrictly(entry.Data, &cmd)
	if cmd.RaiseFormat != nil {
		m.formatRose(*cmd.RaiseFormat)
	}
	defer m.changes.announce()
	if cmd.isAboutNodes() {
		defer m.nodeChanges.announce()
	}
	if p := m.preview.Load(); p != nil && entry.Index >= p.index {
		defer m.endPreview()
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
	data, err := m.state.encode()
	if format := *m.state.Format; format > 1 {
		data = append(fmt.Appendln(nil, format), data...)
	}
	return snapshot(data), err
}

func (m *machine) Restore(from io.ReadCloser) error {
	restored, err := readSnapshot(from)
	if err != nil {
		return fmt.Errorf("read snapshot: %w", err)
	}
	m.formatRose(*restored.Format)
	defer m.changes.announce()
	defer m.nodeChanges.announce()
	m.mu.Lock()
	defer m.mu.Unlock()
	m.state = restored
	m.preview.Store(nil)
	return nil
}

// snapshot is an encoded state. From format 2 on, a line with the format comes first. That
// stops a Shoal of format 1, which would otherwise drop the tables that it does not know.
type snapshot []byte

func readSnapshot(from io.Reader) (state, error) {
	data, err := io.ReadAll(from)
	if err != nil {
		return state{}, err
	}
	line, rest, _ := bytes.Cut(data, []byte("\n"))
	if format, err := strconv.Atoi(string(line)); err == nil {
		if err := checkFormat(format); err != nil {
			return state{}, err
		}
		data = rest
	}
	return decodeState(data)
}

func (s snapshot) Persist(sink raft.SnapshotSink) error {
	if _, err := sink.Write(s); err != nil {
		return errors.Join(err, sink.Cancel())
	}
	return sink.Close()
}

func (snapshot) Release() {}
