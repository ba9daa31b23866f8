package store

import (
	"cmp"
	"context"
	"encoding/json"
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

type accessRows struct {
	Grants map[string]Grant `json:"grants"` // by serial number
	// Rotation names the present join token. It is empty for the first.
	Rotation string `json:"rotation,omitempty"`
	// Successions lead from the cluster's first secrets to its present ones, in order.
	Successions []identity.Succession `json:"successions,omitempty" format:"2"`
}

// AccessTable holds who may call the API remotely, which join token is valid, and how the cluster's secrets
// have been replaced.
type AccessTable struct{ table }

// Successions returns the successions that are known to be committed. Unlike other reads it never uses
// the preview, because agents that have followed a succession cannot go back.
func (t AccessTable) Successions() []identity.Succession {
	t.machine.mu.RLock()
	defer t.machine.mu.RUnlock()
	return t.machine.state.Access.Successions
}

// AddSuccession replaces the cluster's secrets, and revokes every grant.
func (t AccessTable) AddSuccession(ctx context.Context, succession identity.Succession) error {
	return t.commit(ctx, "record the new secrets", command{AddSuccession: &succession})
}

func (r *accessRows) addSuccession(succession identity.Succession) {
	if !slices.ContainsFunc(r.Successions, func(s identity.Succession) bool { return s.Salt == succession.Salt }) {
		r.Successions = append(r.Successions, succession)
		clear(r.Grants)
	}
}

func (r *accessRows) suspendGrants() {
	for serial, grant := range r.Grants {
		grant.Suspended = true
		r.Grants[serial] = grant
	}
}

// Grant returns the grant of the certificate with the given serial number.
func (t AccessTable) Grant(serial string) (grant Grant, ok bool) {
	t.read(func(st state) { grant, ok = st.Access.Grants[serial] })
	return grant, ok
}

// Grants returns all grants, expired ones too, ordered by name.
func (t AccessTable) Grants() (grants []Grant) {
	t.read(func(st state) { grants = slices.Collect(maps.Values(st.Access.Grants)) })
	slices.SortFunc(grants, func(a, b Grant) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), a.Issued.Compare(b.Issued))
	})
	return grants
}

// PutGrant records a grant.
func (t AccessTable) PutGrant(ctx context.Context, grant Grant) error {
	return t.commit(ctx, "record context "+grant.Name, command{PutGrant: &grant})
}

// RevokeGrant removes a grant.
func (t AccessTable) RevokeGrant(ctx context.Context, grant Grant) error {
	return t.commit(ctx, "revoke context "+grant.Name, command{RevokeGrant: &grant.Serial})
}

// Rotation returns the name of the present join token, which is empty for the first.
func (t AccessTable) Rotation() (rotation string) {
	t.read(func(st state) { rotation = st.Access.Rotation })
	return rotation
}

// PutRotation makes another join token the present one.
func (t AccessTable) PutRotation(ctx context.Context, rotation string) error {
	return t.commit(ctx, "record the new token", command{PutRotation: &rotation})
}

// Rotation returns the name of the join token in a dump that has passed its check.
func (d Dump) Rotation() string {
	var tables struct{ Access accessRows }
	_ = json.Unmarshal(d.State, &tables) // Check has already decoded it
	return tables.Access.Rotation
}
