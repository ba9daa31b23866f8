// Package volumes makes the engines' volumes look like one engine's.
//
// A local volume is on one node and pins its users there. Which node that should
// be is known only with its first container, so until then a new volume is just
// its create request, in the store.
package volumes

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/events"
	"github.com/sirupsen/logrus"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/resource/homes"
	"github.com/shoal-cluster/shoal/internal/resource/locality"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view/eventlog"
	"github.com/shoal-cluster/shoal/internal/view/inventory"
	"github.com/shoal-cluster/shoal/internal/view/roster"
	"github.com/shoal-cluster/shoal/internal/wire/fanout"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/pace"
)

const (
	localDriver = "local"

	// createPatience is how long a removal waits to see whether a create will use the volume.
	createPatience = 2 * time.Second
	createPoll     = 10 * time.Millisecond
)

var errAwaited = fault.Conflict("volume is in use by a container that is being created")

// Service is safe for concurrent use.
type Service struct {
	Engines    *roster.Roster
	Containers *inventory.Inventory
	Homes      *homes.Register
	// Events is told of the volumes that no engine knows yet.
	Events *eventlog.Log
	// NodeNames lists every local volume as node/name, and not only those whose
	// name several nodes have.
	NodeNames bool

	Store *store.Store
	// Pins tells of the creates that are about to use a volume.
	Pins *locality.Pins
	Log  logrus.FieldLogger

	tended claims // the volumes whose move or trial some goroutine is working on
	barred claims // those of them that are being copied, and so take no new user
}

// copies returns what has a name on each node, or else the one that waits for
// its first container and has no engine.
func (s *Service) copies(name string) []*engine.Resource {
	home := s.Homes.Home(name) // first, since its request goes only once there is a copy
	copies := s.Homes.Copies(name)
	if len(copies) == 0 && home.Request != "" {
		return []*engine.Resource{unsettled(home)}
	}
	return copies
}

// find returns the copies of the one volume that ref means: several only if its
// driver shares it among nodes.
func (s *Service) find(ref string) ([]*engine.Resource, error) {
	e, name := s.Homes.Split(ref)
	copies := slices.DeleteFunc(s.copies(name), func(c *engine.Resource) bool { return e != nil && c.Engine != e })
	if e == nil && (len(copies) == 0 || copies[0].Engine == nil) {
		if err := s.Homes.CheckAbsent(name); err != nil {
			return nil, err
		}
	}
	switch {
	case len(copies) == 0:
		return nil, fault.NotFound("get %s: no such volume", ref)
	case len(copies) > 1 && slices.ContainsFunc(copies, isLocal):
		return nil, homes.Ambiguous(copies)
	case copies[0].Engine == nil:
		return copies, nil
	}
	return copies, roster.Reachable(copies[0].Engine, "volume "+name)
}

func isLocal(volume *engine.Resource) bool { return volume.Local }

// Inspect describes a volume.
func (s *Service) Inspect(ctx context.Context, ref string) (string, error) {
	described, err := s.describe(ctx, ref)
	if !errdefs.IsNotFound(err) {
		return described, err
	}
	// It may have been looked for just as it was made or moved.
	_, name := s.Homes.Split(ref)
	unlock, err := s.Homes.Lock(ctx, name)
	if err != nil {
		return "", err
	}
	defer unlock()
	return s.describe(ctx, ref)
}

func (s *Service) describe(ctx context.Context, ref string) (string, error) {
	copies, err := s.find(ref)
	if err != nil {
		return "", err
	}
	v := copies[0]
	if v.Engine == nil {
		return v.Summary, nil
	}
	answer, err := v.Engine.FetchObject(ctx, engine.Call{Path: "/volumes/" + v.Name})
	if err != nil {
		return "", err
	}
	return presented(answer).String(), nil
}

// Remove removes a volume. With force it is no error if there is none.
func (s *Service) Remove(ctx context.Context, ref string, force bool) error {
	for began := time.Now(); ; {
		err := s.tryRemove(ctx, ref, force)
		if !errors.Is(err, errAwaited) || time.Since(began) > createPatience || !pace.Pause(ctx, createPoll) {
			return err
		}
	}
}

// tryRemove fails with errAwaited while a create is about to use the volume. The engine would
// make the volume again for that container, and the view would show it as gone meanwhile.
func (s *Service) tryRemove(ctx context.Context, ref string, force bool) error {
	_, name := s.Homes.Split(ref)
	unlock, err := s.Homes.Lock(ctx, name)
	if err != nil {
		return err
	}
	defer unlock()
	ctx = context.WithoutCancel(ctx)
	if err := s.checkNotMoving(name); err != nil {
		return err
	}
	if s.Homes.Home(name).Move.Committed() { // without its copy, the original would come back
		return s.errUnfinished(name)
	}
	copies, err := s.find(ref)
	switch {
	case force && errdefs.IsNotFound(err):
		return nil
	case err != nil:
		return err
	case copies[0].Engine == nil:
		return s.forget(ctx, name)
	}
	// In this order, a create that ends just now is found by one test or both.
	awaited := s.awaited(copies[0])
	// An engine knows only its own containers, and a shared volume has users elsewhere.
	if users := s.users(copies[0]); len(users) > 0 {
		ids := make([]string, len(users))
		for i, user := range users {
			ids[i] = user.ID
		}
		return fault.Conflict("remove %s: volume is in use - [%s]", name, strings.Join(ids, ", "))
	}
	if awaited {
		return fmt.Errorf("remove %s: %w", name, errAwaited)
	}
	return s.removeCopies(ctx, copies, force)
}

// removeCopies removes an unused volume from its engine. The caller holds its lock.
func (s *Service) removeCopies(ctx context.Context, copies []*engine.Resource, force bool) error {
	e, name := copies[0].Engine, copies[0].Name
	if s.Homes.Home(name).Request != "" { // which would bring the volume back
		if err := s.Homes.Record(ctx, name); err != nil {
			return fmt.Errorf("volume %s was not removed: %w", name, err)
		}
	}
	return s.Homes.Change(ctx, e, name, "removed", func() error {
		call := engine.Call{Method: http.MethodDelete, Path: "/volumes/" + name, Query: url.Values{"force": {strconv.FormatBool(force)}}}
		if _, err := e.Fetch(ctx, call); err != nil {
			return err
		}
		// A shared volume is gone from the other nodes too. One that cannot be read shows that at its next listing.
		others := slices.DeleteFunc(homes.Engines(copies[1:]), func(e *engine.Engine) bool { return !e.Healthy() })
		_ = fanout.Each(others, roster.Concurrency, func(e *engine.Engine) error { return e.RefreshResources(ctx, engine.Volume) })
		return nil
	})
}

// forget drops a volume that no container has used. The caller holds its lock.
func (s *Service) forget(ctx context.Context, name string) error {
	if err := s.Homes.Put(ctx, store.Home{Kind: string(engine.Volume), Name: name, Move: s.Homes.Home(name).Move}); err != nil {
		return err
	}
	s.Events.Append(eventlog.AboutVolume(name, events.ActionDestroy))
	return nil
}

// users returns the containers that mount a volume.
func (s *Service) users(volume *engine.Resource) []*engine.Container {
	return slices.DeleteFunc(s.Containers.UsingVolume(volume.Name), func(c *engine.Container) bool {
		return volume.Local && c.Engine != volume.Engine
	})
}
