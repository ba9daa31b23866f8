package raftlog

import (
	"context"
	"slices"

	"github.com/hashicorp/raft"

	"github.com/shoal-cluster/shoal/internal/wire/fault"
)

// catchUpSlack is how many entries a manager may lack and still be given a vote.
const catchUpSlack = batchSize

// Member is a manager that shares the log.
type Member struct {
	ID string
	// Voter is false while it catches up.
	Voter bool
	// Silent is set if it did not answer the last heartbeat. Only the primary knows that.
	Silent bool
}

// Members returns the managers that share the log, as far as this one has heard.
func (l *Log) Members() (members []Member) {
	for _, server := range l.replica.servers() {
		beat := l.replica.contacts.of(server.ID)
		silent := l.Term() != nil && !beat.sent.IsZero() && !beat.answered
		members = append(members, Member{ID: string(server.ID), Voter: server.Suffrage == raft.Voter, Silent: silent})
	}
	return members
}

// IsManager reports whether the node with the given ID shares the log.
func (l *Log) IsManager(id string) bool {
	_, shares := l.replica.server(id)
	return shares
}

// NeedsPeers reports whether this manager needs the votes of others to be the primary.
func (l *Log) NeedsPeers() bool { return !l.replica.isSoleVoter() }

// Progress returns how much of the log this manager has applied, and whether it has a vote. A newcomer reports
// neither until it has caught up.
func (l *Log) Progress() (applied uint64, voter bool) {
	if l.Copying() {
		return 0, false
	}
	server, known := l.replica.server(l.ID())
	return l.replica.raft.AppliedIndex(), known && server.Suffrage == raft.Voter
}

// Advance takes another manager one step towards having a vote, given what its Progress and Blank return. It is sent
// the log first, and gets the vote once it has applied that. A voter that cannot be reached would count against the
// quorum, and with two managers the cluster could never take the vote back.
func (l *Log) Advance(ctx context.Context, id string, applied uint64, blank bool) error {
	r := l.replica
	server, known := r.server(id)
	caughtUp := applied > 0 && applied+catchUpSlack >= r.raft.AppliedIndex() && r.contacts.of(server.ID).answered
	switch {
	case !known:
		return l.callRaft(ctx, func() error {
			return r.raft.AddNonvoter(raft.ServerID(id), raft.ServerAddress(id), 0, 0).Error()
		})
	case blank:
		// Once the others have committed this, they hold every write that the lost folder had acknowledged.
		return l.callRaft(ctx, func() error { return r.raft.DemoteVoter(server.ID, 0, 0).Error() })
	case server.Suffrage != raft.Voter && caughtUp:
		return l.callRaft(ctx, func() error { return r.raft.AddVoter(server.ID, server.Address, 0, 0).Error() })
	}
	return nil
}

// RemoveMember stops sending a manager the log, and counting it towards the quorum.
func (l *Log) RemoveMember(ctx context.Context, id string) error {
	return l.callRaft(ctx, func() error { return l.replica.raft.RemoveServer(raft.ServerID(id), 0, 0).Error() })
}

// CheckQuorumWithout fails unless the managers that answer now would be a quorum without the given one.
func (l *Log) CheckQuorumWithout(ctx context.Context, id string) error {
	r := l.replica
	rest := r.votersBut(raft.ServerID(id))
	if len(rest) == 0 {
		return fault.Conflict("it is the only manager: add another first, with `shoal manage \"$(shoal token --manager)\"`")
	}
	others := slices.DeleteFunc(slices.Clone(rest), func(server raft.Server) bool { return server.ID == r.id })
	quorum, answering := len(rest)/2+1, len(rest)-len(others)
	answering += len(r.contacts.answering(ctx, others, quorum-answering))
	switch {
	case l.Term() == nil:
		return ErrNotPrimary
	case answering < quorum:
		return fault.Conflict("only %d of the other %d managers would answer, which is no quorum: "+
			"start or remove those that are down first", answering, len(rest))
	}
	return nil
}
