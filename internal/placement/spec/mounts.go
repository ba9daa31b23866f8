package spec

import (
	"path"
	"slices"
	"strings"

	"github.com/docker/docker/api/types/mount"
	"github.com/docker/docker/api/types/volume"

	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// ResolveVolumes calls resolve for each named volume that the container mounts,
// with the request by which an engine would create it if it is missing. What
// resolve returns takes the name's place.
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
	c.document.Edit("HostConfig", func(host *rawjson.Object) {
		var mounts []string
		for i, m := range host.Get("Mounts").Array() {
			object := rawjson.From(m)
			if source, resolved := sources[i]; resolved {
				object.Set("Source", rawjson.Encode(source))
			}
			mounts = append(mounts, object.String())
		}
		host.Set("Mounts", rawjson.Array(mounts))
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
