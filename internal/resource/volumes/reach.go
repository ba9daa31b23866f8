package volumes

import (
	"cmp"
	"slices"
	"time"

	"github.com/docker/docker/api/types/volume"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/resource/reach"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/label"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// Thing describes the volume that ref means.
func (s *Service) Thing(ref string) (reach.Thing, error) {
	copies, err := s.find(ref)
	if err != nil {
		return reach.Thing{}, err
	}
	return s.thing(ref, copies[0]), nil
}

// Unused describes the volumes that a prune would take: the anonymous ones, or with all every one.
func (s *Service) Unused(all bool) (things []reach.Thing) {
	for shown, v := range s.all {
		if _, anonymous := v.Labels[label.AnonymousVolume]; (all || anonymous) && isPlain(v) && s.isDangling(v) {
			things = append(things, s.thing(shown, v))
		}
	}
	return things
}

func (s *Service) thing(ref string, v *view.Resource) reach.Thing {
	t := reach.Thing{Kind: string(engine.Volume), Name: ref, Ref: ref, Labels: v.Labels, Created: s.createdAt(v)}
	if v.Local {
		t.On = s.enginesOf(v)
	}
	return t
}

// createdAt returns a time at which a volume did not exist yet, as late as can be told. An engine tells only the second.
func (s *Service) createdAt(v *view.Resource) time.Time {
	recorded := s.Homes.Home(v.Name).Created
	if v.Engine == nil {
		return recorded
	}
	status := v.Engine.Status()
	told := summaryOf(v, v.Name).Get("CreatedAt").Time().Add(status.ClockLag)
	switch {
	case recorded.IsZero() && !status.API.Has(AllFilterSince): // Such an engine tells when its files last changed.
		return time.Time{}
	case !recorded.IsZero() && recorded.Before(told.Add(time.Second)):
		return recorded
	}
	return told
}

// OpensHost reports whether mounting a volume may give access to the node's host. Implied is as for Need.
func (s *Service) OpensHost(implied volume.CreateOptions) bool {
	_, name := s.Homes.Split(implied.Name)
	return MountsHost(implied) || slices.ContainsFunc(s.copies(name), func(v *view.Resource) bool {
		summary := rawjson.From(gjson.Parse(v.Summary))
		return MountsHost(volume.CreateOptions{Driver: v.Driver, DriverOpts: engine.StringMap(summary.Get("Options"))})
	})
}

// MountsHost reports whether a request for a volume may have its node mount something of its own. The local driver
// passes its options to mount(2), where only a few types of file system are sure to come from elsewhere.
func MountsHost(options volume.CreateOptions) bool {
	o := options.DriverOpts
	if cmp.Or(options.Driver, localDriver) != localDriver || o["device"] == "" {
		return false
	}
	return asksForBind(o) || !slices.Contains([]string{"tmpfs", "nfs", "nfs4", "cifs"}, o["type"])
}
