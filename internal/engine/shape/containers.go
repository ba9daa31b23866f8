package shape

import (
	"cmp"
	"slices"
	"strings"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"
	"github.com/docker/docker/pkg/stringid"

	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// ContainerSummary is an entry of GET /containers/json, but for the field Health of 1.52, which its maker must add.
var ContainerSummary = Kind{
	{version: "1.46", down: in("HostConfig", drop("Annotations"))},
	{version: "1.48", down: drop("ImageManifestDescriptor")},
}

// SummaryVaries reports whether ContainerSummary may change an entry.
func SummaryVaries(entry string) bool {
	return strings.Contains(entry, `"Annotations"`) || strings.Contains(entry, `"ImageManifestDescriptor"`)
}

// Container is the answer to GET /containers/{id}/json.
var Container = Kind{
	{version: "1.45", up: dropOwnAlias, down: addOwnAliases},
	{version: "1.48", down: drop("ImageManifestDescriptor")},
	{
		version: "1.52",
		up: all(
			in("NetworkSettings", drop(bridgeTexts...), drop(bridgeNumbers...), drop("Bridge", "HairpinMode",
				"LinkLocalIPv6Address", "LinkLocalIPv6PrefixLen", "SecondaryIPAddresses", "SecondaryIPv6Addresses")),
			in("Config", drop("MacAddress"), dropEmpty("OnBuild")),
			in("HostConfig", drop("KernelMemory", "KernelMemoryTCP")),
		),
		down: all(in("NetworkSettings", repeatBridge), nameGraphDriver),
	},
}

// Before 1.52, NetworkSettings repeats these fields of the endpoint on the network "bridge".
var (
	bridgeTexts   = []string{"EndpointID", "Gateway", "GlobalIPv6Address", "IPAddress", "IPv6Gateway", "MacAddress"}
	bridgeNumbers = []string{"GlobalIPv6PrefixLen", "IPPrefixLen"}
)

func repeatBridge(settings *rawjson.Object) {
	bridge := settings.Get("Networks").Get("bridge")
	for _, key := range bridgeTexts {
		fill(cmp.Or(bridge.Get(key).Raw, `""`), key)(settings)
	}
	for _, key := range bridgeNumbers {
		fill(cmp.Or(bridge.Get(key).Raw, "0"), key)(settings)
	}
}

func nameGraphDriver(c *rawjson.Object) {
	if name := c.Get("Storage").Get("RootFS.Snapshot.Name"); name.Exists() {
		fill(`{"Data":null,"Name":`+name.Raw+`}`, "GraphDriver")(c)
		c.Delete("Storage")
	}
}

func addOwnAliases(c *rawjson.Object) {
	own := []string{stringid.TruncateID(c.Get("Id").Str), c.Get("Config").Get("Hostname").Str}
	editAliases(c, func(aliases []string) []string {
		for _, name := range own {
			if !slices.Contains(aliases, name) {
				aliases = append(aliases, name)
			}
		}
		return aliases
	})
}

func dropOwnAlias(c *rawjson.Object) {
	id := stringid.TruncateID(c.Get("Id").Str)
	editAliases(c, func(aliases []string) []string {
		return slices.DeleteFunc(aliases, func(alias string) bool { return alias == id })
	})
}

// editAliases changes a container's aliases on each network that a user has made.
func editAliases(c *rawjson.Object, change func([]string) []string) {
	for name, endpoint := range c.Get("NetworkSettings").Get("Networks").ForEach {
		if !container.NetworkMode(name.Str).IsUserDefined() {
			continue
		}
		var aliases []string
		for _, alias := range endpoint.Get("Aliases").Array() {
			aliases = append(aliases, alias.Str)
		}
		set := func(o *rawjson.Object) { o.Set("Aliases", rawjson.Encode(change(aliases))) }
		in("NetworkSettings", in("Networks", in(name.Str, set)))(c)
	}
}

// Create is the body of POST /containers/create. Up keeps its meaning for an engine that no longer has its version.
// There is no down, since placement keeps a request from the engines that lack one of its options.
var Create = Kind{
	{version: "1.25", up: in("HostConfig", drop("AutoRemove"))},
	{version: "1.40", up: func(body *rawjson.Object) {
		body.Edit("HostConfig", all(dropEmpty("IpcMode"), fill(`"shareable"`, "IpcMode")))
	}},
	{version: "1.42", up: in("HostConfig", inEach("Mounts", dropForeignOptions))},
	{version: "1.52", up: moveMACAddress},
}

// dropForeignOptions drops the options of other types of mount, which engines once ignored and now refuse.
func dropForeignOptions(m *rawjson.Object) {
	for kind, key := range map[mount.Type]string{
		mount.TypeBind: "BindOptions", mount.TypeVolume: "VolumeOptions", mount.TypeTmpfs: "TmpfsOptions",
	} {
		if m.Get("Type").Str != string(kind) {
			m.Delete(key)
		}
	}
}

// moveMACAddress gives a container's MAC address to the endpoint on its main network.
func moveMACAddress(body *rawjson.Object) {
	mac, host := body.Get("MacAddress"), rawjson.From(body.Get("HostConfig"))
	if mac.Str == "" {
		return
	}
	body.Delete("MacAddress")
	body.Edit("NetworkingConfig", func(config *rawjson.Object) {
		config.Edit("EndpointsConfig", func(endpoints *rawjson.Object) {
			main := cmp.Or(host.Get("NetworkMode").Str, "default")
			endpoints.Edit(main, all(dropEmpty("MacAddress"), fill(mac.Raw, "MacAddress")))
		})
	})
}

// Network is the answer to GET /networks/{id}.
var Network = Kind{{version: "1.52", down: drop("Status")}}
