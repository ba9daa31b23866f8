package binds

import (
	"maps"
	"slices"

	"github.com/shoal-cluster/shoal/internal/agent/hostpath"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
)

// verdict is where one use of a path may be placed.
type verdict struct {
	// nodes are the nodes that the container may go to. An empty list allows any.
	nodes []*view.Engine
	// preferred are chosen if they fit.
	preferred []*view.Engine
	// vacant is set if no files were found.
	vacant bool
	// unsure is set if the path may exist on a node that cannot be asked.
	unsure bool
}

func (v verdict) allows(e *view.Engine) bool {
	return len(v.nodes) == 0 || slices.Contains(v.nodes, e)
}

// judge returns the nodes that would give a container the same files as the path's earlier containers.
func (h history) judge(s *survey) (verdict, error) {
	use := h.use
	if use.Access == Own {
		return h.byExistence(use.Path, s), nil
	}
	record, err := h.merged(s)
	if err != nil {
		return verdict{}, err
	}
	home := h.Engines.ByID(record.NodeID)
	atHome := s.states[home]
	var readers, writers []*view.Engine
	// A path may have thousands of containers, so they are examined only if they could miss each other's writes.
	if (use.Access == Write || record.Written || home == nil) && !s.isOneFolder() {
		readers, writers = h.activeUsers()
	}
	// Ignore readers that have other files or none. They cannot share files with this container wherever it goes.
	if len(s.where(holdsFiles)) > 0 {
		readers = slices.DeleteFunc(readers, func(e *view.Engine) bool {
			return !mayHoldFiles(s.states[e]) || holdsFiles(atHome) && s.states[e].Digest != atHome.Digest
		})
	}
	if use.Access == Write && s.areApart(readers) {
		return verdict{}, fault.Conflict("path %s has copies on %s "+
			"whose containers would not all see what this one writes: mount it read-only, "+
			"stop those containers first, or choose with -e constraint:node==NAME", use.Path, view.Names(readers))
	}
	// A copy is as good as the original only if no active container would miss a write.
	copies := len(writers) == 0 && (use.Access == Read || !slices.Contains(readers, home))
	neverWritten := home != nil && use.Access == Read && !record.Written
	// For readers that were last given an empty folder, any empty folder is a copy.
	readsEmpty := neverWritten && !record.Filled

	recorded := hostpath.State{ID: record.ID, Digest: record.Digest}
	same := s.where(func(state hostpath.State) bool { return alike(state, recorded, copies) })
	// If no node has the recorded files, follow the home. The exception is a home that is away while the path is only
	// read and its copies used to agree: they have all changed since, and need not wait for it.
	waitsForHome := !atHome.Known && !readsEmpty && (!neverWritten || !record.Uniform)
	if len(same) == 0 && home != nil && (mayHoldFiles(atHome) || waitsForHome) {
		same = s.withAlike([]*view.Engine{home}, copies)
	}
	if len(same) > 0 && neverWritten {
		return s.orUncompared(same, atHome), nil
	} else if len(same) > 0 {
		return verdict{nodes: same}, nil
	}

	holders := s.where(holdsFiles)
	if len(holders) == 0 {
		holders = s.where(mayHoldFiles)
	}
	switch {
	case len(holders) == 0 && readsEmpty && len(s.where(hostpath.State.Exists)) > 0:
		return verdict{nodes: s.where(hostpath.State.Exists), vacant: true}, nil
	case len(holders) == 0:
		return h.withoutFiles(s, home, slices.Contains(writers, home))
	case record.Filled && atHome.Empty:
		return verdict{}, fault.Conflict("path %s is now empty on %s, whose files its containers were given, "+
			"and has files on %s: remove it where it is not wanted, or choose with -e constraint:node==NAME",
			use.Path, home.Name(), view.Names(holders))
	}
	// Without a record, the containers that exist show which files are in use.
	users := h.Containers.UsingPath(use.Path)
	inUse := common(view.EnginesOf(users), holders)
	inUse = append(inUse, view.EnginesOf(slices.DeleteFunc(users, func(c *view.Container) bool {
		return !slices.Contains(s.silent, c.Engine) || !mayWrite(c, use.Path)
	}))...)
	if len(inUse) > 0 {
		return verdict{nodes: s.withAlike(inUse, copies)}, nil
	}
	return verdict{nodes: holders}, nil
}

