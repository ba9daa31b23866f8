package identity

import "crypto/hmac"

// Removal is the managers' word that a node was removed. Agents keep it for them, and can
// neither forge nor alter one.
type Removal struct {
	NodeID string `json:"node"`
	Seal   []byte `json:"seal"`
}

// SealRemoval states that the node with the given ID was removed.
func (a *Authority) SealRemoval(nodeID string) Removal {
	return Removal{nodeID, a.mac("shoal removal " + nodeID)}
}

// HasSealed reports whether a removal is of this authority's making.
func (a *Authority) HasSealed(r Removal) bool {
	return hmac.Equal(r.Seal, a.SealRemoval(r.NodeID).Seal)
}
