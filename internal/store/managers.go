package store

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/shoal-cluster/shoal/internal/store/raftlog"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
)

// reportLife is how long the primary believes a report. Managers repeat theirs far more often.
const reportLife = 5 * time.Second

// Manager is one of the managers that share the store.
type Manager struct {
	ID, Name string
	// Voter is false while it catches up.
	Voter   bool
	Primary bool
	// Silent is set if it does not answer the primary. Only the primary knows that.
	Silent bool
}

// Report is what a manager tells the primary about itself.
type Report struct {
	Name string
	// Format is the newest format that it reads.
	Format int
	// Applied is how much of the log it has applied.
	Applied uint64
	// Blank is set if it has started without a whole store, and has not been admitted since.
	Blank bool
	// DiskError says why it cannot write to its data folder, if it cannot.
	DiskError string
}

type receivedReport struct {
	Report
	at time.Time
}

type managerName struct {
	ID   string `json:"id"`
	Name string `json:"name"`
}

// ManagerTable decides which managers may share the store, and in what format. It stores only their names: the log
// keeps the list of its members itself.
type ManagerTable struct {
	table
	members *raftlog.Log

	adding sync.Mutex // keeps an older manager from being added while the format rises

	// Reports stay in memory, because older managers could not read them in the log, and because only a recent one
	// says what version runs on a manager now.
	mu      sync.Mutex // guards reports
	reports map[string]receivedReport
}

// All returns the managers, ordered by name.
func (t *ManagerTable) All() (managers []Manager) {
	primary, _ := t.members.Primary()
	for _, member := range t.members.Members() {
		m := Manager{ID: member.ID, Voter: member.Voter, Primary: member.ID == primary, Silent: member.Silent}
		t.read(func(st state) { m.Name = cmp.Or(st.Nodes.byID[m.ID].Name, st.Managers[m.ID], m.ID) })
		managers = append(managers, m)
	}
	slices.SortFunc(managers, func(a, b Manager) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID))
	})
	return managers
}

// PutName records what to call a manager that offers no engine.
func (t *ManagerTable) PutName(ctx context.Context, id, name string) error {
	var known string
	t.read(func(st state) { known = st.Managers[id] })
	if known == name {
		return nil
	}
	return t.append(ctx, command{NameManager: &managerName{id, name}})
}

// Report returns what a manager has recently told this one, or the zero value. A manager sends reports while it has
// no vote, reads a newer format than the store's, or has a failing disk.
func (t *ManagerTable) Report(id string) Report {
	t.mu.Lock()
	defer t.mu.Unlock()
	if last := t.reports[id]; time.Since(last.at) < reportLife {
		return last.Report
	}
	return Report{}
}

// HandleReport records another manager's report, and takes that manager one step towards having a vote.
func (t *ManagerTable) HandleReport(ctx context.Context, id string, report Report) error {
	if t.members.Term() == nil {
		return raftlog.ErrNotPrimary
	}
	if t.removed(id) {
		return fault.Forbidden("this manager is being removed from the cluster")
	}
	t.adding.Lock()
	defer t.adding.Unlock()
	if format := t.Format(); report.Format < format {
		return fault.Conflict("the cluster's store is in format %d, and this manager reads up to format %d: "+
			"upgrade Shoal here", format, report.Format)
	}
	t.mu.Lock()
	t.reports[id] = receivedReport{report, time.Now()}
	t.mu.Unlock()
	if err := t.PutName(ctx, id, report.Name); err != nil {
		return err
	}
	return t.members.Advance(ctx, id, report.Applied, report.Blank)
}

// RaiseFormat moves the store to the newest format that every manager has just reported. A manager that is down holds
// the format back, because it may return with an older Shoal.
func (t *ManagerTable) RaiseFormat(ctx context.Context) error {
	t.adding.Lock()
	defer t.adding.Unlock()
	common := NewestFormat
	for _, member := range t.members.Members() {
		if member.ID != t.members.ID() {
			common = min(common, t.Report(member.ID).Format)
		}
	}
	if common <= t.Format() {
		return nil
	}
	return t.append(ctx, command{RaiseFormat: &common})
}

// StepDownForDisk has a primary whose disk fails hand over, if the other managers can store writes without it. Raft
// does step down after a failed write, but then elects the same manager again for as long as its database has room
// for a vote.
func (t *ManagerTable) StepDownForDisk(ctx context.Context) error {
	return t.members.StepDownToQuorum(ctx, func(id string) bool { return t.Report(id).DiskError == "" })
}

// DismissRemoved takes the managers whose nodes were removed out of the log's quorum.
func (t *ManagerTable) DismissRemoved(ctx context.Context) error {
	for _, member := range t.members.Members() {
		if !t.removed(member.ID) {
			continue
		}
		if err := t.members.RemoveMember(ctx, member.ID); err != nil {
			return fmt.Errorf("dismiss manager %s: %w", member.ID, err)
		}
	}
	return nil
}

// Dismissed reports whether a manager was removed, and is no longer needed for a quorum.
func (t *ManagerTable) Dismissed(id string) bool { return t.removed(id) && !t.members.IsManager(id) }

func (t *ManagerTable) removed(id string) bool { return NodeTable{t.table}.Removed(id) }
