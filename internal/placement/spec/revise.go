package spec

import (
	"cmp"
	"fmt"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/network"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// WithNetworksOf returns a request that joins just the networks that an inspected container is
// on. Those that it joined already keep their settings.
func WithNetworksOf(request string, inspected gjson.Result) string {
	document := rawjson.From(gjson.Parse(request))
	mode := container.NetworkMode(document.GetObject("HostConfig").Get("NetworkMode").Str)
	if mode.IsContainer() || mode.IsHost() { // these cannot change
		return request
	}
	asked := map[string]bool{cmp.Or(string(mode), network.NetworkDefault): true}
	for name := range document.Get("NetworkingConfig").Get("EndpointsConfig").ForEach {
		asked[name.Str] = true
	}
	if asked[network.NetworkDefault] {
		delete(asked, network.NetworkDefault)
		asked[network.NetworkBridge] = true
	}
	for name, endpoint := range inspected.Get("NetworkSettings.Networks").ForEach {
		if !asked[name.Str] {
			request = WithEndpoint(request, name.Str, askedOf(endpoint, fmt.Sprintf("%.12s", inspected.Get("Id").Str)))
		}
		delete(asked, name.Str)
	}
	for left := range asked {
		request = WithEndpoint(request, left, "")
	}
	return request
}
