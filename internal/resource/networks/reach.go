package networks

import (
	"cmp"
	"context"

	"github.com/docker/docker/api/types/filters"
	apinetwork "github.com/docker/docker/api/types/network"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/resource/homes"
	"github.com/shoal-cluster/shoal/internal/resource/prune"
	"github.com/shoal-cluster/shoal/internal/resource/reach"
)

// Thing describes the network that ref means.
func (s *Service) Thing(ref string) (reach.Thing, error) {
	n, err := s.index.find(ref)
	if err != nil {
		return reach.Thing{}, err
	}
	return n.thing(), nil
}

// PruneWithin is Prune for a confined caller.
func (s *Service) PruneWithin(ctx context.Context, args filters.Args, within *reach.Reach) (prune.Report, error) {
	var unused []reach.Thing
	for _, name := range s.homes.Names() {
		for _, n := range s.index.named(name) {
			if !engine.IsPredefinedNetwork(name) && !s.index.isActive(n) {
				unused = append(unused, n.thing())
			}
		}
	}
	things, err := prune.Select(within, unused, args, "until")
	if err != nil {
		return prune.Report{}, err
	}
	return prune.Each(things, func(t reach.Thing) (string, int64, error) { return t.Name, 0, s.Remove(ctx, t.Ref) })
}

// Exists reports whether any node has a network of the given name.
func (s *Service) Exists(name string) bool { return len(s.index.copies(name)) > 0 }

func (n network) thing() reach.Thing {
	first := n[0]
	t := reach.Thing{Kind: string(engine.Network), Name: first.Name, Ref: first.ID, Labels: first.Labels}
	if t.Created = createdAt(first).Add(first.Engine.Status().ClockLag); first.Local {
		t.On = homes.Engines(n)
	}
	return t
}

// UsesHost reports whether a request for a network names one of its host's interfaces, or may do so.
func UsesHost(options apinetwork.CreateRequest) bool {
	driver := cmp.Or(options.Driver, "bridge")
	configured := options.ConfigFrom != nil && options.ConfigFrom.Network != ""
	return driver != "bridge" && driver != overlayDriver || configured ||
		options.Options["com.docker.network.bridge.name"] != ""
}
