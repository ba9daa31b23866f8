package store

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/shoal-cluster/shoal/internal/store/identity"
)

// Grant lets the holder of one certificate use the API. A certificate without one opens nothing.
type Grant struct {
	Name string `json:"name"`
	// Serial is the certificate's serial number.
	Serial   string `json:"serial"`
	ReadOnly bool   `json:"readOnly,omitempty"`
	// Address is the HOST:PORT that the holder was told to dial.
	Address string    `json:"address"`
	Issued  time.Time `json:"issued"`
	Expires time.Time `json:"expires"`
	// Suspended is set by a restoration, which may have lost the grant's revocation.
	Suspended bool `json:"suspended,omitempty" format:"2"`
}

// accessTable is who may call the API from afar, and which machines may join.
type accessTable struct {
	Grants map[string]Grant `json:"grants"` // by serial number
	// Rotation names the present join token. It is empty for the first.
	Rotation string `json:"rotation,omitempty"`
	// Successions lead from the cluster's first secrets to its present ones, in order.
	Successions []identity.Succession `json:"successions,omitempty" format:"2"`
}

// Successions returns those that are known to be committed. Unlike other reads it never goes
// by a preview, because agents that have followed a succession cannot go back.
func (s *Store) Successions() []identity.Succession {
	s.machine.mu.RLock()
	defer s.machine.mu.RUnlock()
	return s.machine.state.Access.Successions
}

// AddSuccession replaces the cluster's secrets, and revokes every grant.
func (s *Store) AddSuccession(ctx context.Context, succession identity.Succession) error {
	if err := s.commit(ctx, command{AddSuccession: &succession}); err != nil {
		return fmt.Errorf("record the new secrets: %w", err)
	}
	return nil
}

func (t *accessTable) addSuccession(succession identity.Succession) {
	if !slices.ContainsFunc(t.Successions, func(s identity.Succession) bool { return s.Salt == succession.Salt }) {
		t.Successions = append(t.Successions, succession)
		clear(t.Grants)
	}
}

// Grant returns the grant of the certificate with the given serial number.
func (s *Store) Grant(serial string) (grant Grant, ok bool) {
	s.machine.read(func(st state) { grant, ok = st.Access.Grants[serial] })
	return grant, ok
}

// Grants returns all grants, expired ones too, ordered by name.
func (s *Store) Grants() (grants []Grant) {
	s.machine.read(func(st state) { grants = slices.Collect(maps.Values(st.Access.Grants)) })
	slices.SortFunc(grants, func(a, b Grant) int { return cmp.Or(cmp.Compare(a.Name, b.Name), a.Issued.Compare(b.Issued)) })
	return grants
}

// PutGrant records a grant.
func (s *Store) PutGrant(ctx context.Context, grant Grant) error {
	if err := s.commit(ctx, command{PutGrant: &grant}); err != nil {
		return fmt.Errorf("record context %s: %w", grant.Name, err)
	}
	return nil
}

// RevokeGrant removes a grant.
func (s *Store) RevokeGrant(ctx context.Context, grant Grant) error {
	if err := s.commit(ctx, command{RevokeGrant: &grant.Serial}); err != nil {
		return fmt.Errorf("revoke context %s: %w", grant.Name, err)
	}
	return nil
}

// Rotation returns the name of the present join token, which is empty for the first.
func (s *Store) Rotation() (rotation string) {
	s.machine.read(func(st state) { rotation = st.Access.Rotation })
	return rotation
}

// PutRotation makes another join token the present one.
func (s *Store) PutRotation(ctx context.Context, rotation string) error {
	if err := s.commit(ctx, command{PutRotation: &rotation}); err != nil {
		return fmt.Errorf("record the new token: %w", err)
	}
	return nil
}

// Rotation returns the name of the join token in a dump that has passed its check.
func (d Dump) Rotation() string {
	var tables struct{ Access accessTable }
	_ = json.Unmarshal(d.State, &tables) // as the check has
	return tables.Access.Rotation
}
