package engine

import (
	"maps"

	"github.com/shoal-cluster/shoal/internal/wire/label"
)

// Amendment is what operators have said of a node, over what it says of itself.
type Amendment struct {
	Labels map[string]string
	// Cordoned keeps new work from the node.
	Cordoned bool
}

// Amend replaces the node's amendment.
func (e *Engine) Amend(amendment Amendment) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if amendment.Cordoned != e.amendment.Cordoned || !maps.Equal(amendment.Labels, e.amendment.Labels) {
		e.amendment = amendment
		e.updateStatus(e.applyAmendment)
	}
}

// applyAmendment works out the parts of a status that depend on it. The caller holds e.mu.
func (e *Engine) applyAmendment(s *Status) {
	s.Cordoned = e.amendment.Cordoned
	if s.OwnLabels == nil { // the engine has not told of itself yet
		return
	}
	s.Labels = maps.Clone(s.OwnLabels)
	maps.Copy(s.Labels, e.amendment.Labels)
	s.Platforms = runnable(s.Platforms[0], s.Labels[label.Platforms])
}

// TakesWork reports whether the engine may be chosen for something new.
func (e *Engine) TakesWork() bool {
	status := e.Status()
	return status.State == Healthy && !status.Cordoned && !status.Trouble.PassedOver
}
