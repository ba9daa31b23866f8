package spec

import (
	"cmp"
	"encoding/json"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/network"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// ResolveNetworks calls resolve for each network that the container joins, but
// for the predefined ones, and puts what it returns in the reference's place.
func (c *Container) ResolveNetworks(resolve func(ref string) string) {
	resolved := map[string]string{}
	nameOf := func(ref string) string {
		if _, done := resolved[ref]; !done && ref != "" && !engine.IsPredefinedNetwork(ref) {
			resolved[ref] = resolve(ref)
		}
		return cmp.Or(resolved[ref], ref)
	}
	if mode := c.Host.NetworkMode; !mode.IsContainer() {
		if name := nameOf(string(mode)); name != string(mode) {
			c.Host.NetworkMode = container.NetworkMode(name)
			c.setHost("NetworkMode", rawjson.Encode(name))
		}
	}

	stale, renamed := false, map[string]*network.EndpointSettings{}
	for ref, endpoint := range c.Endpoints {
		renamed[nameOf(ref)] = endpoint
		stale = stale || nameOf(ref) != ref || endpoint != nil && endpoint.NetworkID != ""
	}
	if !stale {
		return
	}
	c.Endpoints = renamed
	c.document.Edit("NetworkingConfig", func(config *rawjson.Object) {
		endpoints := map[string]json.RawMessage{}
		for ref, endpoint := range config.GetObject("EndpointsConfig").ForEach {
			settings := rawjson.From(endpoint)
			settings.Delete("NetworkID") // copied from an inspect, and maybe not the engine's
			endpoints[nameOf(ref.Str)] = json.RawMessage(settings.String())
		}
		config.Set("EndpointsConfig", rawjson.Encode(endpoints))
	})
}
