// Package volumes presents the volumes of all engines as if they belonged to one engine.
//
// A local volume exists on one node, and its containers must run there. The best node is not known until the first
// container is placed. Until then a new volume is pending: it exists only as a create request in the store.
//
// A cache volume keeps that request for life, and each node that needs the volume makes a copy of its own from it.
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
	"sync"
	"time"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/events"
	"github.com/sirupsen/logrus"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/resource/homes"
	"github.com/shoal-cluster/shoal/internal/resource/locality"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/view/eventlog"
	"github.com/shoal-cluster/shoal/internal/view/inventory"
	"github.com/shoal-cluster/shoal/internal/wire/fanout"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/pace"
)

const (
	localDriver = "local"

	// createTimeout is how long a removal waits to see whether a create in progress will use the volume.
	createTimeout = 2 * time.Second
	createPoll    = 10 * time.Millisecond
)

var errAwaited = fault.Conflict("volume is in use by a container that is being created")

// Service answers the volume routes, and prepares volumes for containers. It is safe for concurrent use.
type Service struct {
	Engines    *view.Roster
	Containers *inventory.Inventory
	Homes      *homes.Register
	// Events gets the events of pending volumes, which no engine reports.
	Events *eventlog.Log
	// NodeNames lists every local volume as node/name. Otherwise that form is only for names that several nodes have.
	NodeNames bool

	Store *store.Store
	// Pins has the creates in progress that are about to use a volume.
	Pins *locality.Pins
	Gate *locality.Gate
	Log  logrus.FieldLogger

	trials sync.Map // the names of the trial volumes on which some goroutine is working
}

// copies returns the volumes of a name on all nodes. If there are none, it returns the pending volume of that
// name, if any, whose Engine is nil. A cache volume is like a pending one, and comes first, before its copies.
func (s *Service) copies(name string) []*view.Resource {
	home, cache := s.Homes.Cache(name) // Read this first: the request is deleted only after a copy exists.
	copies := s.Homes.Copies(name)
	if cache {
		return slices.Insert(copies, 0, wholeCache(home, copies))
	}
	if len(copies) == 0 && home.Request != "" {
		return []*view.Resource{pending(home)}
	}
	return copies
}

// find returns the copies of the one volume that ref means. There are several only if its driver shares it among
// nodes.
func (s *Service) find(ref string) ([]*view.Resource, error) {
	e, name := s.Homes.Split(ref)
	copies := slices.DeleteFunc(s.copies(name), func(c *view.Resource) bool { return e != nil && c.Engine != e })
	if e == nil && (len(copies) == 0 || len(copies) == 1 && copies[0].Engine == nil) {
		if err := s.Homes.CheckAbsent(name); err != nil {
			return nil, err
		}
	}
	switch {
	case len(copies) == 0:
		return nil, fault.NotFound("get %s: no such volume", ref)
	case isWholeCache(copies[0]):
		return copies[:1], nil
	case len(copies) > 1 && slices.ContainsFunc(copies, isLocal):
		return nil, homes.Ambiguous(copies)
	case copies[0].Engine == nil:
		return copies, nil
	}
	return copies, view.Reachable(copies[0].Engine, "volume "+name)
}

func isLocal(volume *view.Resource) bool { return volume.Local }

// Inspect describes a volume.
func (s *Service) Inspect(ctx context.Context, ref string) (string, error) {
	_, name := s.Homes.Split(ref)
	return s.Homes.Describe(ctx, name, func() (string, error) {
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
	})
}

// Remove removes a volume. With force, a missing volume is not an error.
func (s *Service) Remove(ctx context.Context, ref string, force bool) error {
	_, name := s.Homes.Split(ref)
	return s.removeWith(ctx, []string{subject(name), locality.Leftovers(subject(name))}, ref, force)
}

// RemoveOrphan removes the volume of a container that is gone, for a request that may still hold that container at the
// gate. So it waits only for a move that has begun: one that is to come may be waiting for the request.
func (s *Service) RemoveOrphan(ctx context.Context, name string) error {
	return s.removeWith(ctx, []string{locality.Leftovers(subject(name))}, name, false)
}

