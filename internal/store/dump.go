package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/raft"
)

// Dump is the whole state at one moment, without the log that led to it.
type Dump struct {
	Format int `json:"format"`
	// Managers has the IDs of those that shared the store.
	Managers []string        `json:"managers"`
	State    json.RawMessage `json:"state"`
	// AsOf is set if the dump is of a stopped manager that the others may have gone on without.
	// It is the time of that manager's last write.
	AsOf time.Time `json:"-"`
}

// Dump returns all that has been written. Only the primary can be sure to have that.
func (s *Store) Dump(ctx context.Context) (Dump, error) {
	term := s.Term()
	if term == nil {
		return Dump{}, ErrNotPrimary
	}
	if err := s.Verify(ctx, term); err != nil {
		return Dump{}, err
	}
	return s.machine.dump(s.replica.servers())
}

func (m *machine) dump(servers []raft.Server) (dump Dump, err error) {
	if err := m.failure(); err != nil {
		return dump, err
	}
	for _, server := range servers {
		dump.Managers = append(dump.Managers, string(server.ID))
	}
	m.read(func(st state) {
		dump.Format = *st.Format
		dump.State, err = st.encode()
	})
	return dump, err
}

// ErrStranger marks a dump that does not know a manager. It is another cluster's, or ends
// before that manager joined.
var ErrStranger = errors.New("this manager is not among those of the store")

// Check fails unless the given manager could run a cluster on the dump.
func (d Dump) Check(serverID string) error {
	_, err := d.load(serverID)
	return err
}

func (d Dump) load(serverID string) (*machine, error) {
	if err := checkFormat(d.Format); err != nil {
		return nil, fmt.Errorf("read the state: %w", err)
	}
	st, err := decodeState(d.State)
	switch {
	case err != nil:
		return nil, fmt.Errorf("the state is damaged: %w", err)
	case st.Removed[serverID]:
		return nil, errors.New("this manager was removed from the cluster: use another")
	case !slices.Contains(d.Managers, serverID):
		return nil, ErrStranger
	}
	m := newMachine()
	m.state = st
	return m, nil
}
