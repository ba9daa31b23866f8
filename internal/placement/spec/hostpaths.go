package spec

import (
	"path"
	"slices"
	"strings"

	"github.com/docker/docker/api/types/mount"
)

// OnlyReads reports whether the container binds a path of its host, and each time read-only.
func (c *Container) OnlyReads(hostPath string) bool {
	var readOnly []bool
	for _, bind := range c.Host.Binds {
		if parts := strings.Split(bind, ":"); len(parts) > 1 && path.Clean(parts[0]) == hostPath {
			readOnly = append(readOnly, len(parts) > 2 && slices.Contains(strings.Split(parts[2], ","), "ro"))
		}
	}
	for _, m := range c.Host.Mounts {
		if m.Type == mount.TypeBind && path.Clean(m.Source) == hostPath {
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
