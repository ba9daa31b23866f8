package volumes

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/docker/docker/api/types/volume"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/resource/homes"
	"github.com/shoal-cluster/shoal/internal/resource/locality"
	"github.com/shoal-cluster/shoal/internal/view/roster"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// Need returns what binds a container to a volume that it mounts, and the name by
// which an engine knows that volume. Implied is how to create it if it is missing.
func (s *Service) Need(implied volume.CreateOptions) (locality.Need, string) {
	only, name := s.Homes.Split(implied.Name)
	implied.Name = name
	t := locality.Need{
		Subject: subject(name),
		WayOut:  "a local volume is on one node, so remove its containers and move it with `shoal volume move " + name + " NODE`",
		Nodes:   func() []*engine.Engine { return s.nodesWith(name) },
		Provide: func(ctx context.Context, e *engine.Engine) error { return s.settle(ctx, e, implied, only == nil) },
	}

	switch copies := s.Homes.Copies(name); {
	case only != nil:
		t.Nodes = func() []*engine.Engine { return []*engine.Engine{only} }
	case len(copies) > 0 && !slices.ContainsFunc(copies, isLocal):
		// An engine without the driver would make an empty local volume instead.
		implied.Driver = copies[0].Driver
		t.Nodes, t.Suits = nil, func(e *engine.Engine) bool { return hasDriver(implied.Driver)(e) || homes.On(copies, e) != nil }
		t.Subject = sharedSubject(name, implied.Driver)
	case engine.IsID(name) && len(s.copies(name)) == 0:
		// The store does not record anonymous volumes, so it may be on a node that is away.
		if unread := s.Engines.Unread(s.Store); len(unread) > 0 {
			t.Nodes = func() []*engine.Engine { return unread }
		}
	case len(copies) == 0 && slices.ContainsFunc(s.Engines.Healthy(), hasDriver(cmp.Or(implied.Driver, localDriver))):
		t.Suits = hasDriver(cmp.Or(implied.Driver, localDriver))
	}
	return t, name
}

func subject(name string) string { return "volume " + name }

func sharedSubject(name, driver string) string {
	return fmt.Sprintf("driver %s of volume %s", driver, name)
}

// nodesWith returns the nodes that have a volume. An engine makes a missing one for a container,
// as when a prune has just taken it, and the view may show that container first.
func (s *Service) nodesWith(name string) []*engine.Engine {
	if copies := s.Homes.Copies(name); len(copies) > 0 {
		return homes.Engines(copies)
	}
	return roster.Of(s.Containers.UsingVolume(name))
}

// Disposable is Tie for a container that can do without a local volume's data. The volume
// is made again on whichever node is chosen, like the one that exists.
func (s *Service) Disposable(implied volume.CreateOptions) (locality.Need, string) {
	t, name := s.Need(implied)
	copies := s.Homes.Copies(name)
	if t.Nodes == nil || len(copies) == 0 {
		return t, name
	}
	implied.Name = name
	if model := copies[0]; model.Summary != "" {
		implied.Driver, implied.Labels = model.Driver, model.Labels
	}
	t.Nodes, t.Suits = nil, hasDriver(cmp.Or(implied.Driver, localDriver))
	t.Provide = func(ctx context.Context, e *engine.Engine) error { return s.settle(ctx, e, implied, false) }
	return t, name
}

// settle creates the volume before its container, so that where it lives is in
// the store before any data is in it. With sole, it makes no second one of the name.
func (s *Service) settle(ctx context.Context, e *engine.Engine, implied volume.CreateOptions, sole bool) error {
	unlock, err := s.Homes.Lock(ctx, implied.Name)
	if err != nil {
		return err
	}
	defer unlock()
	ctx = context.WithoutCancel(ctx)
	if err := s.checkNotMoving(implied.Name); err != nil {
		return err
	}
	switch copies := s.Homes.Copies(implied.Name); {
	case homes.On(copies, e) != nil:
		return s.Homes.Record(ctx, implied.Name)
	case sole && slices.ContainsFunc(copies, isLocal):
		err := fault.Conflict("volume %s has gone to %s since the container was placed: try again", implied.Name, roster.Names(homes.Engines(copies)))
		return fault.Also(err, locality.ErrNotHere)
	case sole && len(copies) == 0:
		if err := s.Homes.CheckAbsent(implied.Name); err != nil {
			return err
		}
	}
	_, err = s.createOn(ctx, e, implied.Name, rawjson.Encode(implied))
	return err
}

// HostPath returns the path that a volume which is yet to be made will bind, as
// one with the options o=bind and device=PATH does, or nothing.
func (s *Service) HostPath(implied volume.CreateOptions) string {
	options := implied.DriverOpts
	if request := s.Homes.Home(implied.Name).Request; request != "" {
		document := rawjson.From(gjson.Parse(request))
		options = engine.StringMap(document.Get("DriverOpts"))
	}
	binds := slices.ContainsFunc(strings.Split(options["o"], ","), func(o string) bool { return o == "bind" || o == "rbind" })
	if !binds || len(s.Homes.Copies(implied.Name)) > 0 {
		return ""
	}
	return options["device"]
}
