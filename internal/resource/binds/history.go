package binds

import (
	"path"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/agent/hostpath"
	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/label"
)

// history holds the records of a path, and of the paths above and below it.
type history struct {
	*Finder
	use Use
	// starting is the container whose start is being judged, or nil for a create.
	starting *view.Container

	// record is the path's own record. A path without one inherits the home of the nearest folder above it that
	// containers have written to.
	record store.HostPath
	// above has the nearest folder first. Neither list has paths on shared storage, which restrict no container.
	above, below []store.HostPath
}

func (f *Finder) recall(use Use, starting *view.Container) history {
	h := history{Finder: f, use: use, starting: starting}
	if use.Access == Own {
		return h
	}
	h.record = f.lookUp(use.Path)
	for dir := path.Dir(use.Path); dir != path.Dir(dir); dir = path.Dir(dir) {
		if record := f.lookUp(dir); record.Path != "" && record.ID == 0 {
			h.above = append(h.above, record)
			if record.Written && h.record.Path == "" {
				h.record = store.HostPath{Path: use.Path, NodeID: record.NodeID, Written: true}
			}
		}
	}
	isUnrelated := func(record store.HostPath) bool { return record.ID != 0 || h.isForeign(record) }
	h.below = slices.DeleteFunc(f.lookBelow(use.Path), isUnrelated)
	return h
}

// isForeign reports whether a path below this one is in another node's folder of the same name. If each node has
// its own folder, as with /home, what happens in one does not affect the others.
func (h history) isForeign(below store.HostPath) bool {
	own := h.record
	return own.Filled && !own.Uniform && !below.Uniform && below.NodeID != own.NodeID &&
		h.Engines.ByID(own.NodeID) != nil
}

// sources returns the homes of the paths below this one whose files a container must see. Those are the paths that
// were written to. For a writer, they also include paths that are only read but have no copy on other nodes.
func (h history) sources() []*view.Engine {
	var nodes []*view.Engine
	seen := map[*view.Engine]bool{nil: true}
	for _, record := range h.below {
		e := h.Engines.ByID(record.NodeID)
		if !seen[e] && (record.Written || h.use.Access == Write && !record.Uniform) {
			seen[e], nodes = true, append(nodes, e)
		}
	}
	return nodes
}

// homes returns the nodes whose files count for the path: first its own home, and then its sources.
func (h history) homes() []*view.Engine {
	home, sources := h.Engines.ByID(h.record.NodeID), h.sources()
	if home == nil {
		return sources
	}
	return slices.Insert(slices.DeleteFunc(sources, func(e *view.Engine) bool { return e == home }), 0, home)
}

// merged returns the path's record, combined with those of the paths below it. A write below a folder is also a
// write to the folder, so a container needs a node that has all of those writes.
func (h history) merged(s *survey) (store.HostPath, error) {
	record := h.record
	if len(h.sources()) == 0 || s.isOneFolder() {
		return record, nil
	}
	record.Path, record.Written, record.Digest = h.use.Path, true, 0

	homes := h.homes()
	busy := common(homes, h.mustJoin())
	isEmpty := func(e *view.Engine) bool { return s.states[e].Known && !mayHoldFiles(s.states[e]) }
	homes = slices.DeleteFunc(homes, isEmpty)
	if homes = slices.Concat(busy, homes); len(homes) == 0 {
		return record, nil
	}
	if s.areApart(busy) || len(common(s.withAlike(homes[:1], true), homes)) < len(homes) {
		return record, fault.Conflict("path %s has parts that containers use on %s, "+
			"and no node is known to have them all: make the folder alike on those nodes, "+
			"choose with -e constraint:node==NAME, or give the manager --per-node-path",
			h.use.Path, view.Names(homes))
	}
	record.NodeID = homes[0].ID
	return record, nil
}

// mounts yields the containers that mount the path or one that overlaps it, each with the path that it mounts.
func (h history) mounts(yield func(*view.Container, string) bool) {
	for _, record := range slices.Concat([]store.HostPath{{Path: h.use.Path}}, h.above, h.below) {
		for _, c := range h.Containers.UsingPath(record.Path) {
			if !yield(c, record.Path) {
				return
			}
		}
	}
}

// hasWriters reports whether anything could write to the path: a container, running or not, or a volume on the
// path's home.
func (h history) hasWriters() bool {
	for c, name := range h.mounts {
		if mayWrite(c, name) {
			return true
		}
	}
	home := h.Engines.ByID(h.record.NodeID)
	return home != nil && slices.ContainsFunc(home.Mirror.Resources(engine.Volume), func(v *view.Resource) bool {
		device := path.Clean(gjson.Get(v.Summary, "Options.device").Str)
		return hostpath.Within(device, h.use.Path) || hostpath.Within(h.use.Path, device)
	})
}

// activeUsers returns the nodes with running or starting containers that mount the path or one that overlaps it.
func (h history) activeUsers() (readers, writers []*view.Engine) {
	// Each map says, by node, whether one of those containers writes.
	placed, pinned := map[*view.Engine]bool{}, map[*view.Engine]bool{}
	for c, name := range h.mounts {
		if !h.isActive(c) || h.starting != nil && c.ID == h.starting.ID {
			continue
		}
		nodes := placed
		if isPinned(c) {
			nodes = pinned
		}
		nodes[c.Engine] = nodes[c.Engine] || mayWrite(c, name)
	}
	// Containers that were pinned to several different nodes, as monitors are, are meant to see different files.
	if len(pinned) == 1 {
		for e, writes := range pinned {
			placed[e] = placed[e] || writes
		}
	}
	for e, writes := range placed {
		if writes {
			writers = append(writers, e)
		} else {
			readers = append(readers, e)
		}
	}
	return readers, writers
}

func (f *Finder) isActive(c *view.Container) bool {
	_, admitted := f.admitted.Load(c.ID)
	return admitted || !c.State.Ended() || c.State.AwaitsRestart()
}

// isPinned reports whether a container was made directly on its engine, or has a constraint that names its node.
func isPinned(c *view.Container) bool {
	names := func(node string) bool { return strings.Contains(c.Labels[label.Constraints], `"node==`+node+`"`) }
	return c.Labels[label.SwarmID] == "" || names(c.Engine.ID) || names(c.Engine.Name())
}

// mustJoin returns the nodes of the active containers with which this one must share a copy. Otherwise one of them
// would miss the other's writes.
func (h history) mustJoin() []*view.Engine {
	readers, writers := h.activeUsers()
	if h.use.Access == Write {
		return slices.Concat(readers, writers)
	}
	return writers
}

func mayWrite(c *view.Container, name string) bool {
	return slices.ContainsFunc(c.Listed("Mounts").Array(), func(mount gjson.Result) bool {
		return mount.Get("Source").Str == name && mount.Get("RW").Bool()
	})
}
