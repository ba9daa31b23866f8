package shape

import (
	"strings"

	"github.com/docker/docker/api/types/events"

	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// Info is the answer to GET /info.
var Info = Kind{
	{version: "1.25", down: nameSecurityOptions},
	{version: "1.44", down: inEach("Runtimes", drop("status"))},
	{version: "1.46", down: drop("Containerd")},
	{version: "1.49", down: all(
		drop("FirewallBackend"), in("ContainerdCommit", expect), in("RuncCommit", expect), in("InitCommit", expect),
	)},
	{version: "1.50", down: drop("DiscoveredDevices")},
	{version: "1.53", down: drop("NRI")},
}

func expect(commit *rawjson.Object) { fill(rawjson.Encode(commit.Get("ID").Str), "Expected")(commit) }

// nameSecurityOptions keeps only NAME of each name=NAME,KEY=VALUE.
func nameSecurityOptions(info *rawjson.Object) {
	var names []string
	for _, option := range info.Get("SecurityOptions").Array() {
		name, _, _ := strings.Cut(strings.TrimPrefix(option.Str, "name="), ",")
		names = append(names, name)
	}
	info.Set("SecurityOptions", rawjson.Encode(names))
}

// Event is one of the stream of GET /events.
var Event = Kind{{version: "1.52", up: drop("status", "id", "from"), down: repeatActor}}

func repeatActor(event *rawjson.Object) {
	kind, actor := events.Type(event.Get("Type").Str), event.Get("Actor")
	if kind == events.ContainerEventType || kind == events.ImageEventType {
		fill(rawjson.Encode(event.Get("Action").Str), "status")(event)
		fill(rawjson.Encode(actor.Get("ID").Str), "id")(event)
	}
	if kind == events.ContainerEventType {
		fill(rawjson.Encode(actor.Get("Attributes.image").Str), "from")(event)
	}
}
