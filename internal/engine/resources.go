package engine

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/wire/label"
)

// Kind is a kind of Resource.
type Kind string

// The kinds are spelled as the types of their events.
const (
	Volume  Kind = "volume"
	Network Kind = "network"
)

// Resource is a volume or a network as one engine has it. It never changes.
type Resource struct {
	Engine *Engine `json:"-"`
	Kind   Kind
	Name   string
	// ID is the one that clients know a network by, and LocalID the engine's.
	// They differ for a network that has been moved. A volume has neither.
	ID, LocalID string
	Driver      string
	// Local is false for one that its driver shares among nodes.
	Local  bool
	Labels map[string]string
	// Summary is its entry in the engine's list.
	Summary string
}

// Resources returns the engine's volumes or networks.
func (e *Engine) Resources(kind Kind) []*Resource { return e.resources[kind].get() }

// AllNetworks returns the engine's networks with those that swarm mode makes for itself.
func (e *Engine) AllNetworks() []*Resource {
	if own := e.fabricOwn.Load(); own != nil {
		return slices.Concat(e.Resources(Network), *own)
	}
	return e.Resources(Network)
}

// RefreshResources reads the engine's volumes or networks again, so that the
// mirror shows what was done to them before the call.
func (e *Engine) RefreshResources(ctx context.Context, kind Kind) error {
	return e.resources[kind].refresh(ctx, e)
}

func (e *Engine) newResourceCollection(kind Kind) *collection[*Resource] {
	return newCollection(
		func(ctx context.Context, was []*Resource) ([]*Resource, error) {
			return e.listResources(ctx, kind, was)
		},
		func(was, is []*Resource) { e.owner.ResourcesChanged(kind, was, is) },
	)
}

func (e *Engine) listResources(ctx context.Context, kind Kind, was []*Resource) ([]*Resource, error) {
	list, err := e.FetchJSON(ctx, Call{Path: "/" + string(kind) + "s"})
	if err != nil {
		return nil, err
	}
	if kind == Volume {
		list = list.Get("Volumes")
	}
	if !list.IsArray() && list.Raw != "null" { // taking it for empty would forget where volumes live
		return nil, e.noAnswer(fmt.Errorf("the answer is no list of %ss", kind))
	}
	known := make(map[string]*Resource, len(was))
	for _, r := range was {
		known[r.Summary] = r
	}
	var is, fabricOwn []*Resource
	for _, summary := range list.Array() {
		r := known[summary.Raw]
		if r == nil {
			r = e.newResource(kind, gjson.Parse(strings.Clone(decodableAs[kind](summary).Raw)))
		}
		if kind == Network && isFabricOwn(summary) {
			fabricOwn = append(fabricOwn, r)
		} else if r.Name != "" && (kind == Volume || r.LocalID != "") {
			is = append(is, r)
		}
	}
	slices.SortFunc(is, func(a, b *Resource) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.LocalID, b.LocalID))
	})
	if kind == Network {
		e.aliases.update(is)
		e.fabricOwn.Store(&fabricOwn)
	}
	return is, nil
}

func (e *Engine) newResource(kind Kind, summary gjson.Result) *Resource {
	r := &Resource{
		Engine:  e,
		Kind:    kind,
		Name:    summary.Get("Name").Str,
		Driver:  summary.Get("Driver").Str,
		Local:   cmp.Or(summary.Get("Scope").Str, "local") == "local",
		Labels:  StringMap(summary.Get("Labels")),
		Summary: summary.Raw,
	}
	if kind == Network {
		r.ID, r.LocalID = summary.Get("Id").Str, summary.Get("Id").Str
		if first := r.Labels[label.NetworkID]; IsID(first) {
			r.ID = first
		}
		delete(r.Labels, label.NetworkID)
	}
	return r
}

// StringMap decodes a JSON object of strings. Anything else gives an empty map.
func StringMap(object gjson.Result) map[string]string {
	decoded := map[string]string{}
	if object.IsObject() {
		for key, value := range object.ForEach {
			decoded[intern(key.Str)] = strings.Clone(value.Str)
		}
	}
	return decoded
}

// RandomID returns an ID of the kind that engines give out.
func RandomID() string {
	var id [32]byte
	_, _ = rand.Read(id[:]) // documented never to fail
	return hex.EncodeToString(id[:])
}

// IsID reports whether text has the form of the IDs that engines give out.
func IsID(text string) bool {
	return len(text) == 64 && strings.Trim(text, "0123456789abcdef") == ""
}

// IsFabricNetwork reports whether swarm mode makes a network of this name for itself.
func IsFabricNetwork(name string) bool { return name == "ingress" || name == "docker_gwbridge" }

func isFabricOwn(network gjson.Result) bool {
	return network.Get("Ingress").Bool() || network.Get("Name").Str == "docker_gwbridge"
}

// IsPredefinedNetwork reports whether every engine has a network of this name.
func IsPredefinedNetwork(name string) bool {
	return name == "bridge" || name == "host" || name == "none" || name == "default"
}
