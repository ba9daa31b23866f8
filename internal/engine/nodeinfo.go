package engine

import (
	"context"
	"maps"
)

// RefreshLabels asks the owner again for the labels that the node has besides its engine's own.
func (e *Engine) RefreshLabels(ctx context.Context) error {
	was := e.admittedWith.Load()
	labels, err := e.owner.Admit(ctx)
	if err != nil || was == nil || maps.Equal(*was, labels) || !e.admittedWith.CompareAndSwap(was, &labels) {
		return err
	}
	if err = e.RefreshInfo(ctx); err != nil {
		e.admittedWith.CompareAndSwap(&labels, was) // so that the next call finds the change again
	}
	return err
}
