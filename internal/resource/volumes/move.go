package volumes

import (
	"context"
	"slices"

	"github.com/shoal-cluster/shoal/internal/resource/homes"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
)

// This file has what a volume's moves need of this package. Package move carries them out.

// maxRemembered bounds the expressions in a volume's record. A volume that would have more stays where it is.
const maxRemembered = 64

// Remember records the hard constraints and whitelists of a container that is about to have a volume writable. They
// say where its data may be. It writes to the store only if some are new to the volume.
func (s *Service) Remember(ctx context.Context, name string, constraints, whitelists []string) error {
	if len(constraints)+len(whitelists) == 0 || s.Store.Format() < 2 {
		return nil
	}
	unlock, err := s.Homes.Lock(ctx, name)
	if err != nil {
		return err
	}
	defer unlock()
	was, cache := s.Homes.Cache(name)
	if cache || was.SharedBy != "" || was.Fixed || len(was.Nodes) == 0 {
		return nil
	}
	union := func(a, b []string) []string { return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b)))) }
	is := was
	is.Constraints, is.Whitelists = union(was.Constraints, constraints), union(was.Whitelists, whitelists)
	switch count := len(is.Constraints) + len(is.Whitelists); {
	case count == len(was.Constraints)+len(was.Whitelists):
		return nil
	case count > maxRemembered:
		is.Constraints, is.Whitelists, is.Fixed = nil, nil, true
	}
	return s.Homes.Put(ctx, is)
}

// ToMove returns the volume that a user wants on target. It returns nil if the volume was on no node yet, and has now
// been made there.
func (s *Service) ToMove(ctx context.Context, ref string, target *view.Engine) (*view.Resource, error) {
	_, name := s.Homes.Split(ref)
	unlock, err := s.Homes.Lock(ctx, name)
	if err != nil {
		return nil, err
	}
	defer unlock()
	copies, err := s.find(ref)
	if err != nil {
		return nil, err
	}
	switch v := copies[0]; {
	case homes.IsCache(v):
		return nil, fault.Invalid("volume %s is a cache volume: each node makes its own, and none moves", name)
	case !v.Local:
		return nil, fault.Invalid("volume %s has the driver %s, which shares it among nodes: only local volumes move",
			name, v.Driver)
	case v.Engine != nil:
		return v, nil
	case s.awaited(v):
		return nil, fault.Conflict("a container that uses volume %s is being created: try again", name)
	}
	_, err = s.createOn(context.WithoutCancel(ctx), target, name, "", false)
	return nil, err
}

// awaited reports whether a create in progress is about to use a volume.
func (s *Service) awaited(v *view.Resource) bool {
	return len(s.Pins.Pinned(subject(v.Name))) > 0 || len(s.Pins.Pinned(sharedSubject(v.Name, v.Driver))) > 0
}
