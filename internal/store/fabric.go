package store

import (
	"context"
)

// Fabric is the swarm that carries the overlay networks. Without an ID there is none yet.
// Its maps are shared: replace them, never edit them.
type Fabric struct {
	ID string `json:"id"`
	// Mark tells the swarms that this cluster founds from all others. It stays when the swarm is replaced.
	Mark string `json:"mark,omitempty"`
	// Borrowed is set if the engines had formed it already, in which case Shoal does not choose its managers.
	Borrowed bool `json:"borrowed,omitempty"`
	// Members maps Shoal's node IDs to the swarm's.
	Members map[string]string `json:"members,omitempty"`
	// Managers is the set of the nodes, by our IDs, that manage it.
	Managers map[string]bool `json:"managers,omitempty"`
	// Leader is the one of them that led it when the primary last looked, if any.
	Leader string `json:"leader,omitempty"`
}

// FabricTable holds the one record of the overlay fabric.
type FabricTable struct{ table }

// Get returns the record of the fabric.
func (t FabricTable) Get() (fabric Fabric) {
	t.read(func(st state) { fabric = *st.Fabric })
	return fabric
}

// Put replaces the record of the fabric.
func (t FabricTable) Put(ctx context.Context, fabric Fabric) error {
	return t.commit(ctx, "record the overlay fabric", command{PutFabric: &fabric})
}
