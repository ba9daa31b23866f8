package store

import (
	"context"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/shoal-cluster/shoal/internal/wire/fault"
)

const (
	// catchUpSlack is how many entries a manager may lack and still be given a vote.
	catchUpSlack = batchSize
	// reportLife is how long the primary goes by a report. Managers repeat theirs far more often.
	reportLife = 5 * time.Second
)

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

// reports has the last report of each manager. They are kept in memory, since older managers
// could not read them in the log, and since only a recent one says what runs there now.
type reports struct {
	mu   sync.Mutex
	last map[string]receivedReport
}

type receivedReport struct {
	Report
	at time.Time
}

func (r *reports) record(id string, report Report) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.last[id] = receivedReport{report, time.Now()}
}

// Report returns what a manager has lately told this one, or else the zero value. A manager
// reports while it has no vote, reads a newer format than the store's, or has a failing disk.
func (s *Store) Report(id string) Report {
	s.reports.mu.Lock()
	defer s.reports.mu.Unlock()
	if last := s.reports.last[id]; time.Since(last.at) < reportLife {
		return last.Report
	}
	return Report{}
}

// Enlist takes a manager one step towards having a vote. It gets the log first, and the
// vote once it reports having applied that: a voter that cannot be reached would count
// against the quorum, which for a second manager is to lose it for good.
func (s *Store) Enlist(ctx context.Context, id string, report Report) error {
	if s.Term() == nil {
		return ErrNotPrimary
	}
	if s.Removed(id) {
		return fault.Forbidden("this manager is being removed from the cluster")
	}
	s.enlisting.Lock()
	defer s.enlisting.Unlock()
	if format := s.Format(); report.Format < format {
		return fault.Conflict("the cluster's store is in format %d, and this manager reads up to format %d: upgrade Shoal here", format, report.Format)
	}
	s.reports.record(id, report)
	if err := s.NameManager(ctx, id, report.Name); err != nil {
		return err
	}
	r := s.replica
	server, known := r.server(id)
	caughtUp := report.Applied > 0 && report.Applied+catchUpSlack >= r.raft.AppliedIndex() && r.contacts.of(server.ID).answered
	switch {
	case !known:
		return s.callRaft(ctx, func() error { return r.raft.AddNonvoter(raft.ServerID(id), raft.ServerAddress(id), 0, 0).Error() })
	case report.Blank:
		// Once the others have committed this, they hold every write that the lost store had acknowledged.
		return s.callRaft(ctx, func() error { return r.raft.DemoteVoter(server.ID, 0, 0).Error() })
	case server.Suffrage != raft.Voter && caughtUp:
		return s.callRaft(ctx, func() error { return r.raft.AddVoter(server.ID, server.Address, 0, 0).Error() })
	}
	return nil
}
