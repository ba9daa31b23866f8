package store

import (
	"context"
	"fmt"
)

// Fabric is the swarm that carries the overlay networks. Without an ID there is none yet.
// Its maps are shared: replace them, never edit them.
type Fabric struct {
	ID string `json:"id"`
	// Mark tells the swarms that this cluster founds from all others. It outlasts them.
	Mark string `json:"mark,omitempty"`
	// Borrowed is set if the engines had formed it already, so that its roles are not ours.
	Borrowed bool `json:"borrowed,omitempty"`
	// Members has the swarm's IDs for the nodes, by ours.
	Members map[string]string `json:"members,omitempty"`
	// Managers is the set of the nodes, by our IDs, that manage it.
	Managers map[string]bool `json:"managers,omitempty"`
	// Leader is the one of them that led it when the primary last looked, if any.
	Leader string `json:"leader,omitempty"`
}

// Fabric returns the record of the fabric.
func (s *Store) Fabric() (fabric Fabric) {
	s.machine.read(func(st state) { fabric = *st.Fabric })
	return fabric
}

// PutFabric replaces the record of the fabric.
func (s *Store) PutFabric(ctx context.Context, fabric Fabric) error {
	if err := s.commit(ctx, command{PutFabric: &fabric}); err != nil {
		return fmt.Errorf("record the overlay fabric: %w", err)
	}
	return nil
}

// Seniority returns a number that is lower for a node that was admitted earlier.
func (s *Store) Seniority(nodeID string) (place int) {
	s.machine.read(func(st state) { place = st.Seniority[nodeID] })
	return place
}
