package engine

import (
	"slices"
	"strings"

	"github.com/docker/docker/api/types/container"
)

// cdiGPU starts the CDI name of an NVIDIA GPU, as --device takes it.
const cdiGPU = "nvidia.com/gpu="

// GPUs are the GPUs that a container asks its engine for.
type GPUs struct {
	All   bool
	Count int
	IDs   []string
}

// GPUsOf adds up the device requests that are for GPUs.
func GPUsOf(requests []container.DeviceRequest) (sum GPUs) {
	for _, r := range requests {
		if IsGPURequest(r) {
			sum.All = sum.All || r.Count < 0
			sum.Count += min(max(r.Count, 0), 1<<20) // so that no sum overflows
			sum.IDs = append(sum.IDs, r.DeviceIDs...)
		}
		for _, device := range r.DeviceIDs {
			if id, isGPU := strings.CutPrefix(device, cdiGPU); isGPU && r.Driver == "cdi" {
				sum.IDs = append(sum.IDs, id)
			}
		}
	}
	if sum.All || slices.Contains(sum.IDs, "all") {
		return GPUs{All: true}
	}
	slices.Sort(sum.IDs)
	sum.IDs = slices.Compact(sum.IDs)
	return sum
}

// IsGPURequest reports whether r is what --gpus or Compose make to ask for NVIDIA GPUs.
func IsGPURequest(r container.DeviceRequest) bool {
	return r.Driver == "nvidia" || r.Driver == "" && slices.Contains(slices.Concat(r.Capabilities...), "gpu")
}
