package store

import (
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

// Nodes returns every registered node, ordered by ID.
func (s *Store) Nodes() (nodes []Node) {
	s.machine.read(func(st state) { nodes = st.Nodes.list() })
	return nodes
}

// NodeCount returns how many nodes are registered.
func (s *Store) NodeCount() (count int) {
	s.machine.read(func(st state) { count = len(st.Nodes.byID) })
	return count
}

// NodesChanged returns a channel that closes when a node or its settings next change.
func (s *Store) NodesChanged() <-chan struct{} { return s.machine.nodeChanges.next() }

// Node returns the node with the given ID.
func (s *Store) Node(id string) (node Node, ok bool) {
	s.machine.read(func(st state) { node, ok = st.Nodes.byID[id] })
	return node, ok
}

// RegisterNode records a node and returns it as recorded. Its name is a wish:
// if that is another node's name or ID, a known node keeps the name it has,
// and a new one gets the wish with a suffix derived from its ID. Nothing is
// written when nothing changes.
func (s *Store) RegisterNode(ctx context.Context, wish Node) (Node, error) {
	if wish.ID == "" {
		return Node{}, errors.New("register node: it has no ID")
	}
	var known, settled Node
	s.machine.read(func(st state) { known, settled = st.Nodes.byID[wish.ID], st.Nodes.settle(wish) })
	if settled == known {
		return known, nil
	}

	// The log carries the wish, so that its order decides between rivals for a name.
	if err := s.commit(ctx, command{RegisterNode: &wish}); err != nil {
		return Node{}, fmt.Errorf("register node %s: %w", wish.ID, err)
	}
	node, ok := s.Node(wish.ID)
	if !ok {
		return Node{}, fmt.Errorf("register node %s: it was removed meanwhile", wish.ID)
	}
	return node, nil
}

// RemoveNode forgets a node and frees its name. An unknown ID is no error.
func (s *Store) RemoveNode(ctx context.Context, id string) error {
	if _, ok := s.Node(id); !ok {
		return nil
	}
	if err := s.commit(ctx, command{RemoveNode: &id}); err != nil {
		return fmt.Errorf("remove node %s: %w", id, err)
	}
	return nil
}

type nodeTable struct {
	byID     map[string]Node
	idByName map[string]string
}

func newNodeTable() *nodeTable {
	return &nodeTable{byID: map[string]Node{}, idByName: map[string]string{}}
}

// settle returns node under the name that it can have.
func (t *nodeTable) settle(node Node) Node {
	if t.available(node.Name, node.ID) {
		return node
	}
	if known, ok := t.byID[node.ID]; ok {
		node.Name = known.Name
		return node
	}
	wish := node.Name
	if wish == "" {
		wish = "node"
	}
	for sum := sha256.Sum256([]byte(node.ID)); ; sum = sha256.Sum256(sum[:]) {
		if node.Name = fmt.Sprintf("%s-%x", wish, sum[:2]); t.available(node.Name, node.ID) {
			return node
		}
	}
}

// available reports whether name could mean no node but the one with id.
func (t *nodeTable) available(name, id string) bool {
	if holder, held := t.idByName[name]; held {
		return holder == id
	}
	_, isID := t.byID[name]
	return name != "" && (!isID || name == id)
}

func (t *nodeTable) put(node Node) {
	t.remove(node.ID)
	t.byID[node.ID] = node
	t.idByName[node.Name] = node.ID
}

func (t *nodeTable) remove(id string) {
	delete(t.idByName, t.byID[id].Name)
	delete(t.byID, id)
}

func (t *nodeTable) list() []Node {
	nodes := slices.AppendSeq(make([]Node, 0, len(t.byID)), maps.Values(t.byID))
	slices.SortFunc(nodes, func(a, b Node) int { return strings.Compare(a.ID, b.ID) })
	return nodes
}

func (t *nodeTable) MarshalJSON() ([]byte, error) {
	return json.Marshal(t.list())
}

func (t *nodeTable) UnmarshalJSON(data []byte) error {
	var nodes []Node
	if err := decodeStrictly(data, &nodes); err != nil {
		return err
	}
	for _, node := range nodes {
		t.put(node)
	}
	return nil
}
