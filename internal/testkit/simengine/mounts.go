package simengine

import (
	"cmp"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"
	"github.com/docker/docker/api/types/volume"
)

// A mountPoint is a mount of a container.
type mountPoint struct {
	container.MountPoint
	// The request named no volume. That alone lets rm -v take it, whatever the volume's name and labels are.
	anonymous bool
}

// mountsFor resolves a new container's mounts, and makes the volumes that are missing.
func (s *volumeStore) mountsFor(ctr *storedContainer) ([]mountPoint, error) {
	var points []mountPoint
	at := func(target string) func(mountPoint) bool {
		return func(m mountPoint) bool { return m.Destination == path.Clean(target) }
	}
	add := func(m mountPoint) { points = append(slices.DeleteFunc(points, at(m.Destination)), m) }

	for _, from := range ctr.host.VolumesFrom {
		name, mode, _ := strings.Cut(from, ":")
		source, err := s.index.find(name)
		if err != nil {
			return nil, refuse(http.StatusBadRequest, "%v", err)
		}
		for _, m := range source.mounts {
			m.RW = m.RW && !isReadOnly(mode)
			add(m)
		}
	}
	requested, taken := requestedMounts(ctr.host), map[string]bool{}
	for _, m := range requested {
		if taken[path.Clean(m.Target)] {
			return nil, refuse(http.StatusBadRequest, "Duplicate mount point: %s", m.Target)
		}
		taken[path.Clean(m.Target)] = true
	}
	for _, target := range slices.Sorted(maps.Keys(ctr.config.Volumes)) {
		if !taken[path.Clean(target)] && !slices.ContainsFunc(points, at(target)) {
			requested = append(requested, mount.Mount{Type: mount.TypeVolume, Target: target})
		}
	}
	for _, m := range requested {
		point, err := s.resolve(m)
		if err != nil {
			return nil, err
		}
		add(point)
	}
	return points, nil
}

func (s *volumeStore) resolve(m mount.Mount) (mountPoint, error) {
	point := container.MountPoint{Type: m.Type, Source: m.Source, Destination: path.Clean(m.Target), RW: !m.ReadOnly}
	if m.Type != mount.TypeVolume {
		return mountPoint{MountPoint: point}, nil
	}
	options := cmp.Or(m.VolumeOptions, &mount.VolumeOptions{})
	driver := cmp.Or(options.DriverConfig, &mount.Driver{})
	v, err := s.ensure(volume.CreateOptions{
		Name: m.Source, Labels: options.Labels, Driver: driver.Name, DriverOpts: driver.Options,
	})
	if err != nil {
		return mountPoint{}, err
	}
	point.Name, point.Source, point.Driver = v.Name, v.Mountpoint, v.Driver
	return mountPoint{MountPoint: point, anonymous: m.Source == ""}, nil
}

// requestedMounts brings the two ways to ask for a mount into one form.
func requestedMounts(host *container.HostConfig) []mount.Mount {
	mounts := slices.Clone(host.Mounts)
	for _, bind := range host.Binds {
		source, rest, named := strings.Cut(bind, ":")
		if !named {
			source, rest = "", bind
		}
		target, mode, _ := strings.Cut(rest, ":")
		m := mount.Mount{Type: mount.TypeVolume, Source: source, Target: target, ReadOnly: isReadOnly(mode)}
		if path.IsAbs(source) {
			m.Type = mount.TypeBind
		}
		mounts = append(mounts, m)
	}
	return mounts
}

func isReadOnly(mode string) bool { return slices.Contains(strings.Split(mode, ","), "ro") }

func (ctr *storedContainer) listedMounts() []container.MountPoint {
	listed := []container.MountPoint{}
	for _, m := range ctr.mounts {
		listed = append(listed, m.MountPoint)
	}
	return listed
}
