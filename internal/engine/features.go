package engine

import (
	"path"
	"slices"
	"strconv"
	"strings"
	"unique"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"
	"github.com/docker/docker/api/types/system"
)

// Features are listed under the names that a refusal gives them.
const (
	runtimeFeature      = "runtime "
	cdiFeature          = "CDI device "
	logDriverFeature    = "log driver "
	volumeDriverFeature = "volume driver "
	securityFeature     = "support for "
	memoryLimits        = "support for memory limits"
	cpuLimits           = "support for CPU limits"
	cpuSets             = "support for CPU sets"
	processLimits       = "support for process limits"
	swapLimits          = "support for swap limits"
	cpuPeriods          = "support for CPU periods"
	cpuShares           = "support for CPU shares"
	oomKillDisable      = "support for --oom-kill-disable"

	// cdiListedSince is the API version from which engines list their CDI devices.
	cdiListedSince = "1.50"
)

// Features are what an engine says that it has, of the things that a create can name.
type Features struct {
	Listed                           []string // sorted
	DefaultRuntime, DefaultLogDriver string
}

func featuresOf(info *system.Info) Features {
	var listed []string
	add := func(has bool, feature string) {
		if has {
			listed = append(listed, unique.Make(feature).Value())
		}
	}
	for name := range info.Runtimes {
		add(true, runtimeFeature+name)
	}
	for _, device := range info.DiscoveredDevices {
		add(device.Source == cdiDriver, cdiFeature+device.ID)
	}
	for _, name := range info.Plugins.Log {
		add(true, logDriverFeature+pluginName(name))
	}
	for _, name := range info.Plugins.Volume {
		add(true, volumeDriverFeature+pluginName(name))
	}
	for _, option := range info.SecurityOptions { // each is name=NAME,KEY=VALUE...
		name, _, _ := strings.Cut(strings.TrimPrefix(option, "name="), ",")
		add(true, securityFeature+name)
	}
	add(info.MemoryLimit, memoryLimits)
	add(info.CPUCfsQuota, cpuLimits)
	add(info.CPUSet, cpuSets)
	add(info.PidsLimit, processLimits)
	add(info.SwapLimit, swapLimits)
	add(info.CPUCfsPeriod, cpuPeriods)
	add(info.CPUShares, cpuShares)
	add(info.OomKillDisable, oomKillDisable)
	slices.Sort(listed)
	return Features{Listed: listed, DefaultRuntime: info.DefaultRuntime, DefaultLogDriver: info.LoggingDriver}
}

func pluginName(name string) string { return strings.TrimSuffix(name, ":latest") }

// Owners says how the engine maps the owners of files between its containers and its host. Containers see the same
// owners in the same files only on engines that agree on this.
func (i *Info) Owners() string {
	switch {
	case slices.Contains(i.Features.Listed, securityFeature+"rootless"): // Each user has a range of its own.
		return "rootless " + i.EngineID
	case slices.Contains(i.Features.Listed, securityFeature+"userns"): // The folder is named after the first IDs.
		return "remapped " + path.Base(i.RootDir)
	}
	return ""
}

// A Capability is something that a create names, and that only some engines may have.
type Capability struct {
	Name string
	// Has reports whether an engine is known to have it.
	Has func(*Info) bool
	// MayHave, if set, reports whether an engine could have it without saying so.
	MayHave func(*Info) bool
}

// CapabilitiesFor returns what a container needs of its engine. Named volumes, networks and host paths are not among
// them: each of those is on certain nodes, and so is a matter of locality.
func CapabilitiesFor(host *container.HostConfig) (needs []Capability) {
	add := func(used bool, name string, mayHave func(*Info) bool) {
		if used {
			needs = append(needs, Capability{name, func(i *Info) bool {
				_, listed := slices.BinarySearch(i.Features.Listed, name)
				return listed
			}, mayHave})
		}
	}
	unlisted := func(*Info) bool { return true }
	// Engines do not list log plugins, nor volume plugins that they have yet to load.
	addPlugin := func(kind, name string) { add(name != "", kind+pluginName(name), unlisted) }

	isShim := strings.Contains(host.Runtime, ".") // containerd finds a shim by its name, without being told of it
	add(isShim, runtimeFeature+host.Runtime, unlisted)
	add(!isShim && host.Runtime != "", runtimeFeature+host.Runtime, nil)
	for _, request := range host.DeviceRequests {
		for _, id := range request.DeviceIDs {
			add(request.Driver == cdiDriver, cdiFeature+id, func(i *Info) bool { return !i.API.Has(cdiListedSince) })
		}
	}
	if host.LogConfig.Type != "none" {
		addPlugin(logDriverFeature, host.LogConfig.Type)
	}
	addPlugin(volumeDriverFeature, host.VolumeDriver)
	for _, m := range host.Mounts {
		if m.Type == mount.TypeVolume && m.Source == "" && m.VolumeOptions != nil && m.VolumeOptions.DriverConfig != nil {
			addPlugin(volumeDriverFeature, m.VolumeOptions.DriverConfig.Name)
		}
	}

	// An engine that lacks one of these runs the container all the same, without the limit.
	add(host.Memory > 0, memoryLimits, nil)
	add(host.NanoCPUs > 0 || host.CPUQuota > 0, cpuLimits, nil)
	add(host.CpusetCpus != "" || host.CpusetMems != "", cpuSets, nil)
	add(host.PidsLimit != nil && *host.PidsLimit > 0, processLimits, nil)
	add(host.MemorySwap > 0, swapLimits, nil)
	add(host.CPUPeriod > 0, cpuPeriods, nil)
	add(host.CPUShares > 0, cpuShares, nil)
	add(host.OomKillDisable != nil && *host.OomKillDisable, oomKillDisable, nil)
	for _, option := range host.SecurityOpt {
		key, value, _ := strings.Cut(strings.Replace(option, ":", "=", 1), "=")
		add(key == "apparmor" && value != "unconfined", securityFeature+"apparmor", nil)
		add(key == "label" && value != "disable", securityFeature+"selinux", nil)
	}

	if last, named := lastCPU(host.CpusetCpus); named { // an engine counts its CPUs, but does not give their numbers
		has := func(i *Info) bool { return last < i.CPUs }
		needs = append(needs, Capability{"CPU " + strconv.Itoa(last), has, unlisted})
	}
	return needs
}

// lastCPU returns the highest number in a set such as 0-3,8.
func lastCPU(set string) (last int, named bool) {
	for field := range strings.FieldsFuncSeq(set, func(r rune) bool { return r == ',' || r == '-' }) {
		if cpu, err := strconv.Atoi(field); err == nil {
			last, named = max(last, cpu), true
		}
	}
	return last, named
}
