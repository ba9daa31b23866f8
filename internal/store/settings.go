package store

import (
	"context"
)

// Availability says whether a node is given containers.
type Availability string

// A paused node gets no new containers. A drained one also gives up those that can move.
const (
	Active  Availability = "active"
	Paused  Availability = "pause"
	Drained Availability = "drain"
)

// Settings are what operators have said of a node. Their map is shared: replace it, never edit it.
type Settings struct {
	NodeID       string            `json:"node"`
	Availability Availability      `json:"availability"`
	Labels       map[string]string `json:"labels,omitempty"`
	// Promoted asks for the node to be a manager of the overlay fabric.
	Promoted bool `json:"promoted,omitempty"`
	// Version rises with each change.
	Version uint64 `json:"version"`
}

// Settings returns a node's settings, or the defaults.
func (t NodeTable) Settings(nodeID string) Settings {
	settings := Settings{NodeID: nodeID, Availability: Active, Version: 1}
	t.read(func(st state) {
		if stored, ok := st.Settings[nodeID]; ok {
			settings = stored
		}
	})
	return settings
}

// PutSettings replaces a node's settings.
func (t NodeTable) PutSettings(ctx context.Context, settings Settings) error {
	return t.commit(ctx, "record the settings of node "+settings.NodeID, command{PutSettings: &settings})
}

// Removed reports whether an operator has removed the node or manager with the given ID.
func (t NodeTable) Removed(id string) (removed bool) {
	t.read(func(st state) { removed = st.Removed[id] })
	return removed
}

// BanNode removes a node or a manager, and keeps its key out for good.
func (t NodeTable) BanNode(ctx context.Context, id string) error {
	return t.commit(ctx, "remove node "+id, command{BanNode: &id})
}

func (s state) ban(id string) {
	s.Removed[id] = true
	s.Nodes.remove(id)
	delete(s.Settings, id)
	delete(s.Managers, id)
	s.Tasks.forgetLeftoversOn(id)
}
