package simengine

import (
	"cmp"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/events"
	"github.com/docker/docker/api/types/mount"
	"github.com/docker/docker/api/types/volume"
)

const anonymousLabel = "com.docker.volume.anonymous"

func (e *Engine) volumeDrivers() []string {
	return strings.Fields("local " + e.opts.SharedVolumeDriver)
}

// ensureVolume returns the volume of that name, which it makes if need be.
func (e *Engine) ensureVolume(options volume.CreateOptions) (*volume.Volume, error) {
	if v := e.volumes[options.Name]; v != nil {
		return v, nil
	}
	v := &volume.Volume{
		Name: options.Name, Driver: cmp.Or(options.Driver, "local"), Scope: "local",
		Labels: options.Labels, Options: options.DriverOpts, CreatedAt: e.tick().Format(time.RFC3339),
	}
	switch {
	case !slices.Contains(e.volumeDrivers(), v.Driver):
		return nil, refuse(http.StatusNotFound, "create %s: error looking up volume plugin %s: plugin %[2]q not found", v.Name, v.Driver)
	case v.Driver != "local":
		v.Scope = "global"
	}
	if v.Name == "" {
		v.Name, v.Labels = newID(), map[string]string{anonymousLabel: ""}
		maps.Copy(v.Labels, options.Labels)
	}
	if !validName.MatchString(v.Name) {
		return nil, refuse(http.StatusBadRequest, "create %s: %q includes invalid characters for a local volume name, "+
			"only %q are allowed. If you intended to pass a host directory, use absolute path", v.Name, v.Name, namePattern)
	}
	v.Mountpoint = path.Join("/var/lib/docker/volumes", v.Name, "_data")
	e.volumes[v.Name], e.files[v.Name] = v, newTree(e.lastTick)
	e.emit(events.VolumeEventType, events.ActionCreate, v.Name, attributes{"driver": v.Driver})
	return v, nil
}

func (e *Engine) createVolume(c *call) error {
	var options volume.CreateOptions
	if err := c.decode(&options); err != nil {
		return err
	}
	v, err := e.ensureVolume(options)
	if err != nil {
		return err
	}
	return c.reply(http.StatusCreated, v)
}

func (e *Engine) listVolumes(c *call) error {
	args, err := c.filters("name", "driver", "label", "dangling")
	if err != nil {
		return err
	}
	list := volume.ListResponse{Volumes: []*volume.Volume{}}
	for _, name := range slices.Sorted(maps.Keys(e.volumes)) {
		v := e.volumes[name]
		if args.Match("name", name) && args.ExactMatch("driver", v.Driver) && args.MatchKVList("label", v.Labels) &&
			matchesDangling(args, func() bool { return len(e.volumeUsers(v)) == 0 }) {
			list.Volumes = append(list.Volumes, v)
		}
	}
	return c.reply(http.StatusOK, list)
}

// volumeUsage is the volumes' part of `docker system df`. Each is as large as a container.
func (e *Engine) volumeUsage(c *call) error {
	var usage struct{ Volumes []volume.Volume }
	for _, v := range e.volumes {
		measured := *v
		measured.UsageData = &volume.UsageData{Size: writableSize, RefCount: int64(len(e.volumeUsers(v)))}
		usage.Volumes = append(usage.Volumes, measured)
	}
	return c.reply(http.StatusOK, usage)
}

func (e *Engine) findVolume(name string) (*volume.Volume, error) {
	if v := e.volumes[name]; v != nil {
		return v, nil
	}
	return nil, refuse(http.StatusNotFound, "get %s: no such volume", name)
}

func (e *Engine) inspectVolume(c *call) error {
	v, err := e.findVolume(c.name)
	if err != nil {
		return err
	}
	return c.reply(http.StatusOK, v)
}

