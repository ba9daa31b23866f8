package spec

import (
	"github.com/docker/docker/api/types/mount"
	"github.com/docker/docker/api/types/network"
	"github.com/docker/docker/api/types/versions"
)

// Feature is an option that engines support only from some API version. An older engine would silently ignore it,
// or refuse it.
type Feature struct{ Name, Since string }

// NewestFeature returns the request's option that needs the newest engine, or
// the zero Feature if any will do.
func (c *Container) NewestFeature() Feature {
	var newest Feature
	newest.need(c.Host.CgroupnsMode != "", "--cgroupns", "1.41")
	newest.need(len(c.Host.Annotations) > 0, "--annotation", "1.43")
	newest.need(c.Healthcheck != nil && c.Healthcheck.StartInterval != 0, "--health-start-interval", "1.44")
	for _, request := range c.Host.DeviceRequests {
		newest.need(request.Driver == "cdi", "CDI devices", "1.44")
	}
	for name, endpoint := range c.Endpoints {
		if endpoint != nil {
			furtherMAC := endpoint.MacAddress != "" && name != c.firstEndpoint()
			newest.need(furtherMAC, "a MAC address on a further network", EndpointsSince)
			newest.needEndpoint(endpoint)
		}
	}
	for _, m := range c.Host.Mounts {
		newest.needMount(m)
	}
	return newest
}

// NewestEndpointFeature is NewestFeature for the settings of a network connect.
func NewestEndpointFeature(endpoint *network.EndpointSettings) (newest Feature) {
	newest.needEndpoint(endpoint)
	return newest
}

// need makes f the named feature, if that is used and newer.
func (f *Feature) need(used bool, name, since string) {
	if used && (f.Since == "" || versions.GreaterThan(since, f.Since)) {
		*f = Feature{name, since}
	}
}

func (f *Feature) needEndpoint(endpoint *network.EndpointSettings) {
	f.need(endpoint.DriverOpts["com.docker.network.endpoint.sysctls"] != "", "a network's sysctls", "1.46")
	f.need(endpoint.DriverOpts["com.docker.network.endpoint.ifname"] != "", "a network's interface name", "1.48")
	f.need(endpoint.GwPriority != 0, "gw-priority", "1.48")
}

func (f *Feature) needMount(m mount.Mount) {
	if bind := m.BindOptions; bind != nil {
		f.need(bind.CreateMountpoint, "a bind mount that creates its source", "1.42")
		f.need(bind.ReadOnlyForceRecursive, "bind-recursive=readonly", "1.44")
	}
	f.need(m.VolumeOptions != nil && m.VolumeOptions.Subpath != "", "volume-subpath", "1.45")
	f.need(m.TmpfsOptions != nil && len(m.TmpfsOptions.Options) > 0, "tmpfs options", "1.46")
	f.need(m.Type == mount.TypeImage, "an image mount", "1.48")
}
