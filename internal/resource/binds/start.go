package binds

import (
	"context"
	"errors"
	"slices"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/resource/locality"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view/roster"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
)

// AdmitStart refuses the start of a container whose node would not be given it today, as when
// another copy of its files has been written to since. Until release, it counts as running.
func (f *Finder) AdmitStart(ctx context.Context, c *engine.Container) (release func(), err error) {
	f.admitted.Store(c.ID, true) // first, so that of two starts at once each sees the other
	release = func() { f.admitted.Delete(c.ID) }
	var uses []Use
	for _, name := range c.Binds {
		use := Use{name, Read}
		if mayWrite(c, name) {
			use.Access = Write
		}
		uses = append(uses, use)
	}
	uses = slices.DeleteFunc(f.normalize(uses), func(use Use) bool { return !f.recall(use, c).mayBeStale() })
	if len(uses) > 0 {
		if err := (&Search{finder: f, starting: c}).admit(ctx, uses); err != nil {
			release()
			return nil, err
		}
	}
	return release, nil
}

// mayBeStale reports whether the agents must be asked before the container starts. Most start
// on the only node that counts, and need neither them nor the store.
func (h history) mayBeStale() bool {
	record := h.record
	switch {
	case record.Path == "" && len(h.sources()) == 0:
		return false
	case record.ID != 0 && !h.starting.State.Ended(): // its create has seen the shared folder there
		return false
	case h.use.Access == Write && (isOnlyRead(record) || slices.ContainsFunc(h.below, isOnlyRead)):
		return true // the store must hear of the writer, or readers would keep to the unchanged copies
	case h.use.Access == Read && !record.Written && len(h.sources()) == 0 && (record.Digest != 0 || !record.Filled):
		// Copies that are only read are changed by hand, one node after another, with restarts in between.
		return false
	}
	return slices.ContainsFunc(slices.Concat(h.homes(), h.mustJoin()), func(e *engine.Engine) bool { return e != h.starting.Engine })
}

// isOnlyRead reports whether a record lets readers go to any copy with its digest.
func isOnlyRead(record store.HostPath) bool { return record.Digest != 0 }

// admit goes the way of a create that can have only the starting container's node.
func (s *Search) admit(ctx context.Context, uses []Use) error {
	c := s.starting
	for {
		ties, _, err := s.Plan(ctx, uses)
		if err != nil || slices.ContainsFunc(s.parts, part.hasOldAgent) {
			return err
		}
		if err = unmet(ties, c); err == nil {
			err = s.check(ctx, c.Engine)
		} else if s.Reconsider() {
			continue
		}
		if !errors.Is(err, ErrNotThere) {
			return err
		}
	}
}

// hasOldAgent reports whether an agent of the first release keeps the starting container's files from
// being compared. They may well be shared, and an upgrade must not keep services from starting.
func (p part) hasOldAgent() bool {
	return slices.ContainsFunc(append(p.history.homes(), p.history.starting.Engine), func(e *engine.Engine) bool {
		return isUncompared(p.survey.states[e])
	})
}

// unmet returns the refusal for the first tie that rules out a container's node.
func unmet(ties []locality.Need, c *engine.Container) error {
	for _, t := range ties {
		if t.Strength == locality.Preferred || t.Nodes == nil {
			continue
		}
		if nodes := t.Nodes(); len(nodes) > 0 && !slices.Contains(nodes, c.Engine) {
			return fault.Conflict("container %s is on %s, and would not share the files of %s, which is on %s: create it anew, "+
				"stop that path's containers and make the copies alike, or give the manager --per-node-path",
				c.Name, c.Engine.Name(), t.Subject, roster.Names(nodes))
		}
	}
	return nil
}