func (s *Service) removeWith(ctx context.Context, subjects []string, ref string, force bool) error {
	hold, err := s.Gate.Enter(ctx, subjects, nil)
	if err != nil {
		return err
	}
	defer hold.Release()
	for began := time.Now(); ; {
		err := s.tryRemove(ctx, ref, force)
		if !errors.Is(err, errAwaited) || time.Since(began) > createTimeout || !pace.Pause(ctx, createPoll) {
			return err
		}
	}
}

// tryRemove fails with errAwaited while a create is about to use the volume. The engine would recreate the volume
// for that container, while the view would show it as gone.
func (s *Service) tryRemove(ctx context.Context, ref string, force bool) error {
	_, name := s.Homes.Split(ref)
	unlock, err := s.Homes.Lock(ctx, name)
	if err != nil {
		return err
	}
	defer unlock()
	ctx = context.WithoutCancel(ctx)
	if move := s.Homes.Home(name).Move; move != nil { // The hidden one would reappear.
		return homes.Uncleared(s.Engines, subject(name), move)
	}
	copies, err := s.find(ref)
	switch {
	case force && errdefs.IsNotFound(err):
		return nil
	case err != nil:
		return err
	case copies[0].Engine == nil && !isWholeCache(copies[0]):
		return s.forget(ctx, name)
	}
	// The pins are read before the users, so that a create which ends just now is in at least one of them.
	awaited := s.awaited(copies[0])
	// The engine knows only its own containers, but a shared volume can have users on other nodes.
	if users := s.users(copies[0]); len(users) > 0 {
		ids := make([]string, len(users))
		for i, user := range users {
			ids[i] = user.PublicID()
		}
		return fault.Conflict("remove %s: volume is in use - [%s]", name, strings.Join(ids, ", "))
	}
	if awaited {
		return fmt.Errorf("remove %s: %w", name, errAwaited)
	}
	if homes.IsCache(copies[0]) {
		return s.removeCache(ctx, copies[0])
	}
	return s.removeCopies(ctx, copies, force)
}

// removeCopies removes an unused volume from its engine. The caller holds its lock.
func (s *Service) removeCopies(ctx context.Context, copies []*view.Resource, force bool) error {
	e, name := copies[0].Engine, copies[0].Name
	if s.Homes.Home(name).Request != "" { // The stored request would bring the volume back as a pending one.
		if err := s.Homes.Record(ctx, name); err != nil {
			return fmt.Errorf("volume %s was not removed: %w", name, err)
		}
	}
	return s.Homes.Change(ctx, e, name, "removed", func() error {
		call := removeCall(name)
		call.Query = url.Values{"force": {strconv.FormatBool(force)}}
		if _, err := e.Fetch(ctx, call); err != nil {
			return err
		}
		// A shared volume is gone from the other nodes too. A node that cannot be read now catches up the next time that
		// it is listed.
		others := slices.DeleteFunc(homes.Engines(copies[1:]), func(e *view.Engine) bool { return !e.Healthy() })
		refresh := func(e *view.Engine) error { return e.Mirror.RefreshResources(ctx, engine.Volume) }
		_ = fanout.Each(others, view.Concurrency, refresh)
		return nil
	})
}

func removeCall(name string) engine.Call {
	return engine.Call{Method: http.MethodDelete, Path: "/volumes/" + name}
}

// forget deletes a pending volume, or a cache volume that has no copies. The caller holds its lock.
func (s *Service) forget(ctx context.Context, name string) error {
	home := store.Home{Kind: string(engine.Volume), Name: name, Move: s.Homes.Home(name).Move}
	if err := s.Homes.Put(ctx, home); err != nil {
		return err
	}
	s.Events.Append(eventlog.AboutVolume(name, events.ActionDestroy))
	return nil
}

// users returns the containers that mount a volume.
func (s *Service) users(volume *view.Resource) []*view.Container {
	users := s.Containers.UsingVolume(volume.Name)
	if isWholeCache(volume) {
		_, taken := s.cacheNodes(volume.Name)
		return slices.DeleteFunc(users, func(c *view.Container) bool { return slices.Contains(taken, c.Engine) })
	}
	return slices.DeleteFunc(users, func(c *view.Container) bool { return volume.Local && c.Engine != volume.Engine })
}
