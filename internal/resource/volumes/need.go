package volumes

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/docker/docker/api/types/volume"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/resource/homes"
	"github.com/shoal-cluster/shoal/internal/resource/locality"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/label"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// Need returns the restriction that mounting a volume puts on a container's node, and the name by which engines
// know that volume. Implied is the request that creates the volume if it is missing.
func (s *Service) Need(implied volume.CreateOptions) (locality.Need, string) {
	only, name := s.Homes.Split(implied.Name)
	if implied.Name = name; only == nil && len(implied.Labels) == 0 && slices.Contains(knownCaches, name) {
		implied.Labels = map[string]string{label.Scope: label.NodeScope}
	}
	need := locality.Need{
		Subject: subject(name),
		Nodes:   func() []*view.Engine { return s.nodesWith(name) },
		Provide: func(ctx context.Context, e *view.Engine) error {
			return s.provide(ctx, e, implied, only == nil, only != nil)
		},
	}

	switch copies := s.Homes.Copies(name); {
	case only != nil:
		need.Nodes = func() []*view.Engine { return []*view.Engine{only} }
	case s.meansCache(implied):
		need = s.cacheNeed(need, name)
	case len(copies) > 0 && !slices.ContainsFunc(copies, isLocal):
		// An engine without the driver would create an empty local volume instead.
		implied.Driver = copies[0].Driver
		need.Nodes = nil
		need.Suits = func(e *view.Engine) bool { return hasDriver(implied.Driver)(e) || homes.On(copies, e) != nil }
		need.Subject = sharedSubject(name, implied.Driver)
	case engine.IsID(name) && len(s.copies(name)) == 0:
		// The store does not record anonymous volumes, so this one may be on a node that is away.
		if unread := s.Engines.Unread(s.Store); len(unread) > 0 {
			need.Nodes = func() []*view.Engine { return unread }
		}
	case len(copies) == 0 && slices.ContainsFunc(s.Engines.Healthy(), hasDriver(cmp.Or(implied.Driver, localDriver))):
		need.Suits = hasDriver(cmp.Or(implied.Driver, localDriver))
	}
	return need, name
}

func subject(name string) string { return locality.Subject(engine.Volume, name) }

func sharedSubject(name, driver string) string { return "driver " + driver + " of " + subject(name) }

// nodesWith returns the nodes that have a volume. It falls back on the nodes of its containers: an engine creates
// a missing volume for a container, as after a prune, and the view may show the container first.
func (s *Service) nodesWith(name string) []*view.Engine {
	if copies := s.Homes.Copies(name); len(copies) > 0 {
		return homes.Engines(copies)
	}
	return view.EnginesOf(s.Containers.UsingVolume(name))
}

// Disposable is Need for a container that can do without the data of a local volume. The volume is created again
// on whichever node is chosen, with the driver and labels of the existing one.
func (s *Service) Disposable(implied volume.CreateOptions) (locality.Need, string) {
	need, name := s.Need(implied)
	copies := s.Homes.Copies(name)
	if need.Nodes == nil || need.Strength == locality.Warm || len(copies) == 0 {
		return need, name
	}
	implied.Name = name
	if model := copies[0]; model.Summary != "" {
		implied.Driver, implied.Labels = model.Driver, model.Labels
	}
	need.Nodes, need.Suits = nil, hasDriver(cmp.Or(implied.Driver, localDriver))
	need.Provide = func(ctx context.Context, e *view.Engine) error { return s.provide(ctx, e, implied, false, false) }
	return need, name
}

// provide creates a volume before its container, so that the store knows its node before it has any data. With
// sole, it refuses to create a second volume of the same name, but for another copy of a cache volume.
func (s *Service) provide(ctx context.Context, e *view.Engine, implied volume.CreateOptions, sole, named bool) error {
	if err := checkScope(implied); err != nil {
		return err
	}
	unlock, err := s.Homes.Lock(ctx, implied.Name)
	if err != nil {
		return err
	}
	defer unlock()
	ctx = context.WithoutCancel(ctx)
	_, cache := s.Homes.Cache(implied.Name)
	copies := s.Homes.Copies(implied.Name)
	switch here := homes.On(copies, e); {
	case here != nil && sole && cache && !homes.IsCache(here):
		err := fault.Conflict("node %s has an ordinary volume with the name of the cache volume %s: "+
			"remove it with `docker volume rm %[1]s/%[2]s`, or choose another node", e.Name(), implied.Name)
		return fault.Also(err, locality.ErrNotHere)
	case here != nil && sole && s.Homes.Home(implied.Name).Partial:
		return fault.Conflict("volume %s may be incomplete, as its node was removed while it was being moved: "+
			"mount it as %s to save what it has, and then remove it", implied.Name, homes.Qualified(here))
	case here != nil:
		return s.Homes.Record(ctx, implied.Name)
	case sole && !cache && slices.ContainsFunc(copies, isLocal):
		err := fault.Conflict("volume %s has gone to %s since the container was placed: try again",
			implied.Name, view.Names(homes.Engines(copies)))
		return fault.Also(err, locality.ErrNotHere)
	case sole && len(copies) == 0:
		if err := s.Homes.CheckAbsent(implied.Name); err != nil {
			return err
		}
	}
	_, err = s.createOn(ctx, e, implied.Name, rawjson.Encode(implied), named)
	return err
}

// HostPath returns the path that a volume will bind when it is created, as with the options o=bind and
// device=PATH. It returns "" if the volume binds none, exists already, or is a cache volume, which binds each node's
// own.
func (s *Service) HostPath(implied volume.CreateOptions) string {
	options := implied.DriverOpts
	if request := s.Homes.Home(implied.Name).Request; request != "" {
		document := rawjson.From(gjson.Parse(request))
		options = engine.StringMap(document.Get("DriverOpts"))
	}
	if !asksForBind(options) || len(s.Homes.Copies(implied.Name)) > 0 || s.meansCache(implied) {
		return ""
	}
	return options["device"]
}

func asksForBind(options map[string]string) bool {
	flags := strings.Split(options["o"], ",")
	return slices.Contains(flags, "bind") || slices.Contains(flags, "rbind")
}
