package raftlog

import (
	"errors"
	"fmt"
	"io"
	"sync/atomic"

	"github.com/hashicorp/raft"

	"github.com/shoal-cluster/shoal/internal/wire/pace"
)

// Machine is the state that the entries of the log build.
//
// After a restart, Raft applies entries only once a primary has said which are committed, and after a power cut there
// may be no primary for a long time. So that a restart forgets nothing, a machine starts by answering reads from a
// preview: the state that [Read] built from all of the local log. The last writes of a preview may never be
// committed. That is safe, because their callers were told that they may have taken effect, and because the preview
// ends before this manager acts as the primary.
type Machine interface {
	// Apply must depend on nothing but the state and the entry, because it runs again at every start.
	Apply(entry []byte) error
	// Snapshot encodes the state, and Restore replaces the state with an encoded one.
	Snapshot() ([]byte, error)
	Restore(snapshot []byte) error
	// EndPreview is called, perhaps repeatedly, once the applied state has caught up with the preview or superseded it.
	EndPreview()
}

// position names an entry of the log.
type position struct{ index, term uint64 }

// fsm adapts a Machine to raft.FSM.
type fsm struct {
	machine Machine
	changes pace.Broadcast
	failed  atomic.Pointer[error]    // from the first entry that could not be applied
	preview atomic.Pointer[position] // of the last command in the preview; nil if there is no preview
}

// Apply returns an error or nil.
func (f *fsm) Apply(entry *raft.Log) any {
	defer f.changes.Announce()
	err := f.machine.Apply(entry.Data)
	if err != nil {
		f.failed.CompareAndSwap(nil, new(fmt.Errorf("apply log entry %d: %w", entry.Index, err)))
	}
	if last := f.preview.Load(); last != nil && entry.Index >= last.index {
		f.endPreview()
	}
	return err
}

// failure returns an error if the machine lacks an entry of the log.
func (f *fsm) failure() error {
	if err := f.failed.Load(); err != nil {
		return *err
	}
	return nil
}

func (f *fsm) Snapshot() (raft.FSMSnapshot, error) {
	if err := f.failure(); err != nil {
		return nil, err // Raft would delete the entry that the snapshot lacks
	}
	data, err := f.machine.Snapshot()
	return snapshot(data), err
}

func (f *fsm) Restore(from io.ReadCloser) error {
	data, err := io.ReadAll(from)
	if err == nil {
		err = f.machine.Restore(data)
	}
	if err != nil {
		return fmt.Errorf("read snapshot: %w", err)
	}
	f.endPreview()
	f.changes.Announce()
	return nil
}

// beginPreview has the preview last until the given command is applied. A zero position means that the snapshot
// holds every command, so that no preview is needed.
func (f *fsm) beginPreview(lastCommand position) {
	f.preview.Store(&lastCommand)
	if lastCommand.index == 0 {
		f.endPreview()
	}
}

func (f *fsm) endPreview() {
	if f.preview.Load() != nil {
		f.machine.EndPreview()
		f.preview.Store(nil) // only now, so that no concurrent caller returns while the machine still previews
		f.changes.Announce()
	}
}

// endOverwrittenPreview ends a preview whose last command a primary has overwritten, since no command may ever be
// applied at that index. Call it once the replica has caught up.
func (f *fsm) endOverwrittenPreview(entries raft.LogStore) {
	var entry raft.Log
	if last := f.preview.Load(); last != nil && (entries.GetLog(last.index, &entry) != nil || entry.Term != last.term) {
		f.endPreview()
	}
}

// snapshot is an encoded state, as a raft.FSMSnapshot.
type snapshot []byte

func (s snapshot) Persist(sink raft.SnapshotSink) error {
	if _, err := sink.Write(s); err != nil {
		return errors.Join(err, sink.Cancel())
	}
	return sink.Close()
}

func (snapshot) Release() {}
