package store

import (
	"context"
	"maps"
	"slices"
	"time"
)

// Home says where a volume or a network lives, so that it is not made anew
// while its node is away. Putting one with no Nodes, Request or Move deletes the
// record. Its slice and its Move are shared: replace them, never edit them.
type Home struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
	// Nodes has the IDs of the nodes that have one of this name, in order.
	Nodes []string `json:"nodes,omitempty"`
	// SharedBy is the driver of a volume that is on all the nodes with that driver.
	// Nodes then has just enough of them to tell when it is gone.
	SharedBy string `json:"sharedBy,omitempty"`

	// Request is the create request of one that may yet be made on another node, as a cache volume always may.
	Request string `json:"request,omitempty"`
	// ID and Created are what the client was told when it sent Request.
	ID      string    `json:"id,omitempty"`
	Created time.Time `json:"created,omitzero"`

	// Move is set from before a volume's copy is made until only one of the two is left.
	Move *Move `json:"move,omitempty"`
}

// Move is the move of a volume from one node to another.
type Move struct {
	// ID is in a label of the copy, and in the names of the containers that carry it.
	ID string `json:"id"`
	// From and To are the IDs of the nodes.
	From string `json:"from"`
	To   string `json:"to"`
	// Digest is the digest of the files. It is set once both nodes are known to have the same.
	Digest string `json:"digest,omitempty"`
	// Unconfirmed is set if its commit may be among the writes that a restore or a recovery lost.
	Unconfirmed bool `json:"doubted,omitempty"`
}

// Committed reports whether the volume's name means the copy, and no longer the source.
func (m *Move) Committed() bool { return m != nil && m.Digest != "" }

// HiddenOn returns the ID of the node whose volume is hidden from clients: the target's before the commit, and the
// source's after it. It is empty for a Move that is nil or unconfirmed.
func (m *Move) HiddenOn() string {
	switch {
	case m == nil || m.Unconfirmed:
		return ""
	case m.Committed():
		return m.From
	}
	return m.To
}

// HomeTable holds where each volume and network lives.
type HomeTable struct{ table }

// Get returns a record, which is empty but for its kind and name if there is none.
func (t HomeTable) Get(kind, name string) (home Home) {
	t.read(func(st state) { home = st.Homes[kind][name] })
	home.Kind, home.Name = kind, name
	return home
}

// All returns every record of a kind, in no order.
func (t HomeTable) All(kind string) (homes []Home) {
	t.read(func(st state) { homes = slices.Collect(maps.Values(st.Homes[kind])) })
	return homes
}

// Put replaces a record.
func (t HomeTable) Put(ctx context.Context, home Home) error {
	return t.commit(ctx, "record "+home.Kind+" "+home.Name, command{PutHome: &home})
}

// unrecordedKind is the kind of the records that Unrecorded returns. Their names are the other kinds.
const unrecordedKind = "unrecorded"

// Unrecorded returns a record that lists the nodes which may have volumes, or networks, whose records a restore
// has lost. To take a node off the list, put the record back without it.
func (t HomeTable) Unrecorded(kind string) Home { return t.Get(unrecordedKind, kind) }

// homeRows is by kind, and then by name.
type homeRows map[string]map[string]Home

func (r homeRows) put(home Home) {
	if len(home.Nodes) == 0 && home.Request == "" && home.Move == nil {
		delete(r[home.Kind], home.Name)
		return
	}
	if r[home.Kind] == nil {
		r[home.Kind] = map[string]Home{}
	}
	r[home.Kind][home.Name] = home
}

func (r homeRows) markMovesUnconfirmed() {
	for _, homes := range r {
		for name, home := range homes {
			if home.Move != nil && !home.Move.Committed() {
				move := *home.Move
				move.Unconfirmed, home.Move = true, &move
				homes[name] = home
			}
		}
	}
}
