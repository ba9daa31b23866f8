package volumes

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"net/url"
	"slices"
	"time"

	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/volume"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/resource/homes"
	"github.com/shoal-cluster/shoal/internal/resource/prune"
	"github.com/shoal-cluster/shoal/internal/resource/reach"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/fanout"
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

// Exists reports whether the cluster has a volume of the given name.
func (s *Service) Exists(name string) bool { return len(s.copies(name)) > 0 }

// PruneWithin is Prune for a confined caller. Of a cache volume that is out of its reach, it takes its own node's copy.
func (s *Service) PruneWithin(ctx context.Context, args filters.Args, within *reach.Reach) (prune.Report, error) {
	all, err := args.GetBoolOrDefault("all", false)
	if err != nil {
		return prune.Report{}, err
	}
	var unused []reach.Thing
	add := func(ref string, v *view.Resource) {
		if _, anonymous := v.Labels[label.AnonymousVolume]; (all || anonymous) && isPlain(v) && s.isDangling(v) {
			unused = append(unused, s.thing(ref, v))
		}
	}
	for shown, v := range s.all {
		if add(shown, v); isWholeCache(v) && !within.Has(s.thing(shown, v)) {
			if own := homes.On(s.Homes.Copies(v.Name), s.Engines.ByID(within.Node)); own != nil && homes.IsCache(own) {
				add(homes.Qualified(own), own)
			}
		}
	}
	things, err := prune.Select(within, unused, args, "all")
	if err != nil {
		return prune.Report{}, err
	}
	sizeOf := measure(ctx, things)
	report, err := prune.Each(things, func(t reach.Thing) (string, int64, error) {
		_, name := s.Homes.Split(t.Ref)
		return t.Ref, sizeOf(name, t.On), s.Remove(ctx, t.Ref, false)
	})
	report.Deleted = append([]json.RawMessage{}, report.Deleted...) // An engine's list is never null.
	return report, err
}

// measure asks the things' nodes for the sizes of their volumes. Those are only for a report, so a failure counts as 0.
func measure(ctx context.Context, things []reach.Thing) (sizeOf func(name string, on []*view.Engine) int64) {
	sizes := map[*view.Engine]map[string]int64{}
	for _, t := range things {
		for _, e := range t.On {
			sizes[e] = map[string]int64{}
		}
	}
	_ = fanout.Each(slices.Collect(maps.Keys(sizes)), view.Concurrency, func(e *view.Engine) error {
		usage, err := e.FetchObject(ctx, engine.Call{Path: "/system/df", Query: url.Values{"type": {"volume"}}})
		for _, v := range usage.Get("Volumes").Array() {
			sizes[e][v.Get("Name").Str] = v.Get("UsageData.Size").Int()
		}
		return err
	})
	return func(name string, on []*view.Engine) (size int64) {
		for _, e := range on {
			size += sizes[e][name]
		}
		return size
	}
}

func (s *Service) thing(ref string, v *view.Resource) reach.Thing {
	t := reach.Thing{Kind: string(engine.Volume), Name: ref, Ref: ref, Labels: v.Labels, Created: s.createdAt(v)}
	if v.Local {
		t.On = s.enginesOf(v)
	}
	if v.Engine != nil && gjson.Get(v.Summary, "Labels."+gjson.Escape(label.Move)).Exists() {
		t.Arrived = gjson.Get(v.Summary, "CreatedAt").Time().Add(v.Engine.Status().ClockLag + time.Second)
	}
	return t
}

// createdAt returns when a volume was made, or a little earlier: an engine tells only the second.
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
