package simengine

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/docker/docker/api/types/events"
	"github.com/docker/docker/api/types/volume"
)

const (
	anonymousLabel = "com.docker.volume.anonymous"
	volumeSize     = 4096 // what docker system df says of every volume
)

// A volumeStore holds volumes, each of which is a folder on the disk.
type volumeStore struct {
	sharedDriver string
	dialect      *dialect
	disk         disk
	clock        *clock
	events       *eventLog
	index        *containerIndex

	byName map[string]*volume.Volume
}

func (s *volumeStore) drivers() []string { return strings.Fields("local " + s.sharedDriver) }

// ensure returns the volume of that name, which it makes if need be.
func (s *volumeStore) ensure(options volume.CreateOptions) (*volume.Volume, error) {
	if v := s.byName[options.Name]; v != nil {
		return v, nil
	}
	v := &volume.Volume{
		Name: options.Name, Driver: cmp.Or(options.Driver, "local"), Scope: "local",
		Labels: options.Labels, Options: options.DriverOpts, CreatedAt: s.clock.tick().Format(time.RFC3339),
	}
	switch {
	case !slices.Contains(s.drivers(), v.Driver):
		return nil, refuse(http.StatusNotFound,
			"create %s: error looking up volume plugin %s: plugin %[2]q not found", v.Name, v.Driver)
	case v.Driver != "local":
		v.Scope = "global"
	}
	if v.Name == "" {
		if v.Name = newID(); !s.dialect.engine20 { // which does not label them
			v.Labels = map[string]string{anonymousLabel: ""}
			maps.Copy(v.Labels, options.Labels)
		}
	}
	if !validName.MatchString(v.Name) {
		return nil, refuse(http.StatusBadRequest, "create %s: %q includes invalid characters for a local volume name, "+
			"only %q are allowed. If you intended to pass a host directory, use absolute path", v.Name, v.Name, namePattern)
	}
	v.Mountpoint = s.disk.volume(v.Name)
	if err := s.disk.makeFolder(v.Mountpoint); err != nil {
		return nil, err
	}
	s.byName[v.Name] = v
	s.events.emit(events.VolumeEventType, events.ActionCreate, v.Name, attributes{"driver": v.Driver})
	return v, nil
}

func (s *volumeStore) create(c *call) error {
	var options volume.CreateOptions
	if err := c.decode(&options); err != nil {
		return err
	}
	v, err := s.ensure(options)
	if err != nil {
		return err
	}
	return c.reply(http.StatusCreated, v)
}

func (s *volumeStore) list(c *call) error {
	args, err := c.filters("name", "driver", "label", "dangling")
	if err != nil {
		return err
	}
	list := volume.ListResponse{Volumes: []*volume.Volume{}}
	for _, name := range slices.Sorted(maps.Keys(s.byName)) {
		v := s.byName[name]
		if args.Match("name", name) && args.ExactMatch("driver", v.Driver) && args.MatchKVList("label", v.Labels) &&
			matchesDangling(args, func() bool { return len(s.users(v)) == 0 }) {
			list.Volumes = append(list.Volumes, v)
		}
	}
	return c.reply(http.StatusOK, list)
}

// usage is the volumes' part of `docker system df`.
func (s *volumeStore) usage(c *call) error {
	var usage struct{ Volumes []volume.Volume }
	for _, v := range s.byName {
		measured := *v
		measured.UsageData = &volume.UsageData{Size: volumeSize, RefCount: int64(len(s.users(v)))}
		usage.Volumes = append(usage.Volumes, measured)
	}
	return c.reply(http.StatusOK, usage)
}

func (s *volumeStore) find(name string) (*volume.Volume, error) {
	if v := s.byName[name]; v != nil {
		return v, nil
	}
	return nil, refuse(http.StatusNotFound, "get %s: no such volume", name)
}

func (s *volumeStore) inspect(c *call) error {
	v, err := s.find(c.name)
	if err != nil {
		return err
	}
	return c.reply(http.StatusOK, v)
}

func (s *volumeStore) delete(c *call) error {
	v, err := s.find(c.name)
	if err != nil {
		if c.flag("force") {
			return c.replyEmpty(http.StatusNoContent)
		}
		return err
	}
	if users := s.users(v); len(users) > 0 {
		return refuse(http.StatusConflict, "remove %s: volume is in use - [%s]", v.Name, strings.Join(users, ", "))
	}
	s.remove(v)
	return c.replyEmpty(http.StatusNoContent)
}

func (s *volumeStore) prune(c *call) error {
	selected, err := parsePrune(c, "all")
	if err != nil {
		return err
	}
	namedToo := c.before("1.42") || isTrue(selected.Args, "all")
	report := volume.PruneReport{VolumesDeleted: []string{}}
	for _, name := range slices.Sorted(maps.Keys(s.byName)) {
		v := s.byName[name]
		prunable := v.Scope == "local" && (namedToo || anonymous(v))
		if prunable && selected.matches(time.Time{}, v.Labels) && len(s.users(v)) == 0 {
			s.remove(v)
			report.VolumesDeleted = append(report.VolumesDeleted, name)
		}
	}
	s.events.emit(events.VolumeEventType, events.ActionPrune, "", attributes{"reclaimed": "0"})
	return c.reply(http.StatusOK, report)
}

func anonymous(v *volume.Volume) bool {
	_, labelled := v.Labels[anonymousLabel]
	return labelled
}

func (s *volumeStore) users(v *volume.Volume) []string {
	return s.index.where(func(ctr *storedContainer) bool {
		return slices.ContainsFunc(ctr.mounts, func(m mountPoint) bool { return m.Name == v.Name })
	})
}

func (s *volumeStore) remove(v *volume.Volume) {
	delete(s.byName, v.Name)
	s.disk.removeFolder(v.Mountpoint)
	s.events.emit(events.VolumeEventType, events.ActionDestroy, v.Name, attributes{"driver": v.Driver})
}

func (s *volumeStore) removeAnonymous(removed *storedContainer) {
	for _, m := range removed.mounts {
		if v := s.byName[m.Name]; v != nil && m.anonymous && len(s.users(v)) == 0 {
			s.remove(v)
		}
	}
}
