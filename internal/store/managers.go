package store

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/hashicorp/raft"

	"github.com/shoal-cluster/shoal/internal/wire/fault"
)

// Manager is one of the managers that share the store.
type Manager struct {
	ID, Name string
	// Voter is false while it catches up.
	Voter   bool
	Primary bool
	// Silent is set if it does not answer the primary. Only the primary knows.
	Silent bool
}

type managerName struct {
	ID   string `json:"id"`
	Name string `json:"name"`
}

// Managers returns the managers, ordered by name.
func (s *Store) Managers() (managers []Manager) {
	primary, _ := s.Primary()
	for _, server := range s.replica.servers() {
		m := Manager{ID: string(server.ID), Voter: server.Suffrage == raft.Voter, Silent: s.isSilent(server.ID)}
		m.Primary = m.ID == primary
		s.machine.read(func(st state) { m.Name = cmp.Or(st.Nodes.byID[m.ID].Name, st.Managers[m.ID], m.ID) })
		managers = append(managers, m)
	}
	slices.SortFunc(managers, func(a, b Manager) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID)) })
	return managers
}

func (s *Store) isSilent(id raft.ServerID) bool {
	beat := s.replica.contacts.of(id)
	return s.Term() != nil && !beat.sent.IsZero() && !beat.answered
}

// IsManager reports whether the node with the given ID shares the store.
func (s *Store) IsManager(id string) bool {
	_, shares := s.replica.server(id)
	return shares
}

// Dismissed reports whether a manager was removed, and is no longer needed for a quorum.
func (s *Store) Dismissed(id string) bool { return s.Removed(id) && !s.IsManager(id) }

// Accompanied reports whether a term as the primary takes the votes of other managers.
func (s *Store) Accompanied() bool { return !s.replica.isSoleVoter() }

// Progress returns how much of the log this manager has applied, and whether it has a vote.
// A newcomer has neither until it has caught up.
func (s *Store) Progress() (applied uint64, voter bool) {
	if s.Copying() {
		return 0, false
	}
	server, known := s.replica.server(s.ID())
	return s.replica.raft.AppliedIndex(), known && server.Suffrage == raft.Voter
}

// NameManager records what to call a manager that offers no engine.
func (s *Store) NameManager(ctx context.Context, id, name string) error {
	var known string
	s.machine.read(func(st state) { known = st.Managers[id] })
	if known == name {
		return nil
	}
	return s.commit(ctx, command{NameManager: &managerName{id, name}})
}

// CanSpare fails unless the managers that answer now would be a quorum without the given one.
func (s *Store) CanSpare(ctx context.Context, id string) error {
	r := s.replica
	rest := r.votersBut(raft.ServerID(id))
	if len(rest) == 0 {
		return fault.Conflict("it is the only manager: add another first, with `shoal manage \"$(shoal token --manager)\"`")
	}
	others := slices.DeleteFunc(slices.Clone(rest), func(server raft.Server) bool { return server.ID == r.id })
	quorum, answering := len(rest)/2+1, len(rest)-len(others)
	answering += len(r.contacts.answering(ctx, others, quorum-answering))
	switch {
	case s.Term() == nil:
		return ErrNotPrimary
	case answering < quorum:
		return fault.Conflict("only %d of the other %d managers would answer, which is no quorum: start or remove those that are down first", answering, len(rest))
	}
	return nil
}

// DismissRemoved takes the managers whose nodes were removed out of the log's quorum.
func (s *Store) DismissRemoved(ctx context.Context) error {
	for _, server := range s.replica.servers() {
		if !s.Removed(string(server.ID)) {
			continue
		}
		if err := s.callRaft(ctx, func() error { return s.replica.raft.RemoveServer(server.ID, 0, 0).Error() }); err != nil {
			return fmt.Errorf("dismiss manager %s: %w", server.ID, err)
		}
	}
	return nil
}
