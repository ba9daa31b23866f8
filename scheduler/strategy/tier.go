package strategy

// A Tier is a rank of precedence among priorities. Nodes are compared in one tier after another, each time by the sum
// of its weighted scores, so no lead in a later tier makes up for any lag in an earlier one.
type Tier string

// The tiers, in their order.
const (
	Health         Tier = "health"
	Memory         Tier = "memory"
	Soft           Tier = "soft expressions"
	Locality       Tier = "locality and spreading"
	ReservedMemory Tier = "reserved memory"
	StrandedGPUs   Tier = "stranded GPUs"
	GPUFit         Tier = "GPU fit"
	WeightedSum    Tier = "weighted sum"
	TieBreak       Tier = "tie-break"
)

// Tiers returns them all, in their order.
func Tiers() []Tier {
	return []Tier{Health, Memory, Soft, Locality, ReservedMemory, StrandedGPUs, GPUFit, WeightedSum, TieBreak}
}
