package identity

import "time"

// NextGeneration returns the same secrets for a cluster that is being rebuilt. The clock
// sets apart two clusters that were rebuilt from the same generation.
func (a *Authority) NextGeneration(now time.Time) *Authority {
	next := *a
	next.generation = max(a.generation+1, now.UnixNano())
	return &next
}
