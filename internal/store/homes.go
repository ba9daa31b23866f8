package store

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"
)

// Home says where a volume or a network lives, so that it is not made anew
// while its node is away. One with no Nodes, Request or Move is no record at
// all. Its slice and its Move are shared: replace them, never edit them.
type Home struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
	// Nodes has the IDs of the nodes that have one of this name, in order.
	Nodes []string `json:"nodes,omitempty"`
	// SharedBy is the driver of a volume that is on all the nodes with that driver.
	// Nodes then has just enough of them to tell when it is gone.
	SharedBy string `json:"sharedBy,omitempty"`

	// Request is the create request of one that may yet be made on another node.
	Request string `json:"request,omitempty"`
	// ID and Created are what the client was told when it sent Request.
	ID      string    `json:"id,omitempty"`
	Created time.Time `json:"created,omitzero"`

	// Move is set from before a volume's copy is made until only one of the two is left.
	Move *Move `json:"move,omitempty"`
}

// Move is a volume's passage from one node to another.
type Move struct {
	// ID is in a label of the copy, and in the names of the containers that carry it.
	ID string `json:"id"`
	// From and To are the IDs of the nodes.
	From string `json:"from"`
	To   string `json:"to"`
	// Digest is that of the files, once both nodes are known to have the same.
	Digest string `json:"digest,omitempty"`
	// Doubted is set if its commit may be among the writes that a restore or a recovery lost.
	Doubted bool `json:"doubted,omitempty"`
}

// Committed reports whether the volume's name means the copy, and no longer the source.
func (m *Move) Committed() bool { return m != nil && m.Digest != "" }

// Spare returns the ID of the node whose volume the name does not mean. A nil or doubted
// Move has none.
func (m *Move) Spare() string {
	switch {
	case m == nil || m.Doubted:
		return ""
	case m.Committed():
		return m.From
	}
	return m.To
}

// Home returns a record, which is empty but for its kind and name if there is none.
func (s *Store) Home(kind, name string) (home Home) {
	s.machine.read(func(st state) { home = st.Homes[kind][name] })
	home.Kind, home.Name = kind, name
	return home
}

// Homes returns every record of a kind, in no order.
func (s *Store) Homes(kind string) (homes []Home) {
	s.machine.read(func(st state) { homes = slices.Collect(maps.Values(st.Homes[kind])) })
	return homes
}

// PutHome replaces a record.
func (s *Store) PutHome(ctx context.Context, home Home) error {
	if err := s.commit(ctx, command{PutHome: &home}); err != nil {
		return fmt.Errorf("record %s %s: %w", home.Kind, home.Name, err)
	}
	return nil
}

// unrecordedKind is the kind of the records that Unrecorded returns. Their names are the other kinds.
const unrecordedKind = "unrecorded"

// Unrecorded returns a record of the nodes that may have volumes, or networks, of which a restore
// has lost the records. A node is taken out of it with PutHome.
func (s *Store) Unrecorded(kind string) Home { return s.Home(unrecordedKind, kind) }

// homeTable is by kind, and then by name.
type homeTable map[string]map[string]Home

func (t homeTable) put(home Home) {
	if len(home.Nodes) == 0 && home.Request == "" && home.Move == nil {
		delete(t[home.Kind], home.Name)
		return
	}
	if t[home.Kind] == nil {
		t[home.Kind] = map[string]Home{}
	}
	t[home.Kind][home.Name] = home
}

func (t homeTable) markUnrecorded(nodes []Node) {
	var ids []string
	for _, node := range nodes {
		ids = append(ids, node.ID)
	}
	for _, kind := range []string{"volume", "network"} {
		t.put(Home{Kind: unrecordedKind, Name: kind, Nodes: ids})
	}
}

func (t homeTable) doubtMoves() {
	for _, homes := range t {
		for name, home := range homes {
			if home.Move != nil && !home.Move.Committed() {
				doubted := *home.Move
				doubted.Doubted, home.Move = true, &doubted
				homes[name] = home
			}
		}
	}
}
