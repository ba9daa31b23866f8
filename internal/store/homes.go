package store

import (
	"context"
	"maps"
	"slices"
	"time"
)

// Home says where a volume or a network lives, so that it is not made anew
// while its node is away. A container has one only while it moves, under its engine's ID.
// Putting one with no Nodes, Request or Move deletes the record.
// Its slice and its Move are shared: replace them, never edit them.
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
	// ID and Created are what the client was told when it sent Request. A volume has Created even without one.
	ID      string    `json:"id,omitempty"`
	Created time.Time `json:"created,omitzero"`

	// Move is set from before a copy is made until only one of the two is left.
	Move *Move `json:"move,omitempty"`

	// Fixed is set for a volume that a client has put on its node by name.
	Fixed bool `json:"fixed,omitempty" format:"2"`
	// Partial is set for a volume whose original was lost before this copy of it was verified.
	Partial bool `json:"partial,omitempty" format:"2"`
	// Constraints and Whitelists are the hard ones of the containers that have had a volume writable.
	Constraints []string `json:"constraints,omitempty" format:"2"`
	Whitelists  []string `json:"whitelists,omitempty" format:"2"`
}

// ContainerKind is the Kind of a container's Home.
const ContainerKind = "container"

// AbandonedKind is the Kind of the records that outlast a move which was given up, since an engine may make a copy long
// after it was asked to. Nodes has the move's target, and Created the time at which it was given up.
const AbandonedKind = "abandoned"

// AbandonedName returns the Name of such a record, from the Name of the move's own.
func AbandonedName(moveID, name string) string { return moveID + "/" + name }

// Move is the move of a volume or a container from one node to another. Those that move together share its ID.
type Move struct {
	// ID is in a label of the copy.
	ID string `json:"id"`
	// From and To are the IDs of the nodes.
	From string `json:"from"`
	To   string `json:"to"`
	// Digest is set once both nodes are known to have the same. It shows whether the original has changed since.
	Digest string `json:"digest,omitempty"`
	// Unconfirmed is set if its commit may be among the writes that a restore or a recovery lost.
	Unconfirmed bool `json:"doubted,omitempty"`
	// RestartPolicy is that of a container, encoded, if the original has to do without it meanwhile.
	RestartPolicy string `json:"restartPolicy,omitempty" format:"2"`
}

// Committed reports whether the name means the copy, and no longer the source.
func (m *Move) Committed() bool { return m != nil && m.Digest != "" }

// HiddenOn returns the ID of the node whose one is hidden from clients: the target's before the commit, and the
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

// HomesChange is one atomic change to several records. Its tasks are those whose containers it moves.
type HomesChange struct {
	Homes []Home `json:"homes"`
	Tasks []Task `json:"tasks,omitempty"`
}

// Change makes all of a change, or none of it. It needs format 2.
func (t HomeTable) Change(ctx context.Context, change HomesChange) error {
	return t.commit(ctx, "record the move", command{PutHomes: &change})
}

// Moves returns the records that have a Move, by its ID.
func (t HomeTable) Moves() map[string][]Home {
	moves := map[string][]Home{}
	t.read(func(st state) {
		for _, homes := range st.Homes {
			for _, home := range homes {
				if home.Move != nil {
					moves[home.Move.ID] = append(moves[home.Move.ID], home)
				}
			}
		}
	})
	return moves
}

// Abandoned reports whether the move of a volume or a container was given up not long ago.
func (t HomeTable) Abandoned(moveID, name string) bool {
	return len(t.Get(AbandonedKind, AbandonedName(moveID, name)).Nodes) > 0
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
