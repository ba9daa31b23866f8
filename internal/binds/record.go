package binds

import (
	"context"
	"path"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/hostpath"
	"github.com/shoal-cluster/shoal/internal/store"
)

// recordsFormat is the first format of the store that has a table of paths.
const recordsFormat = 2

// record returns what is remembered of a path. One that has no record of its own belongs
// with the nearest folder above it that containers have written to.
func (f *Finder) record(name string) store.HostPath {
	for dir := name; dir != path.Dir(dir); dir = path.Dir(dir) {
		record, _ := f.Records.HostPath(dir)
		if record.Path == "" {
			record, _ = f.unsaved.Get(dir)
		}
		switch {
		case record.Path == name:
			return record
		case record.Written && record.ID == 0:
			return store.HostPath{Path: name, NodeID: record.NodeID, Written: true}
		}
	}
	return store.HostPath{}
}

// remember writes to the store only if the record is new, has changed or is about to be dropped.
func (f *Finder) remember(ctx context.Context, record store.HostPath) error {
	if f.Records.Format() < recordsFormat {
		f.unsaved.Add(record.Path, record)
		return nil
	}
	if stored, fading := f.Records.HostPath(record.Path); stored == record && !fading {
		return nil
	}
	return f.Records.PutHostPath(ctx, record)
}

// afterUse returns what a path's record becomes when a container on e is given it.
func (f *Finder) afterUse(record store.HostPath, use Use, s *survey, e *engine.Engine) store.HostPath {
	state := s.states[e]
	home := f.Engines.ByID(record.NodeID)
	atHome := s.states[home]
	recorded := hostpath.State{ID: record.ID, Digest: record.Digest}
	differs := !alike(state, atHome, true) && (atHome.Known || !alike(state, recorded, true))
	switch {
	case use.Access == Write:
		differs = !alike(state, atHome, false) && !alike(state, recorded, false)
	case !record.Filled && !record.Written: // the home was empty, so only files are worth a new record
		differs = mayHoldFiles(state)
	}
	if home == nil || atHome.Missing > 0 || home != e && differs {
		record = store.HostPath{Path: use.Path, NodeID: e.ID, Digest: state.Digest}
	}
	record.Filled = record.Filled || mayHoldFiles(state)
	record.Written = record.Written || use.Access == Write
	if isUncompared(state) || len(s.where(mayHoldFiles)) > 1 {
		record.Uniform = !record.Written && (isUncompared(state) || len(s.otherThan(e)) == 0)
	}

	if s.isShared(state) {
		record.ID = state.ID
	} else if record.ID != state.ID {
		record.ID = 0
	}
	// Files that one node has may change all the time, and each change would be a write to the store.
	switch {
	case record.Written:
		record.Digest = 0
	case s.hasCopies(state):
		record.Digest = state.Digest
	case record.Digest != state.Digest:
		record.Digest = 0
	}
	return record
}
