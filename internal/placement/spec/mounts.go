package spec

import (
	"path"
	"slices"
	"strings"

	"github.com/docker/docker/api/types/mount"
	"github.com/docker/docker/api/types/volume"

	"github.com/shoal-cluster/shoal/internal/wire/label"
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
	c.resolveMounts(mount.TypeVolume, func(m mount.Mount) string {
		implied := volume.CreateOptions{Name: m.Source}
		if options := m.VolumeOptions; options != nil {
			implied.Labels = options.Labels
			if driver := options.DriverConfig; driver != nil {
				implied.Driver, implied.DriverOpts = driver.Name, driver.Options
			}
		}
		return resolve(implied)
	})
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
	var paths []string
	for _, bind := range c.Host.Binds {
		if source, _, ok := strings.Cut(bind, ":"); ok && path.IsAbs(source) {
			paths = append(paths, path.Clean(source))
		}
	}
	for _, m := range c.Host.Mounts {
		if m.Type == mount.TypeBind && path.IsAbs(m.Source) {
			paths = append(paths, path.Clean(m.Source))
		}
	}
	return paths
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

const engineSocket = "/var/run/docker.sock"

// GiveReaperItsNodesSocket makes the reaper of a Testcontainers run mount the socket of its own node's engine. The
// reaper asks for the path in its client's DOCKER_HOST. A manager's socket is on one node at most, so the reaper
// would either fail or pull every run to that node. A socket that is named docker.sock is left alone.
func (c *Container) GiveReaperItsNodesSocket() {
	if c.Labels[label.TestcontainersReaper] != "true" || c.Labels[label.TestcontainersRun] == "" {
		return
	}
	binds := slices.Clone(c.Host.Binds)
	for i, bind := range binds {
		source, rest, _ := strings.Cut(bind, ":")
		target, _, _ := strings.Cut(rest, ":")
		if target == engineSocket && path.Base(source) != path.Base(engineSocket) {
			binds[i] = engineSocket + ":" + rest
		}
	}
	if !slices.Equal(binds, c.Host.Binds) {
		c.Host.Binds = binds
		c.setHost("Binds", rawjson.Encode(binds))
	}
}
