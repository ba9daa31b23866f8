package spec

import (
	"path"
	"slices"
	"strings"

	"github.com/docker/docker/api/types/mount"
	"github.com/docker/docker/api/types/volume"

	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// ResolveVolumes calls resolve for each named volume that the container mounts, and replaces the name with the
// result. It passes the request with which an engine would create the volume if it were missing.
func (c *Container) ResolveVolumes(resolve func(volume.CreateOptions) string) {
	binds := slices.Clone(c.Host.Binds)
	for i, bind := range binds {
		if source, rest, ok := strings.Cut(bind, ":"); ok && source != "" && !path.IsAbs(source) {
			binds[i] = resolve(volume.CreateOptions{Name: source, Driver: c.Host.VolumeDriver}) + ":" + rest
		}
	}
	if !slices.Equal(binds, c.Host.Binds) {
		c.setHost("Binds", rawjson.Encode(binds))
	}
	c.resolveMounts(mount.TypeVolume, func(m mount.Mount) string { return resolve(impliedBy(m)) })
}

func impliedBy(m mount.Mount) volume.CreateOptions {
	implied := volume.CreateOptions{Name: m.Source}
	if options := m.VolumeOptions; options != nil {
		implied.Labels = options.Labels
		if driver := options.DriverConfig; driver != nil {
			implied.Driver, implied.DriverOpts = driver.Name, driver.Options
		}
	}
	return implied
}

// ResolveMountedImages calls resolve for each image that the container mounts,
// and puts what it returns in the reference's place.
func (c *Container) ResolveMountedImages(resolve func(ref string) string) {
	c.resolveMounts(mount.TypeImage, func(m mount.Mount) string { return resolve(m.Source) })
}

func (c *Container) resolveMounts(kind mount.Type, resolve func(mount.Mount) string) {
	sources := map[int]string{}
	for i, m := range c.Host.Mounts {
		if m.Type != kind || m.Source == "" {
			continue
		}
		if source := resolve(m); source != m.Source {
			sources[i] = source
		}
	}
	if len(sources) == 0 {
		return
	}
	c.editHostList("Mounts", func(i int, m *rawjson.Object) {
		if source, resolved := sources[i]; resolved {
			m.Set("Source", rawjson.Encode(source))
		}
	})
}

// HostPaths returns the paths of its host that the container binds.
func (c *Container) HostPaths() []string {
	paths := c.boundSources()
	for i, source := range paths {
		paths[i] = path.Clean(source)
	}
	return paths
}

// boundSources returns the same paths as they are written.
func (c *Container) boundSources() (sources []string) {
	for _, bind := range c.Host.Binds {
		if source, _, ok := strings.Cut(bind, ":"); ok && path.IsAbs(source) {
			sources = append(sources, source)
		}
	}
	for _, m := range c.Host.Mounts {
		if m.Type == mount.TypeBind && path.IsAbs(m.Source) {
			sources = append(sources, m.Source)
		}
	}
	return sources
}

// OnlyReads reports whether the container mounts a path of its host or a named volume, and each time read-only.
func (c *Container) OnlyReads(source string) bool {
	var readOnly []bool
	for _, bind := range c.Host.Binds {
		if parts := strings.Split(bind, ":"); len(parts) > 1 && path.Clean(parts[0]) == source {
			readOnly = append(readOnly, len(parts) > 2 && slices.Contains(strings.Split(parts[2], ","), "ro"))
		}
	}
	for _, m := range c.Host.Mounts {
		if path.Clean(m.Source) == source {
			readOnly = append(readOnly, m.ReadOnly)
		}
	}
	return len(readOnly) > 0 && !slices.Contains(readOnly, false)
}

// DeviceFiles returns the paths on its host of the devices that the container is given.
func (c *Container) DeviceFiles() (paths []string) {
	for _, device := range c.Host.Devices {
		if path.IsAbs(device.PathOnHost) {
			paths = append(paths, path.Clean(device.PathOnHost))
		}
	}
	return paths
}