// orUncompared prefers the nodes that have the same files. It also allows those that cannot be
// compared because an agent is of the first release, so that readers can move during an upgrade.
func (s *survey) orUncompared(same []*view.Engine, atHome hostpath.State) verdict {
	others := s.where(func(state hostpath.State) bool {
		return isUncompared(state) || isUncompared(atHome) && mayHoldFiles(state)
	})
	if len(others) == 0 {
		return verdict{nodes: same}
	}
	return verdict{nodes: s.withAlike(slices.Concat(same, others), false), preferred: same}
}

// areApart reports whether some of the nodes are known not to see each other's writes.
func (s *survey) areApart(nodes []*view.Engine) bool {
	ids, lacking := map[uint64]bool{}, 0
	for _, e := range nodes {
		if ids[s.states[e].ID] = true; s.states[e].Missing > 0 {
			lacking++
		}
	}
	delete(ids, 0)
	return len(ids)+lacking > 1
}

// withoutFiles judges a path that is empty or missing on every node that has answered.
func (h history) withoutFiles(s *survey, home *view.Engine, beingWritten bool) (verdict, error) {
	use := h.use
	users, existing := h.users(use.Path), s.where(hostpath.State.Exists)
	if home != nil && (s.states[home].Exists() || slices.Contains(users, home) || beingWritten) {
		return verdict{nodes: s.withAlike([]*view.Engine{home}, false), vacant: true}, nil
	}
	if len(s.silent) > 0 && len(s.where(isUnknown)) < len(s.states) && !s.isOneFolder() {
		return verdict{}, fault.Unavailable("path %s has no files on the nodes that answer, and may have on %s, "+
			"which cannot be asked: wait, remove a node that will not return with docker node rm, "+
			"choose with -e constraint:node==NAME, or give the manager --per-node-path",
			use.Path, view.Names(s.silent))
	}
	v := h.byExistence(use.Path, s)
	v.vacant = true
	if inUse := common(users, existing); len(inUse) > 0 {
		v.nodes = s.withAlike(inUse, false)
	}
	return v, nil
}

// byExistence returns the nodes that have a path, whatever they have there.
func (f *Finder) byExistence(name string, s *survey) verdict {
	if existing := s.where(hostpath.State.Exists); len(existing) > 0 {
		return verdict{nodes: existing}
	}
	unknown := slices.Concat(s.where(isUnknown), s.silent)
	v := verdict{unsure: len(unknown) > 0 && s.size() > 1}
	if slices.ContainsFunc(unknown, (*view.Engine).Healthy) {
		// The path may exist everywhere, as a socket does. Following its other users would then put them all on one
		// node, so only the nodes that are known to lack it are ruled out.
		if len(common(f.users(name), unknown)) > 0 {
			v.nodes = unknown
		}
		return v
	}
	// The engine will create the path when the container starts, so later users follow that container. The first user
	// prefers the nodes on which the longest part of the path exists.
	v.nodes = f.users(name)
	byMissing := map[int][]*view.Engine{}
	for e, state := range s.states {
		byMissing[state.Missing] = append(byMissing[state.Missing], e)
	}
	if len(byMissing) > 1 {
		v.preferred = byMissing[slices.Min(slices.Collect(maps.Keys(byMissing)))]
	}
	return v
}

// withAlike returns the given nodes, and those that have the same files as any of them.
func (s *survey) withAlike(nodes []*view.Engine, copies bool) []*view.Engine {
	ids, digests, all := map[uint64]bool{}, map[uint64]bool{}, map[*view.Engine]bool{}
	for _, e := range nodes {
		ids[s.states[e].ID], digests[s.states[e].Digest], all[e] = true, copies, true
	}
	ids[0], digests[0] = false, false
	for _, e := range s.where(func(state hostpath.State) bool { return ids[state.ID] || digests[state.Digest] }) {
		all[e] = true
	}
	return slices.Collect(maps.Keys(all))
}

// common returns the nodes that are in both lists.
func common(a, b []*view.Engine) (both []*view.Engine) {
	inA := make(map[*view.Engine]bool, len(a))
	for _, e := range a {
		inA[e] = true
	}
	for _, e := range b {
		if inA[e] {
			both = append(both, e)
		}
	}
	return both
}
