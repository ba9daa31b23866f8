package homes

import (
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/docker/docker/api/types/volume"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/label"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// IsCache reports whether a volume is a cache volume or one node's copy of it. It takes nil. Give it what
// [Register.Copies] returns: an engine's own list cannot tell what the name means in the cluster.
func IsCache(v *view.Resource) bool {
	return v != nil && v.Kind == engine.Volume && v.Local && v.Labels[label.Scope] == label.NodeScope
}

// Cache returns the record of a name as the next Sync will leave it, and whether it is that of a cache volume. Such
// a record keeps its request for life, and lists every node that has had a copy.
func (r *Register) Cache(name string) (store.Home, bool) {
	home := r.Home(name)
	return r.settleScope(home, r.seen(home))
}

// settleScope is Cache for a record and the resources that the engines show under its name.
func (r *Register) settleScope(home store.Home, seen []*view.Resource) (_ store.Home, cache bool) {
	if !AsksForCache(home) {
		if !r.adopts(home, seen) {
			return home, false
		}
		home.Request, home.Created = requestFor(seen[0])
		return home, true
	}
	// A restored record may be that of a cache volume whose name has since been given to an ordinary one.
	unrecorded := r.store.Homes.Unrecorded(string(r.kind)).Nodes
	isNewer := func(c *view.Resource) bool { return slices.Contains(unrecorded, c.Engine.ID) }
	if !slices.ContainsFunc(seen, IsCache) && slices.ContainsFunc(seen, isNewer) {
		home.Request = ""
		return home, false
	}
	return home, true
}

// AsksForCache reports whether a record has the request for a cache volume.
func AsksForCache(home store.Home) bool {
	if home.Kind != string(engine.Volume) || home.Request == "" {
		return false
	}
	var options volume.CreateOptions
	return json.Unmarshal([]byte(home.Request), &options) == nil && options.Labels[label.Scope] == label.NodeScope
}

// adopts reports whether labels on the engines make a name that of a cache volume. They do not while any node may
// have an ordinary volume of that name, whose containers would then get an empty one.
func (r *Register) adopts(home store.Home, seen []*view.Resource) bool {
	isOrdinary := func(c *view.Resource) bool { return !IsCache(c) }
	isUnseen := func(e *view.Engine) bool { return On(seen, e) == nil }
	return len(seen) > 0 && !slices.ContainsFunc(seen, isOrdinary) && (needsRecord(seen[0]) || len(home.Nodes) > 0) &&
		!slices.ContainsFunc(r.away(home.Nodes), isUnseen)
}

// requestFor returns the request that makes a volume like v, and when v was made.
func requestFor(v *view.Resource) (request string, created time.Time) {
	var described volume.Volume
	_ = json.Unmarshal([]byte(v.Summary), &described) // The view keeps only summaries that decode.
	created, _ = time.Parse(time.RFC3339, described.CreatedAt)
	options := volume.CreateOptions{Name: v.Name, Driver: v.Driver, DriverOpts: described.Options, Labels: v.Labels}
	return rawjson.Encode(options), created
}

// markScope makes IsCache true of just those resources that are copies of a cache volume.
//
// On a node that has had a copy, a volume without the label is one too: an engine makes a missing volume for a
// container without its labels, as when a prune has just taken it. On any other node it is somebody's data.
func markScope(resources []*view.Resource, home store.Home, cache bool) {
	for i, v := range resources {
		isCopy := cache && v.Local && (IsCache(v) || slices.Contains(home.Nodes, v.Engine.ID))
		if isCopy == IsCache(v) {
			continue
		}
		marked := *v
		marked.Labels = map[string]string{}
		if maps.Copy(marked.Labels, v.Labels); isCopy {
			marked.Labels[label.Scope] = label.NodeScope
		} else {
			delete(marked.Labels, label.Scope)
		}
		resources[i] = &marked
	}
}

// cacheNodes returns the nodes of the cluster that have, or have had, a copy of a cache volume.
func (r *Register) cacheNodes(home store.Home, seen []*view.Resource) []string {
	nodes := slices.DeleteFunc(slices.Clone(home.Nodes), func(id string) bool {
		return r.engines.ByID(id) == nil && r.viewIsComplete(id)
	})
	for _, v := range seen {
		if IsCache(v) {
			nodes = append(nodes, v.Engine.ID)
		}
	}
	slices.Sort(nodes)
	return slices.Compact(nodes)
}
