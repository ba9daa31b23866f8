package store

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Node is the lasting identity of a node.
type Node struct {
	ID   string `json:"id"`
	Name string `json:"name"` // unique in the cluster
	Addr string `json:"addr"` // where it was last seen
}

// NodeTable holds the nodes that have been admitted, and what operators have set for them.
type NodeTable struct{ table }

// All returns every registered node, ordered by ID.
func (t NodeTable) All() (nodes []Node) {
	t.read(func(st state) { nodes = st.Nodes.list() })
	return nodes
}

// Count returns how many nodes are registered.
func (t NodeTable) Count() (count int) {
	t.read(func(st state) { count = len(st.Nodes.byID) })
	return count
}

// Changed returns a channel that closes when a node or its settings next change.
func (t NodeTable) Changed() <-chan struct{} { return t.machine.nodesChanged.Next() }

// Get returns the node with the given ID.
func (t NodeTable) Get(id string) (node Node, ok bool) {
	t.read(func(st state) { node, ok = st.Nodes.byID[id] })
	return node, ok
}

// Register records a node and returns it as recorded. If the name that it asks for is another node's name
// or ID, a known node keeps the name that it has, and a new node gets a suffix derived from its ID. Nothing is written
// when nothing changes.
func (t NodeTable) Register(ctx context.Context, requested Node) (Node, error) {
	if requested.ID == "" {
		return Node{}, errors.New("register node: it has no ID")
	}
	var known, named Node
	t.read(func(st state) { known, named = st.Nodes.byID[requested.ID], st.Nodes.withFreeName(requested) })
	if named == known {
		return known, nil
	}

	// The command carries the requested name, so that the order of the log decides between nodes that want the same.
	if err := t.commit(ctx, "register node "+requested.ID, command{RegisterNode: &requested}); err != nil {
		return Node{}, err
	}
	node, ok := t.Get(requested.ID)
	if !ok {
		return Node{}, fmt.Errorf("register node %s: it was removed meanwhile", requested.ID)
	}
	return node, nil
}

// Seniority returns the place of a node in the order of admission, counted from 1.
func (t NodeTable) Seniority(nodeID string) (place int) {
	t.read(func(st state) { place = st.Seniority[nodeID] })
	return place
}

// Remove forgets a node and frees its name. An unknown ID is no error.
func (t NodeTable) Remove(ctx context.Context, id string) error {
	if _, ok := t.Get(id); !ok {
		return nil
	}
	return t.commit(ctx, "remove node "+id, command{RemoveNode: &id})
}

type nodeRows struct {
	byID     map[string]Node
	idByName map[string]string
}

func newNodeRows() *nodeRows {
	return &nodeRows{byID: map[string]Node{}, idByName: map[string]string{}}
}

// withFreeName returns node under the name that it asks for or, if that is taken, under one that is not.
func (r *nodeRows) withFreeName(node Node) Node {
	if r.available(node.Name, node.ID) {
		return node
	}
	if known, ok := r.byID[node.ID]; ok {
		node.Name = known.Name
		return node
	}
	base := cmp.Or(node.Name, "node")
	for sum := sha256.Sum256([]byte(node.ID)); ; sum = sha256.Sum256(sum[:]) {
		if node.Name = fmt.Sprintf("%s-%x", base, sum[:2]); r.available(node.Name, node.ID) {
			return node
		}
	}
}

// available reports whether name is neither the name nor the ID of a node other than the one with id.
func (r *nodeRows) available(name, id string) bool {
	if holder, held := r.idByName[name]; held {
		return holder == id
	}
	_, isID := r.byID[name]
	return name != "" && (!isID || name == id)
}

func (r *nodeRows) put(node Node) {
	r.remove(node.ID)
	r.byID[node.ID] = node
	r.idByName[node.Name] = node.ID
}

func (r *nodeRows) remove(id string) {
	delete(r.idByName, r.byID[id].Name)
	delete(r.byID, id)
}

func (r *nodeRows) list() []Node {
	nodes := slices.AppendSeq(make([]Node, 0, len(r.byID)), maps.Values(r.byID))
	slices.SortFunc(nodes, func(a, b Node) int { return strings.Compare(a.ID, b.ID) })
	return nodes
}

func (r *nodeRows) MarshalJSON() ([]byte, error) { return json.Marshal(r.list()) }

func (r *nodeRows) UnmarshalJSON(data []byte) error { return decodeRows(data, r.put) }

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

// Ban removes a node or a manager, and keeps its key out for good.
func (t NodeTable) Ban(ctx context.Context, id string) error {
	return t.commit(ctx, "remove node "+id, command{BanNode: &id})
}

func (s state) ban(id string) {
	s.Removed[id] = true
	s.Nodes.remove(id)
	delete(s.Settings, id)
	delete(s.Managers, id)
	maps.DeleteFunc(s.Tasks.replaced, func(_ string, old Replaced) bool { return old.NodeID == id })
}
