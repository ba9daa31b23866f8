package store

import (
	"context"
	"fmt"
	"maps"
)

type builder struct {
	Client string `json:"client"`
	NodeID string `json:"node"`
}

// Builder returns the ID of the node that builds for a client, if it has one.
func (s *Store) Builder(client string) (nodeID string) {
	s.machine.read(func(st state) { nodeID = st.Builders[client] })
	return nodeID
}

// Builders returns the IDs of all builders, by client.
func (s *Store) Builders() (nodeIDs map[string]string) {
	s.machine.read(func(st state) { nodeIDs = maps.Clone(st.Builders) })
	return nodeIDs
}

// PutBuilder gives a client a builder.
func (s *Store) PutBuilder(ctx context.Context, client, nodeID string) error {
	if err := s.commit(ctx, command{PutBuilder: &builder{client, nodeID}}); err != nil {
		return fmt.Errorf("record the builder of %s: %w", client, err)
	}
	return nil
}

// ForgetBuilders takes their builders from some clients. It needs format 2.
func (s *Store) ForgetBuilders(ctx context.Context, clients []string) error {
	if err := s.commit(ctx, command{ForgetBuilders: &clients}); err != nil {
		return fmt.Errorf("forget the builders of idle clients: %w", err)
	}
	return nil
}
