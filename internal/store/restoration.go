package store

import (
	"crypto/rand"
	"time"
)

// Restoration describes the last time that the store may have lost its latest writes, to a
// restore or to a recovery from one of several managers.
type Restoration struct {
	// AsOf is when the backup was taken, or when the surviving manager got its last write. The
	// store knows nothing of the time between then and At. It is zero if that is unknown.
	AsOf time.Time `json:"asOf,omitzero"`
	// At is when the store was rebuilt, and tells one restoration from another.
	At time.Time `json:"at,omitzero"`
	// Rotation names the join token of the time of AsOf, which the restoration has voided.
	Rotation string `json:"rotation,omitempty"`
}

// Restored returns the last restoration, if there has been one.
func (s *Store) Restored() (restoration Restoration, ok bool) {
	s.machine.read(func(st state) { restoration = *st.Restoration })
	return restoration, !restoration.At.IsZero()
}

// markRestored puts in doubt whatever a write after asOf may have taken away.
func (s state) markRestored(asOf time.Time) {
	*s.Restoration = Restoration{AsOf: asOf.UTC(), At: time.Now().UTC(), Rotation: s.Access.Rotation}
	s.Homes.markUnrecorded(s.Nodes.list())
	s.Access.Rotation = rand.Text()
	for serial, grant := range s.Access.Grants {
		grant.Suspended = true
		s.Access.Grants[serial] = grant
	}
}
