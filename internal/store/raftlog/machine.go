package store

import "github.com/hashicorp/raft"

// A preview is the state that a manager's own log gave when it started. Raft applies the log
// again only once a primary says what is committed, and after a power cut there may be none
// for long. Reads come from the preview until then, so that a restart forgets nothing.
//
// Its last writes may never be committed. Their callers were told that they may have taken
// effect, and a primary never goes by a preview.
type preview struct {
	state state
	// index and term are those of its last command.
	index, term uint64
}

// preview returns nil if the log has no command that the snapshot lacks.
func (r *replay) preview() *preview {
	if r.lastCommand.Index == 0 {
		return nil
	}
	return &preview{r.machine.state, r.lastCommand.Index, r.lastCommand.Term}
}

// endPreview has reads come from what Raft has applied.
func (m *machine) endPreview() {
	if m.preview.Swap(nil) != nil {
		m.changes.announce()
		m.nodeChanges.announce()
	}
}

// endOverwrittenPreview ends a preview whose last command a primary has overwritten, and
// that applying the log may so never reach. Call it once the replica has caught up.
func (r *replica) endOverwrittenPreview() {
	var entry raft.Log
	if p := r.machine.preview.Load(); p != nil && (r.disk.GetLog(p.index, &entry) != nil || entry.Term != p.term) {
		r.machine.endPreview()
	}
}
