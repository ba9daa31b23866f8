package node

import (
	"cmp"
	"slices"
)

// A GPU is one device of a node. It can be referred to by index or by UUID, and needs at least one of them.
type GPU struct{ Index, UUID string }

// ID returns the name to give to an engine. A UUID stays with its card when the
// cards are renumbered.
func (g GPU) ID() string { return cmp.Or(g.UUID, g.Index) }

// GPUs says which of a node's GPUs a container wants or holds. The zero value means none.
type GPUs struct {
	All bool // every one that the node has, and at least one
	// Count is a number of them: any free ones for a request, and for a container
	// that is on a node its first ones, which is what an engine hands out.
	Count int
	IDs   []string // these, by index or UUID
}

// Any reports whether g names at least one GPU.
func (g GPUs) Any() bool { return g.All || g.Count > 0 || len(g.IDs) > 0 }

// On returns how many of n's GPUs g stands for.
func (g GPUs) On(n *Node) int {
	if g.All {
		return max(len(n.GPUs), 1)
	}
	return g.Number()
}

// Number returns how many GPUs g counts or names. It leaves All aside, as that depends on the node.
func (g GPUs) Number() int { return max(g.Count, 0) + len(g.IDs) }

func (g GPUs) names(gpu GPU) bool {
	return gpu.UUID != "" && slices.Contains(g.IDs, gpu.UUID) || gpu.Index != "" && slices.Contains(g.IDs, gpu.Index)
}

// A GPUJob is what a container with GPUs reserves.
type GPUJob struct {
	GPUs      GPUs
	Resources Resources
}

// gpuReservations are those of some of a node's containers.
type gpuReservations []GPUJob

func (r gpuReservations) with(c *Container) gpuReservations {
	if c.GPUs.Any() {
		return append(r, GPUJob{c.GPUs, c.Resources})
	}
	return r
}

func (r gpuReservations) without(c *Container) gpuReservations {
	for i, job := range r {
		if g := job.GPUs; g.All == c.GPUs.All && g.Count == c.GPUs.Count && slices.Equal(g.IDs, c.GPUs.IDs) &&
			job.Resources == c.Resources {
			return slices.Delete(r, i, i+1)
		}
	}
	return r
}

// cover reports whether any of the reservations is for the node's i'th GPU.
func (r gpuReservations) cover(i int, gpu GPU) bool {
	for j := range r {
		if g := &r[j].GPUs; g.All || i < g.Count || g.names(gpu) {
			return true
		}
	}
	return false
}

// GPUJobs returns the node's containers that have GPUs: those that hold them, and those that are released.
// The results are for reading only.
func (n *Node) GPUJobs() (holding, released []GPUJob) { return n.heldGPUs, n.releasedGPUs }

// FreeGPUs returns how many of the node's GPUs no container holds.
func (n *Node) FreeGPUs() (free int) {
	for i, gpu := range n.GPUs {
		if !n.heldGPUs.cover(i, gpu) {
			free++
		}
	}
	return free
}

// CanGrant reports whether the GPUs that a request wants are there and free.
func (n *Node) CanGrant(want GPUs) bool {
	for _, id := range want.IDs {
		i := slices.IndexFunc(n.GPUs, GPUs{IDs: []string{id}}.names)
		if i < 0 || n.heldGPUs.cover(i, n.GPUs[i]) {
			return false
		}
	}
	if want.All {
		return want.On(n) <= n.FreeGPUs()
	}
	// Counted by device, since one may be named twice.
	others := 0
	for i, gpu := range n.GPUs {
		if !want.names(gpu) && !n.heldGPUs.cover(i, gpu) {
			others++
		}
	}
	return want.Count <= others
}

// Grant chooses the devices for a request that [Node.CanGrant] has passed. Where it
// can, it avoids those that a released container needs to start again.
func (n *Node) Grant(want GPUs) GPUs {
	var uncontested, contested, granted []string
	for i, gpu := range n.GPUs {
		switch {
		case want.All || want.names(gpu):
			granted = append(granted, gpu.ID())
		case n.heldGPUs.cover(i, gpu):
		case n.releasedGPUs.cover(i, gpu):
			contested = append(contested, gpu.ID())
		default:
			uncontested = append(uncontested, gpu.ID())
		}
	}
	free := slices.Concat(uncontested, contested)
	return GPUs{IDs: append(granted, free[:min(max(want.Count, 0), len(free))]...)}
}

// TakenGPUs returns the IDs of the devices that a released container had, and that
// another holds now.
func (n *Node) TakenGPUs(had GPUs) (ids []string) {
	for i, gpu := range n.GPUs {
		if (gpuReservations{{GPUs: had}}).cover(i, gpu) && n.heldGPUs.cover(i, gpu) {
			ids = append(ids, gpu.ID())
		}
	}
	return ids
}
