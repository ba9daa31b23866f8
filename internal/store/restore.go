package store

import (
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/shoal-cluster/shoal/internal/store/raftlog"
)

// Restoration describes the last time that the store may have lost its latest writes: it was restored from a backup,
// or recovered from one of several managers.
type Restoration struct {
	// AsOf is when the backup was taken, or when the surviving manager got its last write. The store knows nothing of
	// the time between then and At. It is zero if that time is unknown.
	AsOf time.Time `json:"asOf,omitzero"`
	// At is when the store was rebuilt. It tells one restoration from another.
	At time.Time `json:"at,omitzero"`
	// Rotation names the join token that was valid at AsOf. The restoration has revoked that token.
	Rotation string `json:"rotation,omitempty"`
}

// Restored returns the last restoration, if there has been one.
func (s *Store) Restored() (restoration Restoration, ok bool) {
	s.read(func(st state) { restoration = *st.Restoration })
	return restoration, !restoration.At.IsZero()
}

// Restore makes a store in dir, which must hold none. It has one manager, and the state of a dump that was taken at
// the given time.
func Restore(dir, id string, dump Dump, taken time.Time, log logrus.FieldLogger) (err error) {
	config, m := raftlog.Config{ID: id, Logger: log}, rebuilt{machine: newMachine(), mayLag: true, asOf: taken}
	var found *folder
	if m.state, err = dump.load(id); err == nil {
		found, err = readOrCreate(dir, config)
	}
	if err == nil {
		err = m.writeTo(dir, found, config)
	}
	if err != nil {
		return fmt.Errorf("restore the store in %s: %w", dir, err)
	}
	return nil
}

// Recover makes the given manager the only one of the store in dir, which no manager may have open. All of its log
// then counts as committed. It may be repeated.
func Recover(dir, id string, log logrus.FieldLogger) error {
	found, err := readJoined(dir)
	if err == nil {
		m := rebuilt{machine: newMachine(), mayLag: len(found.Members) > 1, asOf: found.Written}
		m.ranLast = found.OutlivedPrimary()
		err = m.writeTo(dir, found, raftlog.Config{ID: id, Logger: log})
	}
	if err != nil {
		return fmt.Errorf("recover the store in %s: %w", dir, err)
	}
	return nil
}

// rebuilt is the machine of a store that is being restored or recovered. Nothing else uses it meanwhile.
type rebuilt struct {
	*machine
	// mayLag is set if it may lack writes that were made after asOf. Only the log of a sole manager is sure to be whole.
	mayLag bool
	asOf   time.Time
	// ranLast is set if its manager ran for longer than the others, and so saw what became of the containers.
	ranLast bool
}

func (r rebuilt) writeTo(dir string, found *folder, config raftlog.Config) error {
	if err := markFormat(dir, NewestFormat); err != nil {
		return err
	}
	return found.Rebuild(r, config)
}

// Snapshot is called once the log has been applied. It first marks every record that a lost write may have changed.
func (r rebuilt) Snapshot() ([]byte, error) {
	s := r.state
	*s.Format = NewestFormat // no other manager is left to hold it back
	s.Homes.markMovesUnconfirmed()
	if r.mayLag {
		*s.Restoration = Restoration{AsOf: r.asOf.UTC(), At: time.Now().UTC(), Rotation: s.Access.Rotation}
		nodeIDs := slices.Sorted(maps.Keys(s.Nodes.byID))
		s.Homes.put(Home{Kind: unrecordedKind, Name: "volume", Nodes: nodeIDs})
		s.Homes.put(Home{Kind: unrecordedKind, Name: "network", Nodes: nodeIDs})
		s.Access.Rotation = rand.Text()
		s.Access.suspendGrants()
		if !r.ranLast {
			s.Tasks.markUnconfirmed()
		}
	}
	return r.machine.Snapshot()
}
