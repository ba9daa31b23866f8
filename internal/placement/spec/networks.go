package spec

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/network"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// ResolveNetworks calls resolve for each network that the container joins, except the predefined ones, and
// replaces the reference with the result.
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
			settings.Delete("NetworkID") // It was copied from an inspect, and the engine may know another ID.
			endpoints[nameOf(ref.Str)] = json.RawMessage(settings.String())
		}
		config.Set("EndpointsConfig", rawjson.Encode(endpoints))
	})
}

// UseNetworkMode sends the engine a different network mode, while the container still joins the networks that it
// asked for. It does nothing if the request has a container-wide MAC address or a sysctl for an interface, because
// the engine uses the mode to tell which network those are for.
func (c *Container) UseNetworkMode(mode string) {
	if c.document.Get("MacAddress").Str != "" {
		return
	}
	for key := range c.Host.Sysctls {
		if strings.Contains(key, ".eth") {
			return
		}
	}
	asked := string(c.Host.NetworkMode)
	if len(c.Endpoints) == 0 { // Only in this case does an engine join the network that the mode names.
		c.document.Edit("NetworkingConfig", func(config *rawjson.Object) {
			config.Set("EndpointsConfig", "{"+rawjson.Encode(asked)+":{}}")
		})
	}
	c.setHost("NetworkMode", rawjson.Encode(mode))
}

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
