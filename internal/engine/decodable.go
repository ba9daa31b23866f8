package engine

import (
	"strings"

	"github.com/docker/docker/api/types/network"
	"github.com/docker/docker/api/types/volume"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

var decodableAs = map[Kind]func(gjson.Result) gjson.Result{Volume: decodable[volume.Volume], Network: decodable[network.Summary]}

// decodable returns a list entry without the fields that a client could not decode into an
// Entry. It would refuse the cluster's whole list over one of them.
func decodable[Entry any](entry gjson.Result) gjson.Result {
	decodes := func(object string) bool { return rawjson.Decode([]byte(object), new(Entry)) == nil }
	if !entry.IsObject() || decodes(entry.Raw) {
		return entry
	}
	var kept []string
	for key, value := range entry.ForEach {
		if field := key.Raw + ":" + value.Raw; decodes("{" + field + "}") {
			kept = append(kept, field)
		}
	}
	return gjson.Parse("{" + strings.Join(kept, ",") + "}")
}
