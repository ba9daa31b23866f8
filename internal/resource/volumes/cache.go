package volumes

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"

	"github.com/docker/docker/api/types/events"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/volume"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/resource/homes"
	"github.com/shoal-cluster/shoal/internal/resource/locality"
	"github.com/shoal-cluster/shoal/internal/resource/prune"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/label"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// knownCaches are the volumes that a tool mounts in all of its jobs, and only ever fills with downloads. They are made
// as cache volumes, or one running job would hold all others to its node.
var knownCaches = []string{"act-toolcache"}

// checkScope refuses a request whose label shoal.scope cannot be honoured.
func checkScope(options volume.CreateOptions) error {
	switch scope, labelled := options.Labels[label.Scope]; {
	case !labelled:
		return nil
	case scope != label.NodeScope:
		return fault.Invalid("invalid label %s=%s: use %[1]s=%[3]s for a separate volume on each node, "+
			"or leave the label out", label.Scope, scope, label.NodeScope)
	case cmp.Or(options.Driver, localDriver) != localDriver:
		return fault.Invalid("the label %s=%s is only for the driver %s, and not for %s: leave out one of the two",
			label.Scope, scope, localDriver, options.Driver)
	}
	return nil
}

// wholeCache describes a cache volume as clients see it: as one volume, which is on no one engine.
func wholeCache(home store.Home, copies []*view.Resource) *view.Resource {
	whole := pending(home)
	if i := slices.IndexFunc(copies, func(c *view.Resource) bool { return homes.IsCache(c) && c.Summary != "" }); i >= 0 {
		summary := rawjson.From(gjson.Parse(whole.Summary))
		summary.Set("Mountpoint", rawjson.Encode(gjson.Get(copies[i].Summary, "Mountpoint").Str))
		whole.Summary = summary.String()
	}
	return whole
}

func isWholeCache(v *view.Resource) bool { return v.Engine == nil && homes.IsCache(v) }

// enginesOf returns the nodes that a volume takes room on.
func (s *Service) enginesOf(v *view.Resource) []*view.Engine {
	switch {
	case isWholeCache(v):
		copies, _ := s.cacheNodes(v.Name)
		return copies
	case v.Engine == nil:
		return nil
	}
	return []*view.Engine{v.Engine}
}

// cacheNodes returns the nodes that have a copy of a cache volume, and those on which its name is taken by an
// ordinary volume, as one that a node had before it joined.
func (s *Service) cacheNodes(name string) (copies, taken []*view.Engine) {
	for _, v := range s.Homes.Copies(name) {
		if homes.IsCache(v) {
			copies = append(copies, v.Engine)
		} else {
			taken = append(taken, v.Engine)
		}
	}
	return copies, taken
}

// meansCache reports whether a mount is of a cache volume. An existing volume keeps its scope, as it does its labels.
func (s *Service) meansCache(implied volume.CreateOptions) bool {
	if known := s.listed(implied.Name); len(known) > 0 {
		return isWholeCache(known[0])
	}
	return implied.Labels[label.Scope] == label.NodeScope
}

// cacheNeed turns the need for a volume into that for a cache volume.
func (s *Service) cacheNeed(need locality.Need, name string) locality.Need {
	need.Strength = locality.Warm
	need.Nodes = func() []*view.Engine {
		copies, _ := s.cacheNodes(name)
		return copies
	}
	if _, taken := s.cacheNodes(name); len(taken) > 0 {
		need.Suits = func(e *view.Engine) bool { return !slices.Contains(taken, e) }
	}
	return need
}

// unreadOf returns the nodes that may have a copy of a cache volume, and whose containers are not known.
func (s *Service) unreadOf(v *view.Resource) []*view.Engine {
	if !isWholeCache(v) {
		return nil
	}
	engines := s.enginesOf(v)
	return slices.DeleteFunc(s.Engines.Unread(s.Store), func(e *view.Engine) bool { return !slices.Contains(engines, e) })
}

// removeCache removes an unused cache volume, or one node's copy of it. The caller holds its lock.
func (s *Service) removeCache(ctx context.Context, v *view.Resource) error {
	if unread := s.unreadOf(v); len(unread) > 0 {
		return fault.Unavailable("volume %s may be in use on %s, whose containers are not known: "+
			"wait for that, or remove it with docker node rm", v.Name, view.Names(unread))
	}
	// The labels of its last copy may be all that says what the volume is.
	if err := s.Homes.Record(ctx, v.Name); err != nil {
		return err
	}
	if err := s.Homes.RemoveCopies(ctx, v.Name, s.enginesOf(v)); err != nil || !isWholeCache(v) {
		return err
	}
	return s.forget(ctx, v.Name)
}

// pruneOn prunes the volumes of one engine. An engine cannot be told to keep the idle copies of cache volumes, but
// their loss is not the end of those volumes, so they cause no event, and are reported as node/name.
func (s *Service) pruneOn(ctx context.Context, e *view.Engine, args filters.Args) (prune.Report, error) {
	withdraw := map[string]func(){}
	for _, v := range e.Mirror.Resources(engine.Volume) {
		if homes.AsksForCache(s.Homes.Home(v.Name)) && homes.IsCache(homes.On(s.Homes.Copies(v.Name), e)) {
			withdraw[v.Name] = s.Homes.Expect(e, events.ActionDestroy, v.Name)
		}
	}
	report, err := prune.Resources(ctx, e, engine.Volume, args)
	for i, name := range report.Strings() {
		if withdraw[name] != nil {
			delete(withdraw, name)
			report.Deleted[i] = json.RawMessage(rawjson.Encode(e.Name() + "/" + name))
		}
	}
	for _, kept := range withdraw {
		kept()
	}
	return report, err
}