func (e *Engine) deleteVolume(c *call) error {
	v, err := e.findVolume(c.name)
	if err != nil {
		if c.flag("force") {
			return c.replyEmpty(http.StatusNoContent)
		}
		return err
	}
	if users := e.volumeUsers(v); len(users) > 0 {
		return refuse(http.StatusConflict, "remove %s: volume is in use - [%s]", v.Name, strings.Join(users, ", "))
	}
	e.removeVolume(v)
	return c.replyEmpty(http.StatusNoContent)
}

func (e *Engine) pruneVolumes(c *call) error {
	selected, err := parsePrune(c, "all")
	if err != nil {
		return err
	}
	namedToo := c.before("1.42") || isTrue(selected.Args, "all")
	report := volume.PruneReport{VolumesDeleted: []string{}}
	for _, name := range slices.Sorted(maps.Keys(e.volumes)) {
		v := e.volumes[name]
		if v.Scope == "local" && (namedToo || anonymous(v)) && selected.matches(time.Time{}, v.Labels) && len(e.volumeUsers(v)) == 0 {
			e.removeVolume(v)
			report.VolumesDeleted = append(report.VolumesDeleted, name)
		}
	}
	e.emit(events.VolumeEventType, events.ActionPrune, "", attributes{"reclaimed": "0"})
	return c.reply(http.StatusOK, report)
}

func anonymous(v *volume.Volume) bool {
	_, labelled := v.Labels[anonymousLabel]
	return labelled
}

func (e *Engine) volumeUsers(v *volume.Volume) []string {
	return e.containersWhere(func(b *box) bool {
		return slices.ContainsFunc(b.mounts, func(m container.MountPoint) bool { return m.Name == v.Name })
	})
}

func (e *Engine) removeVolume(v *volume.Volume) {
	delete(e.volumes, v.Name)
	delete(e.files, v.Name)
	e.emit(events.VolumeEventType, events.ActionDestroy, v.Name, attributes{"driver": v.Driver})
}

func (e *Engine) removeAnonymousVolumes(removed *box) {
	for _, m := range removed.mounts {
		if v := e.volumes[m.Name]; v != nil && anonymous(v) && len(e.volumeUsers(v)) == 0 {
			e.removeVolume(v)
		}
	}
}

// mountsFor resolves a new container's mounts, and makes the volumes that are missing.
func (e *Engine) mountsFor(b *box) ([]container.MountPoint, error) {
	var points []container.MountPoint
	for _, from := range b.host.VolumesFrom {
		name, _, _ := strings.Cut(from, ":")
		donor, err := e.findContainer(name)
		if err != nil {
			return nil, refuse(http.StatusBadRequest, "%v", err)
		}
		points = append(points, donor.mounts...)
	}
	for _, m := range requestedMounts(b) {
		point := container.MountPoint{Type: m.Type, Source: m.Source, Destination: m.Target, RW: !m.ReadOnly}
		if m.Type == mount.TypeVolume {
			v, err := e.ensureVolume(volume.CreateOptions{Name: m.Source, Labels: cmp.Or(m.VolumeOptions, &mount.VolumeOptions{}).Labels})
			if err != nil {
				return nil, err
			}
			point.Name, point.Source, point.Driver = v.Name, v.Mountpoint, v.Driver
		}
		points = append(points, point)
	}
	return points, nil
}

// requestedMounts brings the three ways to ask for a mount into one form.
func requestedMounts(b *box) []mount.Mount {
	mounts := slices.Clone(b.host.Mounts)
	for _, bind := range b.host.Binds {
		source, rest, _ := strings.Cut(bind, ":")
		target, mode, _ := strings.Cut(rest, ":")
		m := mount.Mount{Type: mount.TypeVolume, Source: source, Target: target, ReadOnly: mode == "ro"}
		if path.IsAbs(source) {
			m.Type = mount.TypeBind
		}
		mounts = append(mounts, m)
	}
	for _, target := range slices.Sorted(maps.Keys(b.config.Volumes)) {
		if !slices.ContainsFunc(mounts, func(m mount.Mount) bool { return m.Target == target }) {
			mounts = append(mounts, mount.Mount{Type: mount.TypeVolume, Target: target})
		}
	}
	return mounts
}
