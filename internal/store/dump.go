package store

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/shoal-cluster/shoal/internal/store/raftlog"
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
func (s *Store) Dump(ctx context.Context) (dump Dump, err error) {
	term := s.Raft.Term()
	if term == nil {
		return dump, raftlog.ErrNotPrimary
	}
	if err := cmp.Or(s.Raft.Verify(ctx, term), s.Raft.Err()); err != nil {
		return dump, err
	}
	for _, member := range s.Raft.Members() {
		dump.Managers = append(dump.Managers, member.ID)
	}
	s.read(func(st state) {
		dump.Format = *st.Format
		dump.State, err = st.encode()
	})
	return dump, err
}

// ReadOffline dumps the store in dir, which no manager may have open, and leaves it as it is. The store of one manager
// among several may lag, and may end in writes that were never acknowledged.
func ReadOffline(dir string) (Dump, error) {
	found, err := readJoined(dir)
	if err != nil {
		return Dump{}, fmt.Errorf("read the store in %s: %w", dir, err)
	}
	dump := Dump{Format: *found.state.Format, Managers: found.Members}
	if len(found.Members) > 1 {
		dump.AsOf = found.Written
	}
	dump.State, err = found.state.encode()
	return dump, err
}

// readJoined reads the store in dir, and fails unless its manager has founded or joined a cluster.
func readJoined(dir string) (*folder, error) {
	found, err := readFolder(dir)
	if err != nil {
		return nil, err
	}
	if found == nil || !found.Joined() {
		return nil, errors.New("it is empty: no manager has run on it, or none that got to join the others")
	}
	return found, found.Err()
}

// ErrStranger marks a dump that does not list a manager. The dump is another cluster's, or was taken
// before that manager joined.
var ErrStranger = errors.New("this manager is not among those of the store")

// Check fails unless the given manager could run a cluster on the dump.
func (d Dump) Check(id string) error {
	_, err := d.load(id)
	return err
}

func (d Dump) load(id string) (state, error) {
	if err := checkFormat(d.Format); err != nil {
		return state{}, fmt.Errorf("read the state: %w", err)
	}
	st, err := decodeState(d.State)
	switch {
	case err != nil:
		err = fmt.Errorf("the state is damaged: %w", err)
	case st.Removed[id]:
		err = errors.New("this manager was removed from the cluster: use another")
	case !slices.Contains(d.Managers, id):
		err = ErrStranger
	}
	return st, err
}
