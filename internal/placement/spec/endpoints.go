package spec

import (
	"maps"
	"slices"

	"github.com/docker/docker/api/types/network"

	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// EndpointsSince is the API version from which a create takes several networks,
// and a MAC address among a network's settings.
const EndpointsSince = "1.44"

// Connection is a network for a container to join once it exists.
type Connection struct {
	Network  string
	Settings string // encoded
}

// DeferNetworks rewrites the request as a client of an engine older than
// EndpointsSince would have written it, and returns the networks that such a
// client connects after the create.
func (c *Container) DeferNetworks() (later []Connection) {
	if len(c.Endpoints) == 0 {
		return nil
	}
	first := c.firstEndpoint()
	if settings := c.Endpoints[first]; settings != nil && settings.MacAddress != "" {
		c.document.Set("MacAddress", rawjson.Encode(settings.MacAddress))
	}
	c.document.Edit("NetworkingConfig", func(config *rawjson.Object) {
		endpoints := config.GetObject("EndpointsConfig").Map()
		for _, name := range slices.Sorted(maps.Keys(endpoints)) {
			if name != first {
				settings := rawjson.From(endpoints[name])
				later = append(later, Connection{name, settings.String()})
			}
		}
		var kept rawjson.Object
		kept.Set(first, endpoints[first].Raw)
		config.Set("EndpointsConfig", kept.String())
	})
	return later
}

// firstEndpoint returns the key of the endpoint that is the container's main
// one. There must be an endpoint.
func (c *Container) firstEndpoint() string {
	mode := string(c.Host.NetworkMode)
	for _, name := range []string{mode, network.NetworkDefault} {
		if _, ok := c.Endpoints[name]; ok {
			return name
		}
	}
	return slices.Min(slices.Collect(maps.Keys(c.Endpoints)))
}
