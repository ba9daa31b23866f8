package binds

import (
	"maps"
	"slices"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/fault"
	"github.com/shoal-cluster/shoal/internal/hostpath"
	"github.com/shoal-cluster/shoal/internal/roster"
	"github.com/shoal-cluster/shoal/internal/store"
)

// verdict is where one use of a path may be placed.
type verdict struct {
	// nodes are those that it may go to. None means any.
	nodes []*engine.Engine
	// nearest are preferred for a path that no node has: they have the most of it.
	nearest []*engine.Engine
	// vacant is set if no files were found. They may arrive on any node at any time, which
	// asking the chosen node would not show, so such a verdict needs a new survey each time.
	vacant bool
	// unsure is set if some node that cannot tell may have the path.
	unsure bool
}

func (v verdict) allows(e *engine.Engine) bool {
	return len(v.nodes) == 0 || slices.Contains(v.nodes, e)
}

// judge returns the nodes that would give a container the files that the path's earlier
// containers were given. The node that the record names is called the home.
func (f *Finder) judge(use Use, s *survey, record store.HostPath) (verdict, error) {
	if use.Access == Own {
		return f.byExistence(use.Path, s), nil
	}
	home := f.Engines.ByID(record.NodeID)
	// A copy is as good as the original only if no write would be missed by a container that has yet to finish.
	copies := len(unfinished(f.writers(use.Path))) == 0 &&
		(use.Access == Read || !slices.Contains(unfinished(f.Containers.UsingPath(use.Path)), home))
	recorded := hostpath.State{ID: record.ID, Digest: record.Digest}
	if nodes := s.where(func(state hostpath.State) bool { return alike(state, recorded, copies) }); len(nodes) > 0 {
		return verdict{nodes: nodes}, nil
	}

	atHome := s.states[home]
	// For readers that were last given an empty folder, any empty folder is a copy.
	readsEmpty := home != nil && use.Access == Read && copies && !record.Filled && !record.Written
	if home != nil && (mayHoldFiles(atHome) || !atHome.Known && !readsEmpty) {
		return verdict{nodes: s.withAlike([]*engine.Engine{home}, copies)}, nil
	}

	holders := s.where(holdsFiles)
	if len(holders) == 0 {
		holders = s.where(mayHoldFiles)
	}
	switch {
	case len(holders) == 0 && readsEmpty && len(s.where(hostpath.State.Exists)) > 0:
		return verdict{nodes: s.where(hostpath.State.Exists), vacant: true}, nil
	case len(holders) == 0:
		return f.withoutFiles(use.Path, s, home)
	case record.Filled && atHome.Empty:
		return verdict{}, fault.Conflict("path %s is now empty on %s, whose files its containers were given, and has files on %s: "+
			"remove it where it is not wanted, or choose with -e constraint:node==NAME", use.Path, home.Name(), roster.Names(holders))
	}
	// Without a record, the containers that exist show which files are in use.
	inUse := slices.Concat(common(f.users(use.Path), holders), common(roster.Of(f.writers(use.Path)), s.silent))
	if len(inUse) > 0 {
		return verdict{nodes: s.withAlike(inUse, copies)}, nil
	}
	return verdict{nodes: holders}, nil
}

// withoutFiles judges a path that is empty or missing on every node that has answered.
func (f *Finder) withoutFiles(name string, s *survey, home *engine.Engine) (verdict, error) {
	v := f.byExistence(name, s)
	v.vacant = true
	existing := s.where(hostpath.State.Exists)
	switch users := f.users(name); {
	case home != nil && (s.states[home].Exists() || slices.Contains(users, home)):
		v.nodes = s.withAlike([]*engine.Engine{home}, false)
	case len(existing) > 0 && s.isShared(s.states[existing[0]]) && len(s.withAlike(existing[:1], false)) == len(existing):
		// Every node that has it has the same folder, so one that is silent has no other.
	case len(s.silent) > 0 && len(s.where(isUnknown)) < len(s.states):
		return v, fault.Unavailable("path %s has no files on the nodes that answer, and may have on %s, which cannot be asked: "+
			"wait, remove a node that will not return with docker node rm, or choose with -e constraint:node==NAME", name, roster.Names(s.silent))
	case len(common(users, existing)) > 0:
		v.nodes = s.withAlike(common(users, existing), false)
	}
	return v, nil
}

// byExistence returns the nodes that have a path, whatever they have there.
func (f *Finder) byExistence(name string, s *survey) verdict {
	if existing := s.where(hostpath.State.Exists); len(existing) > 0 {
		return verdict{nodes: existing}
	}
	unknown := slices.Concat(s.where(isUnknown), s.silent)
	v := verdict{unsure: len(unknown) > 0 && len(s.states)+len(s.silent) > 1}
	if slices.ContainsFunc(unknown, (*engine.Engine).Healthy) {
		// It may be everywhere, as a socket is. Following its other users would
		// then heap them all on one node, so only those that lack it are ruled out.
		if len(common(f.users(name), unknown)) > 0 {
			v.nodes = unknown
		}
		return v
	}
	// The engine will make it when the container starts, so later users follow
	// that container. The first goes where the most of the path exists.
	v.nodes = f.users(name)
	byMissing := map[int][]*engine.Engine{}
	for e, state := range s.states {
		byMissing[state.Missing] = append(byMissing[state.Missing], e)
	}
	if len(byMissing) > 1 {
		v.nearest = byMissing[slices.Min(slices.Collect(maps.Keys(byMissing)))]
	}
	return v
}

// withAlike returns the given nodes, and those that have the same files as any of them.
func (s *survey) withAlike(nodes []*engine.Engine, copies bool) []*engine.Engine {
	ids, digests, all := map[uint64]bool{}, map[uint64]bool{}, map[*engine.Engine]bool{}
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
func common(a, b []*engine.Engine) (both []*engine.Engine) {
	inA := make(map[*engine.Engine]bool, len(a))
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
