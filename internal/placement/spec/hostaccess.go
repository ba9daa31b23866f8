package spec

import (
	"slices"
	"strings"

	"github.com/docker/docker/api/types/mount"
	"github.com/docker/docker/api/types/network"
	"github.com/docker/docker/api/types/volume"

	"github.com/shoal-cluster/shoal/internal/engine"
)

// harmless has the keys of a HostConfig that give no hold on the host, or whose values HostAccess looks at. A list of
// what is dangerous would miss whatever the next engine adds.
var harmless = strings.Fields(strings.ToLower(`
	AutoRemove ConsoleSize ContainerIDFile Init Isolation ReadonlyRootfs RestartPolicy StorageOpt Umask
	Dns DnsOptions DnsSearch ExtraHosts Links PortBindings PublishAllPorts Sysctls
	CapDrop GroupAdd OomKillDisable OomScoreAdj PidsLimit ShmSize Tmpfs Ulimits VolumeDriver VolumesFrom
	BlkioWeight BlkioWeightDevice BlkioDeviceReadBps BlkioDeviceWriteBps BlkioDeviceReadIOps BlkioDeviceWriteIOps
	CpuCount CpuPercent CpuPeriod CpuQuota CpuShares CpusetCpus CpusetMems NanoCpus
	KernelMemory KernelMemoryTCP Memory MemoryReservation MemorySwap MemorySwappiness

	Binds CgroupnsMode DeviceRequests IpcMode LogConfig Mounts NetworkMode PidMode Runtime SecurityOpt UTSMode`))

// HostAccess names something in the request that may give the container a hold on its host, or returns "". It cannot
// see what comes from its volumes, or from other containers.
func (c *Container) HostAccess() string {
	h := &c.Host
	if paths := c.HostPaths(); len(paths) > 0 {
		return "a bind of " + paths[0]
	}
	if _, joins := c.Endpoints[network.NetworkHost]; joins {
		return "--network host"
	}
	for key, value := range c.document.GetObject("HostConfig").ForEach {
		empty := value.IsArray() && len(value.Array()) == 0 || value.IsObject() && len(value.Map()) == 0
		unset := empty || slices.Contains([]string{"null", "false", "0", `""`}, value.Raw)
		if !unset && !slices.Contains(harmless, strings.ToLower(key.Str)) {
			return "the setting " + key.Str
		}
	}
	for _, m := range h.Mounts {
		if m.Type != mount.TypeVolume && m.Type != mount.TypeTmpfs && m.Type != mount.TypeImage {
			return "a mount of type " + string(m.Type)
		}
	}
	for _, option := range h.SecurityOpt {
		if !strings.HasPrefix(option, "no-new-privileges") {
			return "--security-opt"
		}
	}
	for _, request := range h.DeviceRequests {
		if !engine.IsGPURequest(request) {
			return "a device"
		}
	}
	switch {
	case h.MaskedPaths != nil || h.ReadonlyPaths != nil: // Even an empty list takes the place of the engine's.
		return "--security-opt systempaths"
	case h.CgroupnsMode.IsHost():
		return "--cgroupns host"
	case !slices.Contains([]string{"", "runc", "nvidia"}, h.Runtime):
		return "--runtime " + h.Runtime
	case !slices.Contains([]string{"", "none", "local", "json-file"}, h.LogConfig.Type): // The others dial from the host.
		return "--log-driver " + h.LogConfig.Type
	}
	return c.HostNamespace()
}

// ImpliedVolumes returns the requests with which an engine would create the volumes of --mount, anonymous ones too.
func (c *Container) ImpliedVolumes() (implied []volume.CreateOptions) {
	for _, m := range c.Host.Mounts {
		if m.Type == mount.TypeVolume {
			implied = append(implied, impliedBy(m))
		}
	}
	return implied
}

// SharedNamespaces returns the containers whose namespaces the container joins.
func (c *Container) SharedNamespaces() (refs []string) {
	for _, mode := range []string{string(c.Host.NetworkMode), string(c.Host.PidMode), string(c.Host.IpcMode)} {
		if ref, shared := strings.CutPrefix(mode, "container:"); shared {
			refs = append(refs, ref)
		}
	}
	return refs
}
