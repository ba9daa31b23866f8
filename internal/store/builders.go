package store

import (
	"context"
	"maps"
)

type builder struct {
	Client string `json:"client"`
	NodeID string `json:"node"`
}

// BuilderTable holds which node builds images for each client.
type BuilderTable struct{ table }

// Get returns the ID of the node that builds for a client, if it has one.
func (t BuilderTable) Get(client string) (nodeID string) {
	t.read(func(st state) { nodeID = st.Builders[client] })
	return nodeID
}

// All returns the IDs of all builders, by client.
func (t BuilderTable) All() (nodeIDs map[string]string) {
	t.read(func(st state) { nodeIDs = maps.Clone(st.Builders) })
	return nodeIDs
}

// Put gives a client a builder.
func (t BuilderTable) Put(ctx context.Context, client, nodeID string) error {
	return t.commit(ctx, "record the builder of "+client, command{PutBuilder: &builder{client, nodeID}})
}

// Forget forgets the builders of the given clients. It needs format 2.
func (t BuilderTable) Forget(ctx context.Context, clients []string) error {
	return t.commit(ctx, "forget the builders of idle clients", command{ForgetBuilders: &clients})
}
