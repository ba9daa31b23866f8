package engine

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/docker/docker/api/types/container"
)

const cdiDriver = "cdi"

var (
	// gpuDrivers are the device drivers by which engines hand out GPUs.
	gpuDrivers = []string{"nvidia", "nvidia.cdi", "nvidia.runtime-hook", "amd"}
	// gpuCapabilities make an engine choose one of gpuDrivers for a request that names no driver.
	gpuCapabilities = []string{"gpu", "nvidia", "amd", "compute", "compat32", "graphics", "utility", "video", "display"}

	cdiGPU  = regexp.MustCompile(`^(?:(?:runtime\.)?nvidia|amd)\.com/gpu=(.+)$`)
	gpuFile = regexp.MustCompile(`^/dev/nvidia(\d+)$`)
)

// GPUs are the GPUs that a container asks its engine for.
type GPUs struct {
	All   bool
	Count int
	IDs   []string
}

func (g GPUs) isZero() bool { return !g.All && g.Count == 0 && len(g.IDs) == 0 }

// add adds the devices in a comma-separated list. The vendors' runtimes read each ID as such a list.
func (g *GPUs) add(list string) {
	for id := range strings.SplitSeq(list, ",") {
		if match := cdiGPU.FindStringSubmatch(id); match != nil {
			id = match[1]
		}
		switch id = strings.TrimSpace(id); id {
		case "", "none", "void":
		case "all":
			g.All = true
		default:
			g.IDs = append(g.IDs, id)
		}
	}
}

func (g GPUs) canonical() GPUs {
	if g.All {
		return GPUs{All: true}
	}
	slices.Sort(g.IDs)
	g.IDs = slices.Compact(g.IDs)
	return g
}

// GPUsOf adds up the device requests that are for GPUs.
func GPUsOf(requests []container.DeviceRequest) (sum GPUs) {
	for _, r := range requests {
		forGPUs := IsGPURequest(r)
		if forGPUs {
			sum.All = sum.All || r.Count < 0
			sum.Count += min(max(r.Count, 0), 1<<20) // so that no sum overflows
		}
		for _, id := range r.DeviceIDs {
			if forGPUs || r.Driver == cdiDriver && cdiGPU.MatchString(id) {
				sum.add(id)
			}
		}
	}
	return sum.canonical()
}

// IsGPURequest reports whether an engine would pass r to one of its GPU drivers.
func IsGPURequest(r container.DeviceRequest) bool {
	if r.Driver != "" {
		return slices.Contains(gpuDrivers, r.Driver)
	}
	return slices.ContainsFunc(r.Capabilities, func(all []string) bool {
		isOther := func(capability string) bool { return !slices.Contains(gpuCapabilities, capability) }
		return slices.Contains(all, "gpu") || !slices.ContainsFunc(all, isOther)
	})
}

// GPUsUsed returns the GPUs that a container gets by its device requests and device files. If
// the requests name none, it gets those that its environment names to a vendor's runtime.
func GPUsUsed(requests []container.DeviceRequest, files []container.DeviceMapping, runtime string, env []string) GPUs {
	used := GPUsOf(requests)
	variable := gpuVariable(runtime)
	if slices.ContainsFunc(requests, IsGPURequest) { // an older engine runs NVIDIA's hook even for a request of none
		variable = cmp.Or(variable, gpuVariable("nvidia"))
	}
	if used.isZero() && variable != "" {
		for _, entry := range slices.Backward(env) {
			if name, list, _ := strings.Cut(entry, "="); name == variable {
				used.add(list)
				break
			}
		}
	}
	for _, file := range files {
		if match := gpuFile.FindStringSubmatch(file.PathOnHost); match != nil {
			used.add(match[1])
			used.Count = max(used.Count-1, 0) // it serves as one of those that were asked for by number
		}
	}
	return used.canonical()
}

// gpuVariable returns the variable by which a runtime hands out GPUs, if it does.
func gpuVariable(runtime string) string {
	switch {
	case strings.HasPrefix(runtime, "nvidia"):
		return "NVIDIA_VISIBLE_DEVICES"
	case runtime == "amd":
		return "AMD_VISIBLE_DEVICES"
	}
	return ""
}

// NamesGPUs reports whether an environment would get a container GPUs from some runtime.
func NamesGPUs(env []string) bool {
	return !GPUsUsed(nil, nil, "nvidia", env).isZero() || !GPUsUsed(nil, nil, "amd", env).isZero()
}
