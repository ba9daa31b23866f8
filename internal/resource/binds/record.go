package binds

import (
	"context"
	"slices"

	"github.com/shoal-cluster/shoal/internal/agent/hostpath"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/fanout"
)

// recordsFormat is the first format of the store that has a table of paths.
const recordsFormat = 2

func (f *Finder) lookUp(name string) store.HostPath {
	record, _ := f.Records.Get(name)
	if record.Path == "" {
		record, _ = f.unsaved.Get(name)
	}
	return record
}

func (f *Finder) lookBelow(dir string) []store.HostPath {
	records := f.Records.Below(dir)
	for _, record := range f.unsaved.Values() {
		if record.Path != dir && hostpath.Within(record.Path, dir) {
			records = append(records, record)
		}
	}
	return records
}

// remember stores a record. It writes only if the record is new, has changed, or is about to expire.
func (f *Finder) remember(ctx context.Context, record store.HostPath) error {
	if f.Records.Format() < recordsFormat {
		f.unsaved.Add(record.Path, record)
		return nil
	}
	if stored, fading := f.Records.Get(record.Path); stored == record && !fading {
		return nil
	}
	f.unsaved.Remove(record.Path)
	return f.Records.Put(ctx, record)
}

// takeOver makes e the home of the paths that overlap a writer's path, before the writer starts.
func (h history) takeOver(ctx context.Context, e *view.Engine) error {
	// The writer was given a node that has the files of all the paths below.
	isUpToDate := func(r store.HostPath) bool { return r.Written && r.NodeID == e.ID }
	changed := slices.DeleteFunc(slices.Clone(h.below), isUpToDate)
	for i, record := range changed {
		changed[i] = store.HostPath{Path: record.Path, NodeID: e.ID, Filled: record.Filled, Written: true}
	}
	// A folder above moves only if e has a copy of it. That cannot be so if the path was already being written on e.
	for _, record := range h.above {
		home := h.Engines.ByID(record.NodeID)
		if home == e || h.record.Written && h.record.NodeID == e.ID {
			continue
		}
		use := Use{record.Path, Read}
		here := h.stateOn(ctx, e, use)
		counted := hostpath.State{Digest: record.Digest}
		if home != nil && !alike(here, counted, true) {
			counted = h.stateOn(ctx, home, use)
		}
		if alike(here, counted, true) {
			record.NodeID = e.ID
			changed = append(changed, record)
		}
	}
	return fanout.Each(changed, view.Concurrency, func(r store.HostPath) error { return h.remember(ctx, r) })
}

// afterUse returns what a path's record becomes when a container on e is given it.
func (f *Finder) afterUse(record store.HostPath, use Use, s *survey, e *view.Engine) store.HostPath {
	state := s.states[e]
	home := f.Engines.ByID(record.NodeID)
	atHome := s.states[home]
	recorded := hostpath.State{ID: record.ID, Digest: record.Digest}
	differs := !alike(state, atHome, true) && (atHome.Known || !alike(state, recorded, true))
	switch {
	case use.Access == Write:
		differs = !alike(state, atHome, false) && !alike(state, recorded, false)
	case !record.Filled && !record.Written: // The home was empty, so only files are a reason to move it.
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
	// The digest is stored only for files that have copies. Others may change all the time, and each change would be
	// a write to the store.
	if s.hasCopies(state) {
		record.Digest = state.Digest
	}
	if record.Written || record.Digest != state.Digest {
		record.Digest = 0
	}
	return record
}
