// Package present turns an engine's documents into those that the cluster's clients see.
//
// It changes back what Shoal changed on the way to the engine, such as the image's name, the network mode and all
// that a move changes. It also adds what one engine cannot know, such as the node and its address. It edits the JSON in
// place, so unknown fields pass through, and it does no I/O.
package present

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/wire/label"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// Summary turns an engine's list entry into the part of the cluster's entry that changes only when the
// container does. The labels are the container's, and ip is its node's. The caller adds the fields Id, Names,
// ImageID, State and Status each time that it lists the container.
func Summary(summary gjson.Result, labels map[string]string, ip netip.Addr) string {
	entry := rawjson.From(summary)
	entry.Delete("Id", "Names", "ImageID", "State", "Status")
	restoreImageName(&entry, labels[label.Image])
	RestoreNetworkMode(&entry, labels[label.NetworkMode])
	entry.Set("Labels", rawjson.Strings(labels))
	HideLabels(&entry)
	if ports := entry.Get("Ports").Array(); len(ports) > 0 {
		entry.Set("Ports", reachable(ports, "IP", ip))
	}
	return entry.String()
}

// Node is the "Node" field of an inspect, in the shape that Classic Swarm gave it.
type Node struct {
	ID, IP, Addr, Name string
	Cpus               int
	Memory             int64
	Labels             map[string]string
}

// Inspect turns an engine's answer to a container inspect into the cluster's answer. The labels are the
// container's, and imageID is the ID by which clients know its image.
func Inspect(answer gjson.Result, labels map[string]string, imageID string, node Node) string {
	document := rawjson.From(answer)
	document.Set("Node", rawjson.Encode(node))
	document.Set("Image", rawjson.Encode(imageID))
	RestoreNetworkMode(&document, labels[label.NetworkMode])
	document.Edit("Config", func(config *rawjson.Object) {
		restoreImageName(config, labels[label.Image])
		HideLabels(config)
		config.Edit("Labels", func(shown *rawjson.Object) { shown.Set(label.Node, rawjson.Encode(node.Name)) })
	})
	ip, _ := netip.ParseAddr(node.IP) // zero for a node that has never been read
	for port, bindings := range document.Get("NetworkSettings").Get("Ports").ForEach {
		if bindings.IsArray() {
			document.Edit("NetworkSettings", func(settings *rawjson.Object) {
				settings.Edit("Ports", func(ports *rawjson.Object) {
					ports.Set(port.Str, reachable(bindings.Array(), "HostIp", ip))
				})
			})
		}
	}
	return document.String()
}

// HideLabels takes the labels that clients are not shown out of an object's field Labels.
func HideLabels(object *rawjson.Object) {
	for key := range object.Get("Labels").ForEach {
		if slices.Contains(label.Hidden, key.Str) {
			object.Edit("Labels", func(labels *rawjson.Object) { labels.Delete(label.Hidden...) })
			return
		}
	}
}

// restoreImageName shows the image that the client asked for, in place of the ID
// that the engine was given.
func restoreImageName(object *rawjson.Object, asked string) {
	if asked != "" && strings.HasPrefix(object.Get("Image").Str, "sha256:") {
		object.Set("Image", rawjson.Encode(asked))
	}
}

// RestoreNetworkMode shows, in a container's description, the network mode that the client asked
// for, in place of the ID that the engine was given.
func RestoreNetworkMode(description *rawjson.Object, asked string) {
	if asked != "" && engine.IsID(description.Get("HostConfig").Get("NetworkMode").Str) {
		description.Edit("HostConfig", func(host *rawjson.Object) { host.Set("NetworkMode", rawjson.Encode(asked)) })
	}
}

// reachable encodes port bindings with the node's IP in place of a wildcard, which a client would take for the
// manager's address. An engine lists a wildcard once for each IP family, and the twin of the family that the node's
// IP does not belong to is dropped.
func reachable(bindings []gjson.Result, ipKey string, node netip.Addr) string {
	wildcard := func(binding gjson.Result) (ours, other bool) {
		field := binding.Get(ipKey)
		ip, err := netip.ParseAddr(field.Str)
		if err != nil {
			return field.Exists() && field.Str == "" && ipKey == "HostIp", false
		}
		return ip.IsUnspecified() && ip.Is4() == node.Is4(), ip.IsUnspecified() && ip.Is4() != node.Is4()
	}
	hasTwin := func(binding gjson.Result) bool {
		return slices.ContainsFunc(bindings, func(twin gjson.Result) bool {
			ours, _ := wildcard(twin)
			return ours && twin.Get("PrivatePort").Raw == binding.Get("PrivatePort").Raw &&
				twin.Get("Type").Raw == binding.Get("Type").Raw
		})
	}
	var encoded []string
	for _, binding := range bindings {
		switch ours, other := wildcard(binding); {
		case ours:
			patched := rawjson.From(binding)
			patched.Set(ipKey, rawjson.Encode(node))
			encoded = append(encoded, patched.String())
		case !other || !hasTwin(binding):
			encoded = append(encoded, binding.Raw)
		}
	}
	return rawjson.Array(encoded)
}
