package spec

import (
	"cmp"
	"slices"
	"strings"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/network"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/view/present"
	"github.com/shoal-cluster/shoal/internal/wire/label"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// WithNetworksOf returns the request changed to join exactly the networks that an inspected container is on.
// Networks that the request had already keep their settings.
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
			request = WithEndpoint(request, name.Str, askedOf(endpoint, shortIDOf(inspected)))
		}
		delete(asked, name.Str)
	}
	for left := range asked {
		request = WithEndpoint(request, left, "")
	}
	return request
}

// Reschedulable returns the request with its reschedule policy set to [OnNodeFailure].
func Reschedulable(request []byte) []byte {
	document := rawjson.From(gjson.ParseBytes(request))
	document.Edit("Labels", func(labels *rawjson.Object) {
		labels.Set(label.Reschedule, rawjson.Encode(rawjson.Encode([]string{OnNodeFailure})))
	})
	return []byte(document.String())
}

// updatable has the keys that an engine applies in an update. The body of an update may have any key of a
// HostConfig.
var updatable = []string{
	"blkioweight", "cpuperiod", "cpuquota", "cpurealtimeperiod", "cpurealtimeruntime", "cpushares", "cpusetcpus",
	"cpusetmems", "memory", "memoryreservation", "memoryswap", "nanocpus", "pidslimit", "restartpolicy",
}

// WithUpdate returns the request with the changes of a `docker update`. A zero changes nothing, except that it
// removes the limit on processes.
func WithUpdate(request string, update []byte) string {
	document := rawjson.From(gjson.Parse(request))
	document.Edit("HostConfig", func(host *rawjson.Object) {
		for key, value := range gjson.ParseBytes(update).ForEach {
			name := strings.ToLower(key.Str)
			zero := value.Raw == "0" && name != "pidslimit"
			unset := zero || value.String() == "" || value.IsObject() && value.Get("Name").Str == ""
			if !unset && slices.Contains(updatable, name) {
				host.Set(key.Str, value.Raw)
			}
		}
	})
	return document.String()
}

// WithEndpoint returns the request changed to join a network with the given settings, or to leave it if they are
// empty.
func WithEndpoint(request, name, settings string) string {
	document := rawjson.From(gjson.Parse(request))
	mode := container.NetworkMode(document.GetObject("HostConfig").Get("NetworkMode").Str)
	onBridge := mode == "" || mode.IsDefault() || mode == network.NetworkBridge
	document.Edit("NetworkingConfig", func(config *rawjson.Object) {
		config.Edit("EndpointsConfig", func(endpoints *rawjson.Object) {
			if onBridge { // The bridge may be implied or be called "default". Beside other networks it must be listed.
				own := cmp.Or(endpoints.Get(network.NetworkBridge).Raw, endpoints.Get(network.NetworkDefault).Raw, "{}")
				endpoints.Delete(network.NetworkDefault)
				endpoints.Set(network.NetworkBridge, own)
				mode = network.NetworkBridge
			}
			if endpoints.Delete(name); settings != "" {
				endpoints.Delete(network.NetworkNone)
				endpoints.Set(name, settings)
			}
		})
	})
	if mode.IsNone() || settings == "" && string(mode) == name {
		asked := mode
		mode = network.NetworkNone
		for remaining := range document.Get("NetworkingConfig").Get("EndpointsConfig").ForEach {
			mode = container.NetworkMode(remaining.Str)
		}
		// An engine goes on showing the mode of a network that the container has left.
		noteIn(&document, present.Compare(encoded(string(asked)), encoded(string(mode)), "HostConfig", "NetworkMode"))
	}
	document.Edit("HostConfig", func(host *rawjson.Object) { host.Set("NetworkMode", rawjson.Encode(mode)) })
	return document.String()
}
