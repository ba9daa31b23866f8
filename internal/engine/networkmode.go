package engine

import "github.com/shoal-cluster/shoal/internal/wire/rawjson"

// RestoreNetworkMode shows, in a container's description, the network mode that the client asked
// for, in place of the ID that the engine was given.
func RestoreNetworkMode(description *rawjson.Object, asked string) {
	if asked != "" && IsID(description.Get("HostConfig").Get("NetworkMode").Str) {
		description.Edit("HostConfig", func(host *rawjson.Object) { host.Set("NetworkMode", rawjson.Encode(asked)) })
	}
}
