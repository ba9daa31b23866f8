package binds

import (
	"context"
	"errors"
	"slices"

	"github.com/shoal-cluster/shoal/internal/resource/locality"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
)

// AdmitStart refuses to start a container on a node where it could not be created now, as when another copy of its
// files has been written to since. The container counts as running until release is called.
func (f *Finder) AdmitStart(ctx context.Context, c *view.Container) (release func(), err error) {
	f.admitted.Store(c.ID, true) // This comes first, so that two concurrent starts see each other.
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

// mayBeStale reports whether the agents must be asked before the container starts. Most containers start on the
// only node that counts, and need neither the agents nor the store.
func (h history) mayBeStale() bool {
	record := h.record
	switch {
	case record.Path == "" && len(h.sources()) == 0:
		return false
	case record.ID != 0 && !h.starting.State.Ended(): // Its create has just seen the shared folder there.
		return false
	case h.use.Access == Write && (isOnlyRead(record) || slices.ContainsFunc(h.below, isOnlyRead)):
		return true // The store must record the writer, or readers would stay with the unchanged copies.
	case h.use.Access == Read && !record.Written && len(h.sources()) == 0 && (record.Digest != 0 || !record.Filled):
		// People update read-only copies by hand, one node after another, with restarts in between.
		return false
	}
	isElsewhere := func(e *view.Engine) bool { return e != h.starting.Engine }
	return slices.ContainsFunc(slices.Concat(h.homes(), h.mustJoin()), isElsewhere)
}

// isOnlyRead reports whether a record lets readers go to any copy with its digest.
func isOnlyRead(record store.HostPath) bool { return record.Digest != 0 }

// admit takes the steps of a create for which the starting container's node is the only candidate.
func (s *Search) admit(ctx context.Context, uses []Use) error {
	c := s.starting
	for {
		needs, _, err := s.Plan(ctx, uses)
		if err != nil || slices.ContainsFunc(s.parts, part.hasOldAgent) {
			return err
		}
		if err = unmet(needs, c); err == nil {
			err = s.check(ctx, c.Engine)
		} else if s.Reconsider() {
			continue
		}
		if !errors.Is(err, ErrNotThere) {
			return err
		}
	}
}

// hasOldAgent reports whether the starting container's files cannot be compared because an agent is of the first
// release. They may well be shared, and an upgrade must not keep services from starting.
func (p part) hasOldAgent() bool {
	return slices.ContainsFunc(append(p.history.homes(), p.history.starting.Engine), func(e *view.Engine) bool {
		return isUncompared(p.survey.states[e])
	})
}

// unmet returns the refusal for the first need that rules out a container's node.
func unmet(needs []locality.Need, c *view.Container) error {
	for _, need := range needs {
		if need.Strength == locality.Preferred || need.Nodes == nil {
			continue
		}
		if nodes := need.Nodes(); len(nodes) > 0 && !slices.Contains(nodes, c.Engine) {
			return fault.Conflict("container %s is on %s, and would not share the files of %s, which is on %s: "+
				"create it anew, stop that path's containers and make the copies alike, "+
				"or give the manager --per-node-path",
				c.Name, c.Engine.Name(), need.Subject, view.Names(nodes))
		}
	}
	return nil
}
