package view

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/docker/docker/api/types/network"
	"github.com/docker/docker/api/types/volume"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/view/present"
	"github.com/shoal-cluster/shoal/internal/wire/label"
)

// Resource is a volume or a network as one engine has it. It never changes.
type Resource struct {
	Engine *Engine `json:"-"`
	Kind   engine.Kind
	Name   string
	// ID is the one that clients know a network by, and LocalID the engine's.
	// They differ for a network that is predefined or has been moved. A volume has neither.
	ID, LocalID string
	Driver      string
	// Local is false for one that its driver shares among nodes.
	Local  bool
	Labels map[string]string
	// Summary is its entry in the engine's list.
	Summary string
}

// Resources returns the engine's volumes or networks.
func (m *Mirror) Resources(kind engine.Kind) []*Resource { return m.resources[kind].get() }

// AllNetworks returns the engine's networks with those that swarm mode makes for itself.
func (m *Mirror) AllNetworks() []*Resource {
	return slices.Concat(m.Resources(engine.Network), *m.swarmNetworks.Load())
}

// RefreshResources reads the engine's volumes or networks again, so that the
// mirror shows what was done to them before the call.
func (m *Mirror) RefreshResources(ctx context.Context, kind engine.Kind) error {
	return m.resources[kind].refresh(ctx, m)
}

func (m *Mirror) listResources(ctx context.Context, kind engine.Kind, was []*Resource) ([]*Resource, error) {
	list, err := m.client.FetchJSON(ctx, engine.Call{Path: "/" + string(kind) + "s"})
	if err != nil {
		return nil, err
	}
	clean := decodable[network.Summary]
	if kind == engine.Volume {
		list, clean = list.Get("Volumes"), decodable[volume.Volume]
	}
	if !list.IsArray() && list.Raw != "null" { // an empty list in its place would forget where volumes live
		return nil, m.client.NoAnswer(fmt.Errorf("the answer is no list of %ss", kind))
	}
	known := make(map[string]*Resource, len(was))
	for _, r := range was {
		known[r.Summary] = r
	}
	var is, swarmNetworks []*Resource
	for _, summary := range list.Array() {
		r := known[summary.Raw]
		if r == nil {
			r = newResource(m.node, kind, gjson.Parse(strings.Clone(clean(summary).Raw)))
		}
		if kind == engine.Network && (summary.Get("Ingress").Bool() || summary.Get("Name").Str == "docker_gwbridge") {
			swarmNetworks = append(swarmNetworks, r)
		} else if r.Name != "" && (kind == engine.Volume || r.LocalID != "") {
			is = append(is, r)
		}
	}
	slices.SortFunc(is, func(a, b *Resource) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.LocalID, b.LocalID))
	})
	if kind == engine.Network {
		for _, r := range is {
			delete(known, r.Summary)
			m.IDs.Set(r.LocalID, r.ID)
		}
		for _, r := range known {
			if !slices.ContainsFunc(is, func(other *Resource) bool { return other.LocalID == r.LocalID }) {
				m.IDs.Forget(r.LocalID)
			}
		}
		m.swarmNetworks.Store(&swarmNetworks)
	}
	return is, nil
}

func newResource(node *Engine, kind engine.Kind, summary gjson.Result) *Resource {
	r := &Resource{
		Engine:  node,
		Kind:    kind,
		Name:    summary.Get("Name").Str,
		Driver:  summary.Get("Driver").Str,
		Local:   cmp.Or(summary.Get("Scope").Str, "local") == "local",
		Labels:  engine.StringMap(summary.Get("Labels")),
		Summary: summary.Raw,
	}
	if kind == engine.Network {
		r.ID, r.LocalID = summary.Get("Id").Str, summary.Get("Id").Str
		if first := r.Labels[label.NetworkID]; engine.IsID(first) {
			r.ID = first
		}
		r.ID = cmp.Or(present.PredefinedID(r.Name), r.ID)
		delete(r.Labels, label.NetworkID)
	}
	return r
}
